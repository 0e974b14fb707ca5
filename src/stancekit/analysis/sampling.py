"""Drawing rows with known chances, and weighing the rows of several draws together."""

from collections.abc import Sequence

import numpy as np

from stancekit.analysis.cells import Ints, combined
from stancekit.analysis.estimator import FEWEST_LABELS
from stancekit.metrics.calibration import Floats

_ROWS_PER_GROUP = 10
_MOST_FOR_FLOORS = 0.75
_LEAST_FOR_A_LABEL = 0.1
_UNWEIGHTED_PART = 0.2


def chances(cells: Ints, predicted: Ints, weights: Floats, count: int) -> Floats:
    """Give each row a chance above 0, so that they sum to `count`. Cells are numbered from 0, without gaps.

    Rows go to cells in proportion to their weight, which is best for the overall share, except that a small cell gets
    enough for an estimate of its own. Within a cell, a label that the model rarely gives gets about a tenth of them.
    """
    if count >= len(cells):
        return np.ones(len(cells))
    sizes = _UNWEIGHTED_PART + (1 - _UNWEIGHTED_PART) * weights / (weights.mean() or 1)
    totals = np.bincount(cells, sizes).astype(float)
    floor = min(_ROWS_PER_GROUP, _MOST_FOR_FLOORS * count / len(totals))
    floor = floor if floor >= FEWEST_LABELS else 0
    by_cell = _bounded(totals, count, floor, np.inf)
    strata, firsts = combined(cells, predicted)
    of_cell, stratum_totals = cells[firsts], np.bincount(strata, sizes)
    parts = np.maximum(stratum_totals / totals[of_cell], _LEAST_FOR_A_LABEL)
    by_stratum = by_cell[of_cell] * parts / np.bincount(of_cell, parts)[of_cell]
    return _bounded(sizes * (by_stratum / stratum_totals)[strata], count, 0, 1)


def draw(chance: Floats, cells: Ints, predicted: Ints, generator: np.random.Generator) -> Ints:
    """Pick rows, each with exactly its chance, in random order.

    One random start steps through the shuffled strata, so each gets its expected number of rows, rounded up or down.
    """
    shuffled = generator.permutation(len(chance))
    order = shuffled[(cells * (predicted.max() + 1) + predicted)[shuffled].argsort(kind="stable")]
    ends = chance[order].cumsum()
    steps = generator.uniform(1e-6, 1 - 1e-6) + np.arange(round(ends[-1]))
    return generator.permutation(order[ends.searchsorted(steps)])


def round_weights(chance: Sequence[Floats], drawn: Sequence[int], eligible: Sequence[int]) -> list[Floats]:
    """Return how many rows each labelled row stands for, given the chances of each round's labelled rows.

    Each round gives an unbiased total: the rows of earlier rounds for themselves, and its own for all the rest (Des
    Raj's estimator). These are averaged by their precision, so rounds may differ in their strata and their model.
    """
    labelled, frames = np.array([len(some) for some in chance]), np.array(eligible, float)
    precision = labelled / (frames * (frames - labelled)).clip(1e-9)
    parts = precision / (precision.sum() or 1)
    return [
        count / max(len(some), 1) * (parts[at] / some + parts[at + 1 :].sum())
        for at, (some, count) in enumerate(zip(chance, drawn, strict=True))
    ]


def _bounded(sizes: Floats, total: float, least: float, most: float) -> Floats:
    """Share a total out in proportion to sizes, as far as one bound allows."""
    shares: Floats = sizes * (total / sizes.sum())
    fixed = np.zeros(len(sizes), bool)
    while (past := (shares < least) | (shares > most)).any():
        shares, fixed = shares.clip(least, most), fixed | past
        if not fixed.all():
            shares[~fixed] *= (total - shares[fixed].sum()) / shares[~fixed].sum()
    return shares
