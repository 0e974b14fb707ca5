"""A run's results and its summary, for a person to read."""

from collections.abc import Sequence

from rich.text import Text

from stancekit.cli.terminal import console, grid, say, shown
from stancekit.corpus.run import Run, Summary
from stancekit.corpus.table import Row
from stancekit.detectors import SpanFinder
from stancekit.highlight import Marks, caption, pieces
from stancekit.results import LABELS
from stancekit.screening import as_text

_COLOURS = {"favor": "green", "against": "red", "none": "blue", "toxic": "red", "argument": "red", "opinion": "yellow"}
_MOST_LINES = 25


def show_rows(run: Run, rows: Sequence[Row]) -> None:
    """Print each row's verdict, and its text with the spans underlined."""
    out, prefix = console(), run.plan.prefix
    for row in rows:
        text = as_text(run.plan.text.of(row)) or ""
        for labeller in run.labellers:
            if isinstance(labeller.detector, SpanFinder):
                out.print(_spans(text, row, prefix + labeller.detector.task.name))
            else:
                out.print(_stance(text, row, prefix + "stance"))
        out.print()


def show_summary(summary: Summary, *, stance: bool) -> None:
    """Print the counts for each target or task, and why any rows have no result."""
    outcomes = [*(LABELS if stance else ("with spans", "without")), "error"]
    groups = sorted(summary.counts.items(), key=lambda group: -group[1].total())
    lines = []
    for name, counts in groups[:_MOST_LINES]:
        labelled = max(counts.total() - counts["error"], 1)
        shares = [f"{counts[outcome]:,} ({counts[outcome] / labelled:.0%})" for outcome in outcomes[:-1]]
        lines.append([name, *shares, f"{counts['error']:,}"])
    console(stderr=True).print(grid(["target" if stance else "task", *outcomes], lines))
    if len(groups) > _MOST_LINES:
        say(f"and {len(groups) - _MOST_LINES:,} more targets")
    show_failures(summary, "without a result")


def show_failures(summary: Summary, which: str) -> None:
    """Print the commonest errors, and how many rows a rerun may mend."""
    say(*(f"{count:,} {which}: {error}" for error, count in summary.errors.most_common(8)), style="yellow")
    if summary.failed:
        say(f"{summary.failed:,} of {summary.rows:,} rows failed. Run this again to retry them.", style="red")


def _stance(text: str, row: Row, name: str) -> Text:
    label, target = row[f"{name}_label"], shown(row[f"{name}_target"] or "")
    if label is None:
        return _failure(target, row[f"{name}_error"], text)
    share = row[f"{name}_p_{label}"]
    verdict = label.upper() + ("" if share is None else f" {share:.0%}")
    marked = _marked(text, row[f"{name}_evidence"] or (), named=False)
    target += f" ({row[f'{name}_answered_by']})" if row.get(f"{name}_answered_by") else ""
    view = Text.assemble((verdict, f"bold {_COLOURS[label]}"), "  ", (target, "dim"), "\n", marked)
    steps = [f"{step['name']}: {step['text']}" for step in (row.get(f"{name}_steps") or ())[:-1]]
    for line in filter(None, steps or [row[f"{name}_rationale"]]):
        view.append("\n  " + shown(line), "dim")
    return view


def _spans(text: str, row: Row, name: str) -> Text:
    spans, score = row[f"{name}_spans"], row[f"{name}_score"]
    if spans is None:
        return _failure(name, row[f"{name}_error"], text)
    heading = (name + ("" if score is None else f" {score:.0%}"), "bold" if spans else "dim")
    view = Text.assemble(heading, "\n", _marked(text, spans, named=True))
    for pair in row[f"{name}_pairs"] or ():
        source = "(no one)" if pair["from"] is None else spans[pair["from"]]["text"]
        view.append("\n" + shown(f"  {source} -> {spans[pair['to']]['text']}: {pair['label']}"), "dim")
    return view


def _failure(subject: str, error: str, text: str) -> Text:
    start = text if len(text) <= 300 else text[:300] + "..."
    return Text.assemble(("NO RESULT", "bold yellow"), "  ", (shown(f"{subject}: {error}"), "dim"), "\n", shown(start))


def _marked(text: str, spans: Marks, *, named: bool) -> Text:
    marked = Text()
    for piece, over, ending in pieces(shown(text), spans):
        marked.append(piece, f"bold underline {_COLOURS.get(over[-1]['label'], 'cyan')}" if over else None)
        if named and ending:
            marked.append(shown(f"[{', '.join(map(caption, ending))}]"), "dim")
    return marked
