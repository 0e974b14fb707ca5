"""Whether probabilities mean what they say, and the temperature that makes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def softmax(logits: Floats) -> Floats:
    """Turn the last axis into probabilities."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def calibration_error(confidence: Floats, correct: NDArray[np.bool_], weights: Floats, bins: int = 10) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy, over equal-width bins."""
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), (confidence - correct) * weights)
    return float(np.abs(gaps).sum() / max(weights.sum(), 1))


def fit_temperature(logits: Floats, gold: NDArray[np.int64]) -> float:
    """Return the divisor of the logits that makes the gold classes likeliest.

    A weak prior at 1 keeps a handful of rows, all right or all wrong, from setting an extreme one.
    """
    candidates = np.geomspace(0.25, 8, 151)
    rows = np.arange(len(gold))
    losses = [-np.log(softmax(logits / value)[rows, gold] + 1e-12).sum() for value in candidates]
    return float(candidates[np.argmin(losses + 5 * np.log(candidates) ** 2)])
