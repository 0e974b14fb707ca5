"""Each question's shares in each group and period: counted from the model's labels, and corrected by an audit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from stancekit.analysis.cells import Factor, Ints
from stancekit.analysis.dates import UNDATED
from stancekit.analysis.estimator import Corrected, Measures, Rows, correct, difference, totals
from stancekit.analysis.matching import Audited
from stancekit.analysis.population import Population, Question
from stancekit.analysis.scope import Scope
from stancekit.corpus.audits import Kind
from stancekit.metrics.calibration import Floats

# Each share's outcome, and whether it is out of those that take a side.
SHARES: dict[Kind, list[tuple[str, bool]]] = {
    "stance": [("favor", False), ("against", False), ("none", False), ("favor", True), ("against", True)],
    "spans": [("with spans", False)],
}
MEASURES: dict[Kind, Measures] = {
    "stance": Measures(np.eye(3)[[0, 1, 2, 0, 1]], np.array([[1.0, 1, 1]] * 3 + [[1, 1, 0]] * 2)),
    "spans": Measures(np.eye(2)[:1], np.ones((1, 2))),
}
SHARE_COLUMNS = (
    *("outcome", "denominator", "rows", "failed", "base", "count", "raw_share"),
    *("corrected", "share", "low", "high", "audited", "labels_needed"),
)
MOST_PAIRED = 12


class Difference(NamedTuple):
    """One cell's corrected share minus another's, with its 95% interval."""

    question: str
    outcome: str
    denominator: str
    first: str
    second: str
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class Breakdown:
    """One question's cells. `size` counts a cell's posts, texts or authors, and `counts` weighs each outcome."""

    question: Question
    scope: Scope
    names: Sequence[tuple[str, ...]]
    rows: Ints
    failed: Ints
    size: Floats
    counts: Floats
    corrected: Corrected

    @classmethod
    def of(
        cls, population: Population, question: Question, factors: Sequence[Factor], audited: Audited | None
    ) -> "Breakdown":
        """Count a question's cells, and correct those that the audit has enough labels for."""
        cells, measures = population.cells(question, factors), MEASURES[question.results.kind]
        count = len(cells.names)
        counts = totals(cells.codes, np.eye(len(question.outcomes))[question.predicted] * cells.weights[:, None], count)
        corrected = Corrected.unknown(np.zeros(count, np.int64), measures)
        if audited and audited.items:
            clusters = None if population.clusters is None else population.clusters[question.rows]
            rows = Rows(
                cells.codes, cells.weights, question.predicted, question.probabilities, audited.covered, clusters
            )
            corrected = correct(rows, audited.sample, measures, count)
        rows_in, failed = np.bincount(cells.codes), np.bincount(cells.codes[~question.answered], minlength=count)
        size = np.bincount(cells.codes, cells.units).astype(float)
        return cls(question, population.scope, cells.names, rows_in, failed, size, counts, corrected)

    @property
    def shares(self) -> list[tuple[str, bool]]:
        """What each column of figures is."""
        return SHARES[self.question.results.kind]

    @cached_property
    def raw(self) -> Floats:
        """The shares of the model's own labels."""
        return MEASURES[self.question.results.kind].of(self.counts)

    def denominator(self, sided: bool) -> str:
        """Say what a share is out of."""
        weighted = f", weighted by {self.scope.weight}" if self.scope.weight else ""
        return (f"{self.scope.noun} that take a side" if sided else f"all {self.scope.noun} with a result") + weighted

    def labels_needed(self, margin: float) -> Floats:
        """Return how many more labels each share needs for a margin: infinity if its cell has too few rows."""
        needed = self.corrected.labels_needed(margin)
        return np.where(needed > (self.rows - self.failed - self.corrected.labels)[:, None], np.inf, needed)

    def lines(self, margin: float) -> Iterator[list[Any]]:
        """Yield a line for each cell and share: the question, the cell's names, and then `SHARE_COLUMNS`."""
        measures, (share, low, high, _, labels) = MEASURES[self.question.results.kind], self.corrected
        columns = (self.counts @ measures.below.T, self.counts @ measures.above.T, self.raw, share, low, high)
        figures = np.stack([*columns, self.labels_needed(margin)], axis=2).tolist()
        kinds = [(outcome, self.denominator(sided)) for outcome, sided in self.shares]
        for at, names in enumerate(self.names):
            for kind, (base, count, raw, best, *bounds, needed) in zip(kinds, figures[at], strict=True):
                yield [
                    *(self.question.title, *names, *kind, int(self.rows[at]), int(self.failed[at]), base, count, raw),
                    *(best == best, best if best == best else raw, *bounds, int(labels[at])),
                    int(needed) if needed < np.inf else None,
                ]

    def differences(self, *, in_time: bool) -> Iterator[Difference]:
        """Compare each pair of corrected cells, the later period first.

        Past `MOST_PAIRED` cells, a period is compared with the first and the one before, and a group with the largest.
        """
        cells = self._comparable
        pairs = list(combinations(cells[:MOST_PAIRED], 2))
        if len(cells) > MOST_PAIRED:
            base = cells[0] if in_time else max(cells, key=lambda cell: self.size[cell])
            pairs = [(base, cell) for cell in cells if cell != base]
            pairs += list(pairwise(cells[1:])) if in_time else []
        for pair in pairs:
            yield from self._compare(*(pair[::-1] if in_time else pair))

    def overall_change(self) -> list[Difference]:
        """Compare the last corrected period with the first, in shares of all rows."""
        cells = self._comparable
        changes = self._compare(cells[-1], cells[0]) if len(cells) > 1 else ()
        return [change for change in changes if change.denominator == self.denominator(False)]

    @property
    def _comparable(self) -> list[int]:
        corrected: list[int] = np.flatnonzero(~np.isnan(self.corrected.share[:, 0])).tolist()
        return [cell for cell in corrected if self.names[cell][-1] != UNDATED]

    def _compare(self, *cells: int) -> Iterator[Difference]:
        first, second = (np.array([figures[cell] for figures in self.corrected[:3]]) for cell in cells)
        name, other = (", ".join(self.names[cell]) for cell in cells)
        for at, (outcome, sided) in enumerate(self.shares):
            gap = difference(first[:, at], second[:, at])
            if not np.isnan(gap[0]):
                yield Difference(self.question.title, outcome, self.denominator(sided), name, other, *gap)
