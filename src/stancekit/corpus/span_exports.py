"""Span annotations from rows: offsets as annotation tools export them, or quoted strings."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from stancekit.corpus.table import Row, Table, listing, plain
from stancekit.errors import InputError
from stancekit.examples import SpanExample
from stancekit.models.grounding import Grounder
from stancekit.results import Pair, Span
from stancekit.spans.task import Task


@dataclass
class Annotation:
    """One text's spans and pairs as they are gathered. What does not fit the task or the text raises `ValueError`."""

    text: str
    task: Task
    spans: dict[Span, int] = field(default_factory=dict)
    pairs: dict[Pair, None] = field(default_factory=dict)
    lost_quotes: int = 0
    _grounder: Grounder | None = None

    def add(self, start: int, end: int, label: str, polarity: str | None = None, quote: str | None = None) -> int:
        """Add a span and return its number. `quote` is what the export says stands there."""
        if quote is not None and self.text[start:end] != quote:  # Browsers count an emoji as two characters.
            units = self.text.encode("utf-16-le", "surrogatepass")
            start = len(units[: 2 * start].decode("utf-16-le", "surrogatepass"))
            end = start + len(quote)
            if self.text[start:end] != quote:
                raise ValueError(f"the span {quote[:40]!r} is not at its offsets")
        if not 0 <= start < end <= len(self.text):
            raise ValueError(f"the span {start}-{end} is not within the text's {len(self.text)} characters")
        label = _known(label, self.task.labels, "label")
        names = self.task.labels[label].polarities
        polarity = _known(polarity, names, "polarity") if polarity and names else None
        return self.spans.setdefault(Span(start, end, self.text[start:end], label, 1.0, polarity), len(self.spans))

    def link(self, first: int | None, second: int, label: str | None) -> None:
        """Pair two spans, in whichever direction they were drawn."""
        if pairing := self.task.pairs:
            spans = list(self.spans)
            if first is not None and spans[first].label == pairing.to:
                first, second = second, first
            if spans[second].label != pairing.to or (first is not None and spans[first].label != pairing.source):
                raise ValueError(f"a pair does not join {pairing.source} to {pairing.to}")
            only = next(iter(pairing.labels)) if len(pairing.labels) == 1 else ""
            self.pairs[Pair(first, second, _known(label or only, pairing.labels, "pair label"))] = None

    def quote(self, quote: str, label: str, polarity: str | None = None, near: int | None = None) -> int | None:
        """Add a quoted span: its next occurrence, or the one nearest to the span numbered `near`."""
        self._grounder = self._grounder or Grounder(self.text)
        if near is None:
            place = self._grounder.take(quote, label)
        else:
            other = list(self.spans)[near]
            places = self._grounder.occurrences(quote)
            place = min(places, key=lambda at: max(at[0] - other.end, other.start - at[1]), default=None)
        self.lost_quotes += place is None
        return None if place is None else self.add(*place, label, polarity)

    def quote_pair(self, source: str | None, to: str, label: str, polarity: str | None = None) -> None:
        """Add two quoted spans as a pair."""
        assert self.task.pairs
        second = self.quote(to, self.task.pairs.to, polarity)
        if second is not None:
            self.link(self.quote(source, self.task.pairs.source, polarity, second) if source else None, second, label)

    def example(self, *, paired: bool) -> SpanExample:
        """Return the example. Without `paired`, its pairs count as unknown."""
        return SpanExample(self.text, tuple(self.spans), tuple(self.pairs) if paired else None)


@contextmanager
def explained(table: Table, number: int, layout: str) -> Iterator[None]:
    """Turn a fault in one row's annotations into a message that names the row."""
    try:
        yield
    except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        cause = error if type(error) is ValueError else f"it is not laid out as {layout} ({error!r})"
        raise InputError(f"Row {number:,} of {table.name} cannot be read: {cause}. Mend the row or the task.") from None


def offset_columns(task: Task) -> tuple[str, ...]:
    """Return where stancekit, Prodigy, doccano and Label Studio put spans."""
    return (f"{task.name}_spans", "spans", "entities", "annotations", "label", "labels")


def add_offsets(annotation: Annotation, row: Row, column: str) -> bool:
    """Add a row's spans and pairs. Return False for a row that its annotator rejected, skipped or never saw."""
    items = as_list(row.get(column))
    relations = as_list(row.get(f"{annotation.task.name}_pairs") or row.get("pairs") or row.get("relations"))
    if row.get("answer", "accept") != "accept" or row.get(f"{annotation.task.name}_error"):
        return False
    if column == "annotations":  # Label Studio: the latest one that was submitted counts.
        submitted = [one for one in items if not one.get("was_cancelled")]
        if not submitted:
            return False
        results = submitted[-1]["result"]
        items = [one["value"] | {"id": one.get("id")} for one in results if one["type"] == "labels"]
        relations = [one for one in results if one["type"] == "relation"]
    only = next(iter(annotation.task.labels)) if len(annotation.task.labels) == 1 else ""
    numbers: dict[Any, int] = {}
    for position, item in enumerate(items):
        span = dict(zip(("start", "end", "label"), item, strict=False)) if isinstance(item, list) else item
        start, end = (span[edge] if edge in span else span[f"{edge}_offset"] for edge in ("start", "end"))
        for label in span.get("labels") or [span.get("label") or only]:
            number = annotation.add(int(start), int(end), label, span.get("polarity"), span.get("text"))
            numbers["position", position] = numbers["id", span.get("id")] = number
    for relation in relations:
        label = relation.get("label") or next(iter(relation.get("labels") or ()), None)
        if "head_span" in relation:
            ends = relation["head_span"], relation["child_span"]
            first, second = (annotation.add(one["start"], one["end"], one["label"]) for one in ends)
            annotation.link(first, second, label)
        elif "from_id" in relation:
            label = label or (None if relation["type"] == "relation" else relation["type"])
            annotation.link(numbers["id", relation["from_id"]], numbers["id", relation["to_id"]], label)
        else:
            source = None if relation["from"] is None else numbers["position", int(relation["from"])]
            annotation.link(source, numbers["position", int(relation["to"])], label)
    return True


def add_quotes(annotation: Annotation, cells: dict[str, Any]) -> None:
    """Add a row of a table that has a column of quotes for each label, and perhaps `polarity` and `pair`."""
    quotes = {label: _quotes(cells.get(plain(label))) for label in annotation.task.labels}
    pairing, polarity = annotation.task.pairs, cells.get("polarity") or None
    if pairing and (pair := cells.get("pair") or polarity) and quotes[pairing.to]:
        sources: Sequence[str | None] = quotes.pop(pairing.source) or [None] * pairing.from_optional
        for to in quotes.pop(pairing.to) if sources else ():
            for source in sources:
                annotation.quote_pair(source, to, pair, polarity)
    for label, some in quotes.items():
        for quote in some:
            annotation.quote(quote, label, polarity)


def as_list(cell: Any) -> list[Any]:
    """Return a list, which a CSV or a sheet holds as JSON."""
    value = json.loads(cell) if isinstance(cell, str) and cell.strip() else cell or []
    if not isinstance(value, list):
        raise ValueError("the spans are not a list")
    return value


def _quotes(cell: Any) -> list[str]:
    listed = isinstance(cell, list) or str(cell).startswith(('["', "[]"))
    parts = as_list(cell) if listed else ("" if cell is None else str(cell)).split("|")
    return [str(part).strip() for part in parts if str(part).strip()]


def _known(name: str, names: Iterable[str], what: str) -> str:
    for known in names:
        if plain(known) == plain(str(name)):
            return known
    raise ValueError(f"the {what} {name!r} is not one of the task's: {listing(list(names))}")
