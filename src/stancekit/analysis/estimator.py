"""Shares corrected by a random sample of human labels, with 95% intervals. docs/audit.md gives the formulas.

The estimate is prediction-powered: the mean of the model's calibrated predictions over every row, plus the mean of
their error over the sample. The interval is Clopper and Pearson's, carried over to that estimate's variance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stancekit.analysis.cells import Flags, Ints, combined
from stancekit.metrics.beta import beta_quantile, student_factor
from stancekit.metrics.calibration import Floats

FEWEST_LABELS = 5
_RIDGE = 0.5
# A few labels cannot show that the model helps, so the variance leans on this many for which it does not.
_DOUBTING_LABELS = 4
_TINY = 1e-12


class Measures(NamedTuple):
    """Shares to estimate: for each, which outcomes count above the line and which below, as rows of 0 and 1."""

    above: Floats
    below: Floats

    def of(self, totals: Floats) -> Floats:
        """Return each cell's shares from its total of each outcome. One with nothing below the line is NaN."""
        below = totals @ self.below.T
        shares: Floats = totals @ self.above.T / np.where(below > _TINY, below, np.nan)
        return shares


@dataclass(frozen=True)
class Rows:
    """Every row of a question. The sample says nothing about those that are not `covered`."""

    cells: Ints
    weights: Floats
    predicted: Ints
    probabilities: Floats
    covered: Flags
    clusters: Ints | None = None


@dataclass(frozen=True)
class Sample:
    """The rows that coders saw, how many rows each stands for, and their labels as shares: all 0 for a skipped one.

    `by_weight` says that heavy rows were drawn more often, so that none can have been missed by a wide chance.
    """

    rows: Ints
    stands_for: Floats
    labels: Floats
    by_weight: bool = True

    @property
    def coded(self) -> Flags:
        """Which rows have a label."""
        flags: Flags = self.labels.sum(axis=1) > 0
        return flags

    def where(self, kept: Flags) -> "Sample":
        """Return some of the rows."""
        return Sample(self.rows[kept], self.stands_for[kept], self.labels[kept], self.by_weight)


class Corrected(NamedTuple):
    """Each cell's (row) shares (columns), which are NaN where it has too few `labels`.

    `slack` is the part of the margin that skipped and uncovered rows add, which more labels would not shrink.
    """

    share: Floats
    low: Floats
    high: Floats
    slack: Floats
    labels: Ints

    @classmethod
    def unknown(cls, labels: Ints, measures: Measures) -> "Corrected":
        """Return cells that have no corrected shares."""
        share, low, high, slack = np.full((4, len(labels), len(measures.above)), np.nan)
        return cls(share, low, high, slack, labels)

    @property
    def margin(self) -> Floats:
        """Half of each interval."""
        return (self.high - self.low) / 2

    def labels_needed(self, margin: float) -> Floats:
        """Return how many more labels would bring each margin down to this one: infinity if no number would."""
        room = np.maximum(margin - self.slack, _TINY)
        more = np.ceil(self.labels[:, None] * (((self.margin - self.slack) / room) ** 2 - 1)).clip(0)
        return np.where(self.slack >= margin, np.inf, more)


def totals(cells: Ints, values: Floats, count: int) -> Floats:
    """Sum each column by cell."""
    return np.column_stack([np.bincount(cells, column, count) for column in values.T]).astype(float)


def correct(rows: Rows, sample: Sample, measures: Measures, count: int) -> Corrected:
    """Estimate the shares of each of `count` cells.

    The estimate leaves skipped rows out and takes the model's word for uncovered ones. The interval holds whichever
    labels those rows really have.
    """
    sample = sample.where(rows.covered[sample.rows] & (rows.weights[sample.rows] > 0))
    coded = sample.coded
    labelled = sample.rows[coded]
    labels = separate = np.bincount(rows.cells[labelled], minlength=count)
    if rows.clusters is not None:
        _, firsts = combined(rows.cells[labelled], rows.clusters[labelled])
        separate = np.bincount(rows.cells[labelled[firsts]], minlength=count)
    wanted = np.flatnonzero(separate >= FEWEST_LABELS)
    corrected = Corrected.unknown(labels, measures)
    if wanted.size:
        cells = _Cells(rows, wanted, count)
        share, low, high = cells.estimate(sample.where(coded), cells.uncovered, measures)
        width = high - low
        if not coded.all() or cells.uncovered.any():
            for label in np.eye(sample.labels.shape[1]):
                filled = np.where(coded[:, None], sample.labels, label)
                extreme = Sample(sample.rows, sample.stands_for, filled, sample.by_weight)
                _, lower, higher = cells.estimate(extreme, np.outer(cells.uncovered.sum(axis=1), label), measures)
                low, high = np.fmin(low, lower), np.fmax(high, higher)
        for whole, part in zip(corrected[:4], (share, low, high, (high - low - width) / 2), strict=True):
            whole[wanted] = np.where(np.isnan(share), np.nan, part)
    return corrected


def widest_margin(labels: Floats) -> Floats:
    """Return the margin of an even split, from this many equally weighted labels and a model that does not help."""
    return 0.5 - beta_quantile(0.025, np.maximum(labels / 2, 0.1), labels / 2 + 1)


def difference(first: Floats, second: Floats) -> tuple[float, float, float]:
    """Subtract one share and its bounds from another, by Newcombe's rule, which keeps lopsided intervals lopsided."""
    (a, a_low, a_high), (b, b_low, b_high) = first.tolist(), second.tolist()
    return a - b, a - b - float(np.hypot(a - a_low, b_high - b)), a - b + float(np.hypot(a_high - a, b - b_low))


class _Cells:
    """The cells that have enough labels, renumbered from 0, with each row's part of its cell's weight."""

    def __init__(self, rows: Rows, wanted: Ints, count: int) -> None:
        self._rows, self._count = rows, len(wanted)
        numbers = np.full(count, -1)
        numbers[wanted] = np.arange(len(wanted))
        self._cell_of = numbers[rows.cells]
        inside = self._cell_of >= 0
        parts = rows.weights / np.bincount(rows.cells, rows.weights).clip(_TINY)[rows.cells]
        left = np.flatnonzero(inside & ~rows.covered)
        said = np.eye(rows.probabilities.shape[1])[rows.predicted[left]]
        self.uncovered = totals(self._cell_of[left], parts[left, None] * said, self._count)
        self._members = np.flatnonzero(inside & rows.covered & (rows.weights > 0))
        self._cells, self._parts = self._cell_of[self._members], parts[self._members]
        self._covered = self._sum(self._cells, self._parts)
        self._unevenness = np.bincount(self._cells) * self._sum(self._cells, self._parts**2) / self._covered**2
        self._clusters = None if rows.clusters is None else combined(self._cells, rows.clusters[self._members])

    def estimate(self, sample: Sample, uncovered: Floats, measures: Measures) -> tuple[Floats, Floats, Floats]:
        """Return the shares and their bounds, given what the uncovered rows add to each outcome."""
        weights = sample.stands_for * self._rows.weights[sample.rows]
        fitted = _calibrated(self._rows.probabilities, self._members, sample, weights)
        overfit = np.sqrt(len(weights) / max(len(weights) - sample.labels.shape[1] + 1, 1))
        inside = self._cell_of[sample.rows] >= 0
        at, weights = self._members.searchsorted(sample.rows[inside]), weights[inside]
        cells = self._cells[at]
        parts = weights * (self._covered / self._sum(cells, weights))[cells]
        labels = np.bincount(cells)

        predicted, pulls = self._centred(self._cells, self._parts, fitted)
        error, errors = self._centred(cells, parts, sample.labels[inside] - fitted[at])
        pulls[at] += overfit * errors
        outcomes = (predicted + error).clip(0)
        outcomes = outcomes * (self._covered / outcomes.sum(axis=1))[:, None] + uncovered

        share = measures.of(outcomes)
        known, base = np.nan_to_num(share), (outcomes @ measures.below.T).clip(1e-6)
        # How much each share moves as a cell's whole weight turns to each outcome: cell, measure, outcome.
        slopes = (measures.above - known[..., None] * measures.below) / base[..., None]
        own = self._sum(cells, parts**2) / self._covered
        heavier = 1 if sample.by_weight else np.maximum(self._covered * self._unevenness / labels / own, 1)[:, None]
        step = own[:, None] * heavier / base
        doubt = (_DOUBTING_LABELS / (labels + _DOUBTING_LABELS))[:, None]
        variance = (1 - doubt) * heavier * self._variance(self._cells, pulls, slopes) + doubt * known * (
            1 - known
        ) * step
        if self._clusters is not None:
            variance = np.maximum(variance, self._clustered(at, pulls, slopes))

        expected = np.einsum("nk,nmk->nm", fitted[at], slopes[cells])
        up, down = (
            heavier * self._typical(cells, parts[:, None] * gaps.clip(0))
            for gaps in (((1 - known) / base)[cells] - expected, expected + (known / base)[cells])
        )
        low = _lower_bound(known, variance, np.maximum(down, step * known), step)
        high = 1 - _lower_bound(1 - known, variance, np.maximum(up, step * (1 - known)), step)
        return share, np.where(np.isnan(share), 0, low), np.where(np.isnan(share), 1, high)

    def _sum(self, cells: Ints, values: Floats) -> Floats:
        return np.bincount(cells, values, self._count).astype(float)

    def _centred(self, cells: Ints, parts: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return each cell's weighted total, and how far each row pulls it from the cell's mean."""
        total = totals(cells, parts[:, None] * values, self._count)
        return total, parts[:, None] * (values - (total / self._covered[:, None])[cells])

    def _typical(self, cells: Ints, moves: Floats) -> Floats:
        """Return how far one label moves a share if it turns out otherwise, weighted towards those that move it far."""
        typical: Floats = totals(cells, moves**2, self._count) / totals(cells, moves, self._count).clip(_TINY)
        return typical

    def _variance(self, cells: Ints, pulls: Floats, slopes: Floats) -> Floats:
        products = np.stack([totals(cells, pulls * pull[:, None], self._count) for pull in pulls.T], axis=1)
        variance: Floats = np.einsum("cmk,ckl,cml->cm", slopes, products, slopes).clip(0)
        return variance

    def _clustered(self, sampled: Ints, pulls: Floats, slopes: Floats) -> Floats:
        assert self._clusters is not None
        clusters, firsts = self._clusters
        cells = self._cells[firsts]
        effective = self._covered**2 / self._sum(cells, np.bincount(clusters, self._parts) ** 2.0)
        seen = np.bincount(cells[np.unique(clusters[sampled])], minlength=self._count)
        freedom = (np.minimum(effective, seen) - 1).clip(1)
        widening = student_factor(freedom) * (freedom + 1) / freedom
        variance: Floats = self._variance(cells, totals(clusters, pulls, len(firsts)), slopes) * widening[:, None]
        return variance


def _calibrated(probabilities: Floats, rows: Ints, sample: Sample, weights: Floats) -> Floats:
    """Predict the coders' labels for some rows from the model's probabilities, by a line fitted to the sample.

    A model that tells nothing gets a flat line, and then the estimate is that of the labels alone.
    """
    weights = weights / weights.mean()
    said = probabilities[sample.rows]
    centre, mean = weights @ said / len(said), weights @ sample.labels / len(said)
    spread = (said - centre).T * weights
    slope = np.linalg.solve(spread @ (said - centre) + _RIDGE * np.eye(len(centre)), spread @ (sample.labels - mean))
    fitted = (probabilities[rows] @ slope + (mean - centre @ slope)).clip(0)
    calibrated: Floats = fitted / (fitted @ np.ones(len(mean)))[:, None]
    return calibrated


def _lower_bound(share: Floats, variance: Floats, move: Floats, step: Floats) -> Floats:
    """Add one label of weight `step` that moves the share down, and return the 2.5% point of the matching beta.

    For equal weights and no model, this is exactly the Clopper-Pearson bound. The extra label keeps the interval open
    when the sample happens to hold no mistake or no rare outcome.
    """
    mean = (share - move / (1 + step)).clip(_TINY, 1 - _TINY)
    variance = (variance + move**2 / (1 + step)) / ((1 + step) * (1 + 2 * step))
    size = mean * (1 - mean) / variance.clip(_TINY) - 1
    a, b = mean * size, (1 - mean) * size
    return np.where(a > 0.1, np.minimum(beta_quantile(0.025, a.clip(0.1), b.clip(0.1)), share), 0.0)
