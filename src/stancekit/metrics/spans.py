"""Span scores. Tokens are what whitespace separates, as in the benchmarks, and a span holds each one it touches.

Token F1 and character F1 are means over texts: a text with empty gold scores 1 if nothing is marked, and 0 otherwise.
Span, polarity and pair F1 pool exact matches over all texts, so there empty gold adds only false alarms.
A row without a result scores 0 in the means, and misses all its gold in the pooled scores.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence, Set
from typing import Protocol

import numpy as np

from stancekit.metrics.calibration import Floats
from stancekit.metrics.intervals import f1
from stancekit.results import Pair, Span


class Marked(Protocol):
    """Gold or predicted spans."""

    @property
    def spans(self) -> Sequence[Span] | None:
        """The spans, or None for a row without a result."""

    @property
    def pairs(self) -> Sequence[Pair] | None:
        """The pairs, or None where they are unknown."""


class SpanScorer:
    """Scores marked texts against gold, for any weighting of the rows."""

    def __init__(
        self, texts: Sequence[str], gold: Sequence[Marked], said: Sequence[Marked], labels: Sequence[str]
    ) -> None:
        polar = sorted({span.label for one in gold for span in one.spans or () if span.polarity})
        paired = any(one.pairs for one in gold)
        counts: dict[str, list[tuple[int, int, int]]] = {}
        for text, right, guess in zip(texts, gold, said, strict=True):
            tokens = [match.span() for match in re.finditer(r"\S+", text)]
            edges = [start for start, _ in tokens], [end for _, end in tokens]
            wanted, given = (_units(edges, one, labels, polar, paired) for one in (right, guess))
            if paired and right.pairs is None:
                given["pair F1"] = set()
            for name in wanted:
                counts.setdefault(name, []).append(
                    (len(wanted[name] & given[name]), len(given[name]), len(wanted[name]))
                )
        self._counts = {name: np.array(rows, dtype=float) for name, rows in counts.items()}
        answered = np.array([one.spans is not None for one in said])
        self._by_text = {
            name: f1(rows[:, 0], rows[:, 1], rows[:, 2], empty=1.0) * answered
            for name, rows in self._counts.items()
            if name.startswith(("token", "character"))
        }

    def __call__(self, weights: Floats) -> dict[str, float]:
        """Return every score, from 0 to 1."""
        return {
            name: float(weights @ self._by_text[name] / weights.sum() if name in self._by_text else f1(*weights @ rows))
            for name, rows in self._counts.items()
        }


class RowScorer:
    """Scores only whether each text has spans, for gold that does not say where. There, spans of None mean yes."""

    def __init__(self, gold: Sequence[Marked], said: Sequence[Marked]) -> None:
        self._gold = np.array([one.spans is None or bool(one.spans) for one in gold])
        # A row without a result is given the wrong answer.
        self._said = np.where([one.spans is None for one in said], ~self._gold, [bool(one.spans) for one in said])

    def __call__(self, weights: Floats) -> dict[str, float]:
        """Return every score, from 0 to 1."""
        hits, said, gold = (weights @ rows for rows in (self._gold & self._said, self._said, self._gold))
        return {
            "row F1": float(f1(hits, said, gold)),
            "row precision": float(hits / said) if said else 0.0,
            "row recall": float(hits / gold) if gold else 0.0,
            "row accuracy": float(weights @ (self._gold == self._said) / weights.sum()),
        }


def _units(
    edges: tuple[list[int], list[int]], marked: Marked, labels: Sequence[str], polar: Sequence[str], paired: bool
) -> dict[str, Set[object]]:
    """Return the things that each score counts."""
    spans = marked.spans or ()
    tokens = [range(bisect_right(edges[1], span.start), bisect_left(edges[0], span.end)) for span in spans]
    units: dict[str, Set[object]] = {}
    for label in labels:
        mine = [(held, span.polarity) for span, held in zip(spans, tokens, strict=True) if span.label == label and held]
        units[f"token F1, {label}"] = {token for held, _ in mine for token in held}
        units[f"span F1, {label}"] = {held for held, _ in mine}
        if label in polar:
            units[f"span and polarity F1, {label}"] = set(mine)
    units["character F1"] = {offset for span in spans for offset in range(span.start, span.end)}
    if paired:
        units["pair F1"] = {
            (None if pair.source is None else tokens[pair.source], tokens[pair.to], pair.label)
            for pair in marked.pairs or ()
        }
    return units
