"""Quantiles of the beta distribution, which give intervals for shares, without SciPy's 100 MB."""

import numpy as np

from stancekit.metrics.calibration import Floats

_GRID = np.linspace(-9, 9, 721)
_AT_ONCE = 2048


def beta_quantile(level: float, a: Floats, b: Floats) -> Floats:
    """Return the quantiles for parameters of 0.1 or more, to about three digits.

    The density of the logit is smooth and has one peak, so a plain sum over a grid around that peak integrates it.
    """
    flat_a, flat_b = (np.ravel(one)[:, None] for one in np.broadcast_arrays(a, b))
    parts = [
        _quantile(level, flat_a[start : start + _AT_ONCE], flat_b[start : start + _AT_ONCE])
        for start in range(0, len(flat_a), _AT_ONCE)
    ]
    return np.concatenate([np.empty(0), *parts]).reshape(np.broadcast(a, b).shape)


def student_factor(freedom: Floats) -> Floats:
    """Return how much Student's t widens a 95% interval's variance, for these degrees of freedom."""
    share = beta_quantile(0.95, np.array(0.5), freedom / 2)
    return np.maximum(freedom * share / (1 - share) / 1.959964**2, 1.0)


def _quantile(level: float, a: Floats, b: Floats) -> Floats:
    logits = np.log(a / b) + _GRID * np.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
    log_density = a * logits - (a + b) * np.logaddexp(0, logits)
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    below = (density.cumsum(axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
    rows, after = np.arange(len(a)), (below < level).sum(axis=1)
    part = (level - below[rows, after - 1]) / (below[rows, after] - below[rows, after - 1])
    found: Floats = 1 / (1 + np.exp(-(logits[rows, after - 1] + part * (logits[:, 1] - logits[:, 0]))))
    return found
