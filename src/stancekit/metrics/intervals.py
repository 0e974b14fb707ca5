"""Bootstrap intervals for any scores that can be computed from weighted rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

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
    numbers: dict[Hashable, int] = {}
    cluster_of = np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters])
    generator = np.random.default_rng(seed)
    scores = measure(np.ones(len(clusters)))
    draws = []
    for _ in range(RESAMPLES):
        times = np.bincount(generator.integers(len(numbers), size=len(numbers)), minlength=len(numbers))
        draws.append(list(measure(times[cluster_of].astype(float)).values()))
    bounds = np.percentile(draws, [2.5, 97.5], axis=0).T.tolist()
    return {name: Estimate(float(value), *bound) for (name, value), bound in zip(scores.items(), bounds, strict=True)}


def f1(hits: Floats, predicted: Floats, gold: Floats, empty: float = 0.0) -> Floats:
    """Return F1 from counts, and `empty` where nothing was predicted and there was nothing to find."""
    total = np.asarray(predicted + gold, dtype=float)
    scores: Floats = np.divide(2 * hits, total, out=np.full(total.shape, empty), where=total > 0)
    return scores
