"""Laying a report out as one HTML file of bounded size."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stancekit.analysis import charts
from stancekit.analysis.cards import MOST_CARDS
from stancekit.analysis.charts import NARROW, WIDE, Plotted
from stancekit.analysis.dates import UNDATED
from stancekit.analysis.estimator import FEWEST_LABELS
from stancekit.analysis.markup import asset, policy, render
from stancekit.analysis.shares import Breakdown

if TYPE_CHECKING:
    from stancekit.analysis.report import Finding, Report

MOST_SECTIONS = 12
MOST_LINES = 100
_MOST_BARS = 16
_MOST_PANELS = 9
_EXAMPLE_BYTES = 2_000_000


class Figure(NamedTuple):
    """A chart for a laptop and one for a phone, as addresses that hold the picture."""

    title: str
    corrected: bool
    gaps: bool
    wide: str | None
    narrow: str


def render_report(report: "Report", *, examples: bool) -> str:
    """Return the page. The largest targets get a section each, and every one is in the tables for download."""
    ranked = sorted(report.findings, key=lambda one: (one.question.results.kind == "stance", -len(one.question.rows)))
    chosen = {finding.question for finding in ranked[:MOST_SECTIONS]}
    sections = [finding for finding in report.findings if finding.question in chosen]
    cards = list(islice(_cards(report), MOST_CARDS)) if examples else []
    script = asset("report.js")
    return render(
        "report.html",
        report=report,
        names=[source.path.name for source in report.population.files.table.sources],
        scope=report.population.scope,
        sections=[(finding, _figures(finding)) for finding in sections],
        others=[finding.breakdowns["shares"] for finding in ranked[MOST_SECTIONS:]],
        corrected=[bool(np.isfinite(one.breakdowns["shares"].corrected.share[0, 0])) for one in report.findings],
        cards=cards,
        downloads={name: _packed(table.to_csv()) for name, table in report.tables.items()},
        largest=_largest,
        groups_of=lambda cells: len({names[:-1] for names in cells.names}),
        most_lines=MOST_LINES,
        fewest_labels=FEWEST_LABELS,
        script=script,
        policy=policy(script),
    )


def _cards(report: "Report") -> Iterator[dict[str, str]]:
    room = _EXAMPLE_BYTES
    for card in report.examples():
        markup = render("cards.html", cards=[card])
        if (size := len(markup.encode())) <= room:
            room -= size
            yield {
                "markup": markup,
                "title": card.title,
                "outcome": card.outcome,
                "group": card.group,
                "when": card.when,
            }


def _largest(breakdown: Breakdown, count: int) -> list[int]:
    """Return the largest cells, in their own order."""
    return sorted((-breakdown.size).argsort(kind="stable")[:count].tolist())


def _figures(finding: "Finding") -> dict[str, list[Figure]]:
    figures = {}
    if groups := finding.breakdowns.get("shares_by_group"):
        plotted = Plotted.of(groups, _largest(groups, _MOST_BARS))
        title = f"The {_MOST_BARS} largest of {len(groups.names):,} groups" if len(groups.names) > _MOST_BARS else ""
        figures["shares_by_group"] = [_figure(title, plotted, charts.bars(plotted, WIDE), charts.bars(plotted, NARROW))]
    time = finding.breakdowns.get("shares_by_time")
    if time and (dated := _dated(time, range(len(time.names)))):
        plotted = Plotted.of(time, dated)
        extent = plotted.names
        figures["shares_by_time"] = [
            _figure("", plotted, *(charts.lines(plotted, width, plotted.top, extent) for width in (WIDE, NARROW)))
        ]
        if groups:
            both = finding.breakdowns["shares_by_group_and_time"]
            members: dict[tuple[str, ...], list[int]] = {groups.names[at]: [] for at in _largest(groups, _MOST_PANELS)}
            for cell in _dated(both, range(len(both.names))):
                members.get(both.names[cell][:-1], []).append(cell)
            panels = {name: Plotted.of(both, cells, slice(-1, None)) for name, cells in members.items() if cells}
            top = max((panel.top for panel in panels.values()), default=100)
            figures["shares_by_group_and_time"] = [
                _figure(", ".join(name), panel, None, charts.lines(panel, NARROW, top, extent))
                for name, panel in panels.items()
            ]
    return figures


def _dated(breakdown: Breakdown, cells: Sequence[int]) -> list[int]:
    return [cell for cell in cells if breakdown.names[cell][-1] != UNDATED]


def _figure(title: str, plotted: Plotted, wide: bytes | None, narrow: bytes) -> Figure:
    def address(picture: bytes) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(picture).decode()

    gaps = plotted.corrected and bool(np.isnan(plotted.figures[0]).any())
    return Figure(title, plotted.corrected, gaps, address(wide) if wide else None, address(narrow))


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode("utf-8-sig"), 6, mtime=0)).decode()
