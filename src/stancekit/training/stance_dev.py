"""Dev rows for any stance method in training: holding them out, scoring on them, and the temperature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stancekit.detectors import StanceDetector
from stancekit.errors import InputError
from stancekit.examples import StanceExample
from stancekit.metrics.calibration import fit_temperature, softmax
from stancekit.metrics.stance import StanceScorer
from stancekit.results import LABELS, StanceResult
from stancekit.screening import target_problem
from stancekit.stance.method import StanceMethod
from stancekit.training.settings import Monitor, TrainingSettings
from stancekit.training.workshop import split_dev, usable


def split_stances(
    examples: Sequence[StanceExample], dev: Sequence[StanceExample] | None, settings: TrainingSettings, monitor: Monitor
) -> tuple[list[StanceExample], list[StanceExample]]:
    """Return the usable training and dev rows."""

    def checked(rows: Sequence[StanceExample]) -> list[StanceExample]:
        return usable(rows, monitor, lambda example: target_problem(example.target))

    train, dev = split_dev(checked(examples), dev and checked(dev), settings)
    if len({example.label for example in train}) < 2:
        raise InputError(f"Every training row is labelled {train[0].label}. Add rows of another label.")
    monitor.say(f"Training on {len(train):,} rows; scoring on {len(dev):,} rows of other texts.")
    return train, dev


def predict(method: StanceMethod, dev: Sequence[StanceExample]) -> Sequence[StanceResult]:
    """Judge the dev rows."""
    return StanceDetector(method).predict_examples(dev)


def score(results: Sequence[StanceResult], dev: Sequence[StanceExample]) -> dict[str, float]:
    """Score the dev rows' results."""
    return StanceScorer([example.label for example in dev], results)(np.ones(len(dev)))


def calibrate(
    results: Sequence[StanceResult], dev: Sequence[StanceExample], used: float
) -> tuple[float, list[StanceResult]]:
    """Return the best temperature, and the results as it would have made them."""
    shares = [list(one.probabilities.values()) if one.probabilities else [1, 1, 1] for one in results]
    logits = used * np.log(np.maximum(shares, 1e-7))
    temperature = fit_temperature(logits, np.array([LABELS.index(example.label) for example in dev]))
    return temperature, [
        replace(result, probabilities=dict(zip(LABELS, row, strict=True))) if result.probabilities else result
        for result, row in zip(results, softmax(logits / temperature).tolist(), strict=True)
    ]
