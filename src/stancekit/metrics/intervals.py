"""Bootstrap intervals for any scores that can be computed from weighted rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stancekit.metrics.calibration import Floats

RESAMPLES = 1000

Measure = Callable[[Floats], Mapping[str, float]]


class Estimate(NamedTuple):
    """A score and its 95% interval."""

    value: float
    low: float
    high: float


def bootstrap(measure: Measure, clusters: Sequence[Hashable], seed: int = 0) -> dict[str, Estimate]:
    """Return percentile intervals. Rows of one cluster, such as one text with several targets, are drawn together."""
    cluster_of, count = _numbered(clusters)
    generator = np.random.default_rng(seed)
    scores = measure(np.ones(len(clusters)))
    draws = []
    for _ in range(RESAMPLES):
        times = np.bincount(generator.integers(count, size=count), minlength=count)
        draws.append(list(measure(times[cluster_of].astype(float)).values()))
    bounds = np.percentile(draws, [2.5, 97.5], axis=0).T.tolist()
    return {name: Estimate(float(value), *bound) for (name, value), bound in zip(scores.items(), bounds, strict=True)}


def paired_test(measure: Measure, clusters: Sequence[Hashable], seed: int = 0) -> dict[str, tuple[Estimate, float]]:
    """Return each score's difference between two runs, with its interval and a permutation test's p-value.

    `measure` takes weights for the first run's rows, followed by the second's.
    """

    def difference(first: Floats, second: Floats) -> dict[str, float]:
        """Score one side that takes these weights of each run's rows, minus the side that takes them crosswise."""
        ours, theirs = measure(np.concatenate([first, second])), measure(np.concatenate([second, first]))
        return {name: ours[name] - theirs[name] for name in ours}

    estimates = bootstrap(lambda weights: difference(weights, 0 * weights), clusters, seed)
    cluster_of, count = _numbered(clusters)
    swaps = np.random.default_rng(seed).integers(2, size=(RESAMPLES, count), dtype=np.int8)
    chance = np.abs([list(difference(swap[cluster_of] * 1.0, 1.0 - swap[cluster_of]).values()) for swap in swaps])
    as_large = (chance >= np.abs([one.value for one in estimates.values()]) - 1e-12).sum(axis=0).tolist()
    return {name: (one, (n + 1) / (RESAMPLES + 1)) for (name, one), n in zip(estimates.items(), as_large, strict=True)}


def _numbered(clusters: Sequence[Hashable]) -> tuple[NDArray[np.int64], int]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters]), len(numbers)


def f1(hits: Floats, predicted: Floats, gold: Floats, empty: float = 0.0) -> Floats:
    """Return F1 from counts, and `empty` where nothing was predicted and there was nothing to find."""
    total = np.asarray(predicted + gold, dtype=float)
    scores: Floats = np.divide(2 * hits, total, out=np.full(total.shape, empty), where=total > 0)
    return scores
