"""A result as a person reads it, and a random choice of them for a report."""

import heapq
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from stancekit.analysis.answers import ABSENT, FAILED, ResultSet
from stancekit.analysis.cells import name_key
from stancekit.analysis.population import Batch, Files, Question
from stancekit.corpus.formats.values import as_cell
from stancekit.corpus.table import Row
from stancekit.highlight import Marks, pieces

MOST_CARDS = 1200
LONGEST_SHOWN = 3000
_EACH = 300
_FAILED = 10
_TARGETS_APART = 20


@dataclass(frozen=True)
class Card:
    """One row's answer to one question. `hidden` counts the characters of a long text that are not shown."""

    title: str
    outcome: str
    confidence: float | None
    pieces: Sequence[tuple[str, Marks, Marks]]
    named: bool
    hidden: int
    details: Sequence[tuple[str, str]]
    group: str = ""
    when: str = ""

    @classmethod
    def of(
        cls,
        results: ResultSet,
        row: Row,
        text: str,
        title: str,
        number: int = 0,
        longest: int | None = None,
        **tags: str,
    ) -> "Card":
        """Read a row's result. With `longest`, the text and each explanation are cut there, visibly."""
        stance, error = results.kind == "stance", as_cell(results.cell(row, "error")).strip()
        spans = results.items(row, "evidence" if stance else "spans", number)
        outcome = (
            as_cell(results.cell(row, "label")).strip().lower() if stance else "with spans" if spans else "no spans"
        )
        shown = text[:longest]
        marks = [span | {"end": min(span["end"], len(shown))} for span in spans if _fits(span, text)]
        details = [("Why", error)] if error else []
        details += list(_pairs(spans, results.items(row, "pairs", number)))
        details += [
            (as_cell(step.get("name")), as_cell(step.get("text"))) for step in results.items(row, "steps", number)
        ]
        for part, name in (("rationale", "Rationale"), ("answered_by", "Answered by"), ("dropped", "Quotes not found")):
            if (value := as_cell(results.cell(row, part)).strip()) not in ("", "0", "0.0"):
                details.append((name, value))
        score = as_cell(results.cell(row, f"p_{outcome}" if stance else "score")).replace(",", ".").strip()
        return cls(
            title,
            "failed" if error or not outcome else outcome,
            None if not score else 1 - float(score) if outcome == "no spans" else float(score),
            list(pieces(shown, [mark for mark in marks if mark["start"] < mark["end"]])),
            not stance,
            len(text) - len(shown),
            [
                (name, value if longest is None or len(value) <= longest else value[:longest] + "…")
                for name, value in details
            ],
            **tags,
        )


class Examples:
    """Watches rows go by, and keeps those with the lowest digests for each target and outcome: a random choice."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._targets: dict[str, str] = {}
        self._kept: dict[tuple[ResultSet, str, int], dict[int, tuple[int, Row, str]]] = {}
        self._limits: dict[tuple[ResultSet, str, int], int] = {}

    def __call__(self, batch: Batch) -> None:
        """Keep the rows that beat those kept so far."""
        for results, outcomes in batch.outcomes.items():
            column = results.columns.get("target", "")
            for at, (outcome, digest) in enumerate(zip(outcomes.tolist(), batch.digests.tolist(), strict=True)):
                target = str(batch.rows[at].get(column) or "") if column else ""
                key = results, self._targets.get(target) or self._target(target), outcome
                if outcome != ABSENT and digest < self._limits.get(key, 1 << 63):
                    kept = self._kept.setdefault(key, {})
                    kept.setdefault(digest, (batch.start + at, batch.rows[at], batch.texts[at]))
                    if len(kept) > 2 * _EACH:
                        self._kept[key] = dict(heapq.nsmallest(_EACH, kept.items()))
                        self._limits[key] = max(self._kept[key])

    def cards(self, questions: Sequence[Question], labels: Callable[[int], dict[str, str]]) -> Iterator[Card]:
        """Yield the outcomes' rows in turn. `labels` gives the group and the period of a row's number."""
        titles = {(one.results, one.key[1] if one.results.kind == "stance" else ""): one.title for one in questions}
        lists: list[list[Any]] = []
        for key in sorted(self._kept, key=lambda key: (self._files.sets.index(key[0]), key[1:])):
            rows: list[Any] = [(key[0], *row) for _, row in sorted(self._kept[key].items())[:_EACH]]
            random.Random(len(lists)).shuffle(rows)  # Or one text would head every task's list.
            # A few failed rows are enough, and not at the top.
            lists.append([None] * _FAILED + rows[:_FAILED] if key[2] == FAILED else rows)
        for results, number, row, text in (one for turn in zip_longest(*lists) for one in turn if one):
            if title := titles.get((results, name_key(as_cell(results.cell(row, "target"))))):
                yield Card.of(results, row, text, title, number, LONGEST_SHOWN, **labels(number))

    def _target(self, target: str) -> str:
        """Return what a target's rows are kept under. Past the first few, targets share one lot."""
        if len(self._targets) >= _TARGETS_APART:
            return "others"
        return self._targets.setdefault(target, "=" + name_key(target))


def _fits(span: dict[str, Any], text: str) -> bool:
    start, end = span.get("start"), span.get("end")
    whole = isinstance(start, int) and isinstance(end, int) and 0 <= start < end <= len(text)
    return whole and isinstance(span.get("label"), str) and text[start:end] == span.get("text")


def _pairs(spans: Sequence[dict[str, Any]], pairs: Sequence[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    words = {place: as_cell(span.get("text")) for place, span in enumerate(spans)}
    for pair in pairs:
        source, to = (words.get(end, "") if isinstance(end := pair.get(side), int) else "" for side in ("from", "to"))
        yield as_cell(pair.get("label")), f"{source or '(no one)'} → {to}"
