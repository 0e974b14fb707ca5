"""Charts of shares, as SVG. Each outcome has a fill and a dash of its own, besides its colour."""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pygal
from pygal.style import Style

from stancekit.analysis.shares import Breakdown
from stancekit.metrics.calibration import Floats

WIDE, NARROW = 760, 350
_COLOURS = {"favor": "#1d63c9", "against": "#d1480b", "none": "#7b8494", "with spans": "#6d3fc0"}
_DASHES = {"against": ("7,4", " \u2013 \u2013"), "none": ("1,5", " · · ·"), "favor": ("none", " \u2014\u2014")}
_HATCH = (
    '<pattern id="hatch" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
    '<rect width="6" height="6" fill="#f7b48f"/><rect width="2.5" height="6" fill="#e8713a"/></pattern>'
)
_COMMON = (
    ".axis .line, .axis .guide.line, .axis .major.line {stroke: #e3e6ec !important; stroke-dasharray: none !important}"
    ".legends .reactive {stroke-width: 1.2 !important}"
)
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Plotted(NamedTuple):
    """Some cells' shares of all rows, with their bounds: all corrected, or all as the model gave them."""

    names: list[str]
    outcomes: list[str]
    figures: Floats  # share, low or high; cell; outcome
    corrected: bool

    @classmethod
    def of(cls, breakdown: Breakdown, cells: Sequence[int], part: slice = slice(None)) -> "Plotted":
        """Choose the corrected shares if most of the cells have them, so that no chart mixes the two kinds."""
        outcomes = [outcome for outcome, sided in breakdown.shares if not sided]
        figures = np.array(breakdown.corrected[:3])[:, cells, : len(outcomes)]
        corrected = bool(2 * np.isfinite(figures[0, :, 0]).sum() >= max(len(cells), 1))
        if not corrected:
            figures[0], figures[1:] = breakdown.raw[cells, : len(outcomes)], np.nan
        return cls([", ".join(breakdown.names[cell][part]) for cell in cells], outcomes, figures, corrected)

    @property
    def top(self) -> float:
        """A round percentage above every figure."""
        highest = 100 * np.nanmax(self.figures, initial=0)
        return next(top for top in (2, 4, 8, 20, 40, 60, 80, 100) if highest <= top + 1e-6)


def bars(plotted: Plotted, width: int) -> bytes:
    """Draw each group's shares as bars, with whiskers if they are corrected."""
    fills = {"against": "url(#hatch)", "none": "#fff", "favor": "#7fb0f5", "with spans": "#b9a0ea"}
    css = "".join(
        f".color-{at} .rect, .legend .color-{at} {{fill: {fills[one]} !important}}"
        for at, one in enumerate(plotted.outcomes)
    )
    height = 70 + len(plotted.names) * (18 + 15 * len(plotted.outcomes))
    chart = pygal.HorizontalBar(
        **_settings(
            plotted, width, height, plotted.top, css + ".ci path {stroke: #1c2330; stroke-width: 1.2 !important}"
        ),
        defs=[_HATCH],
        truncate_label=28 if width == WIDE else 14,
    )
    # Horizontal bars run from the bottom up.
    chart.x_labels = [_NOT_XML.sub(" ", name) for name in reversed(plotted.names)]
    for at, outcome in enumerate(plotted.outcomes):
        chart.add(outcome, [_bar(*cell) for cell in (100 * plotted.figures[:, ::-1, at].T).tolist()])
    return _rendered(chart)


def lines(plotted: Plotted, width: int, top: float, extent: Sequence[str]) -> bytes:
    """Draw shares over time. `extent` has every period, so that several charts share an axis."""
    days = [_day(name) for name in plotted.names]
    first, last = _day(extent[0]), _day(extent[-1])
    pad = max((last - first) * (0.04 if width == WIDE else 0.1), 1)
    height, css = 270 if width == WIDE else 230, ".dot {stroke-dasharray: none}"
    css += "".join(f".serie-{at} .line {{stroke-width: 2.2 !important}}" for at in range(len(plotted.outcomes)))
    chart = pygal.XY(
        **_settings(plotted, width, height, top, css),
        xrange=(first - pad, last + pad),
        dots_size=2.5,
        truncate_label=-1,
    )
    named, gap = [extent[0]], (last - first) * (0.125 if width == WIDE else 0.37)
    for name in extent[1:]:
        named += [name] * (_day(name) - _day(named[-1]) >= gap)
    chart.x_labels = [{"label": name, "value": _day(name)} for name in named]
    whiskers = []
    for at, outcome in enumerate(plotted.outcomes):
        dash, sign = _DASHES.get(outcome, ("none", ""))
        nudge = (at - len(plotted.outcomes) // 2) * (last - first) * 6 / width * plotted.corrected
        cells = zip(days, (100 * plotted.figures[:, :, at].T).tolist(), strict=True)
        points = [(day + nudge, *figures) for day, figures in cells if not math.isnan(figures[0])]
        stroke = {"dasharray": dash, "linecap": "round", "linejoin": "round"}
        chart.add(outcome + sign, [point[:2] for point in points], stroke_style=stroke, show_dots=len(points) <= 40)
        whiskers.append([(day, end) for day, _, low, high in points for end in (low, high, None)])
    for ends in whiskers if plotted.corrected else ():
        chart.add(None, ends, allow_interruptions=True, show_dots=False)
    return _rendered(chart)


def _settings(plotted: Plotted, width: int, height: int, top: float, css: str) -> dict[str, Any]:
    sizes = dict.fromkeys(("label_font_size", "major_label_font_size", "legend_font_size"), 12)
    style = Style(
        background="#fff",
        plot_background="#fff",
        foreground="#4a5364",
        foreground_strong="#4a5364",
        opacity="1",
        stroke_opacity="1",
        font_family="Inter, system-ui, 'Segoe UI', Helvetica, Arial, sans-serif",
        colors=[_COLOURS[outcome] for outcome in plotted.outcomes],
        no_data_font_size=14,
        **sizes,
    )
    step = top / (5 if top == 100 else 3 if top == 60 else 4)
    return {
        "width": width,
        "height": height,
        "style": style,
        "js": [],
        "css": ["file://style.css", "file://graph.css", f"inline:{_COMMON}{css}"],
        "no_prefix": True,
        "range": (0, top),
        "y_labels": [{"label": f"{value:g}%", "value": value} for value in np.arange(0, top + step / 2, step).tolist()],
        "show_legend": len(plotted.outcomes) > 1,
        "legend_at_bottom": True,
        "legend_at_bottom_columns": 3,
        "truncate_legend": -1,
        "margin": 10,
        "margin_right": 20,
    }


def _bar(share: float, low: float, high: float) -> dict[str, Any] | None:
    interval = {} if math.isnan(low) else {"ci": {"low": low, "high": high}}
    return None if math.isnan(share) else {"value": share, **interval}


def _day(period: str) -> int:
    return date.fromisoformat(f"{period}-01"[:10]).toordinal()


def _rendered(chart: Any) -> bytes:
    """Return a chart without the script and the tooltips' data that a still picture has no use for."""
    return re.sub(rb"<(script|desc)\b[^>]*>[^<]*</\1>", b"", chart.render())
