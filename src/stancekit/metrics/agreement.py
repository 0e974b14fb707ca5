"""Agreement between coders."""

import math

import numpy as np

from stancekit.metrics.calibration import Floats


def krippendorff_alpha(votes: Floats, weights: Floats) -> float:
    """Return alpha for nominal labels, from each row's count of each label. It is NaN if the labels never vary.

    `weights` say how much of the corpus each row stands for. A row with fewer than two votes has no say.
    """
    paired = (votes.sum(axis=1) >= 2) & (weights > 0)
    if not paired.any():
        return math.nan
    votes, weights = votes[paired], weights[paired] / weights[paired].mean()
    coders = votes.sum(axis=1)
    observed = weights @ ((coders**2 - (votes**2).sum(axis=1)) / (coders - 1))
    totals = weights @ votes
    expected = (totals.sum() ** 2 - totals @ totals) / (totals.sum() - 1)
    return float(1 - observed / expected) if np.count_nonzero(totals) > 1 else math.nan
