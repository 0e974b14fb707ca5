"""Stance scores. A row without a result is a miss for its gold label."""

from collections.abc import Sequence

import numpy as np

from stancekit.metrics.calibration import Floats, calibration_error
from stancekit.metrics.intervals import f1
from stancekit.results import LABELS, Label, StanceResult

MOST_TARGETS_APART = 20
_COLUMNS = (*LABELS, None)


class StanceScorer:
    """Scores results against gold labels, for any weighting of the rows.

    Macro-F1 is the mean over the labels that the gold has. F_avg is the mean F1 of favor and against.
    """

    def __init__(
        self, gold: Sequence[Label], results: Sequence[StanceResult], groups: Sequence[str | None] = ()
    ) -> None:
        self._gold = np.array([LABELS.index(label) for label in gold])
        self._said = np.array([_COLUMNS.index(result.label) for result in results])
        self._present = np.unique(self._gold)
        self._groups = _members(groups)
        targets = [result.target for result in results]
        self.targets = _members(targets) if len(set(targets)) <= MOST_TARGETS_APART else {}
        self._rated = np.array([result.probabilities is not None for result in results])
        self._confidence = np.array([max(one.probabilities.values()) for one in results if one.probabilities])

    def confusion(self, weights: Floats) -> Floats:
        """Return the counts by gold label (rows) and by predicted label, with a last column for failed rows."""
        return np.bincount(self._gold * 4 + self._said, weights, minlength=12).reshape(3, 4).astype(float)

    def label_f1(self, weights: Floats) -> Floats:
        """Return the F1 of favor, against and none."""
        counts = self.confusion(weights)
        return f1(counts.diagonal(), counts[:, :3].sum(axis=0), counts.sum(axis=1))

    def __call__(self, weights: Floats) -> dict[str, float]:
        """Return every score, from 0 to 1."""
        by_label = self.label_f1(weights)
        scores = {"macro-F1": by_label[self._present].mean()}
        for group, members in self._groups.items():
            scores[f"macro-F1, {group}"] = self.label_f1(weights * members)[self._present].mean()
        counts = self.confusion(weights)
        for name, totals in (("precision", counts[:, :3].sum(axis=0)), ("recall", counts.sum(axis=1))):
            scores[f"macro-{name}"] = (counts.diagonal() / np.maximum(totals, 1e-12))[self._present].mean()
        scores |= {f"F1, {label}": score for label, score in zip(LABELS, by_label, strict=True)}
        scores["F_avg, pooled"] = by_label[:2].mean()
        if self.targets:
            each = [self.label_f1(weights * members)[:2].mean() for members in self.targets.values()]
            scores["F_avg, mean per target"] = np.mean(each)
        correct = self._gold == self._said
        scores["accuracy"] = weights @ correct / weights.sum()
        if self._rated.any():
            scores["calibration error"] = calibration_error(
                self._confidence, correct[self._rated], weights[self._rated]
            )
        return {name: float(score) for name, score in scores.items()}


def _members(names: Sequence[str | None]) -> dict[str, Floats]:
    return {name: np.array([one == name for one in names], dtype=float) for name in sorted(set(filter(None, names)))}
