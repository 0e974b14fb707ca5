"""How well the model agrees with an audit's coders, and they with each other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancekit.analysis.estimator import FEWEST_LABELS, Measures, Rows, Sample, correct
from stancekit.analysis.matching import Audited
from stancekit.analysis.population import Question
from stancekit.corpus.audits import AuditFile
from stancekit.metrics.agreement import krippendorff_alpha
from stancekit.metrics.calibration import Floats
from stancekit.metrics.intervals import Estimate, bootstrap

AGREEMENT_COLUMNS = ("question", "measure", "value", "low", "high", "audited")
CONFUSION_COLUMNS = ("question", "coders_label", "model_label", "audited")
_FEWEST_TO_RESAMPLE = 20


@dataclass(frozen=True)
class Quality:
    """An audit's verdict on a model. Scores weigh each row by the posts that it stands for; `confusion` counts rows.

    Each score comes with the number of rows behind it.
    """

    question: Question
    scores: dict[str, tuple[Estimate, int]]
    confusion: Floats
    coders: int
    labelled: int
    skipped: int
    tied: int

    @classmethod
    def of(cls, question: Question, audited: Audited, audit: AuditFile) -> "Quality":
        """Compare a question's sampled rows with their labels."""
        coded = audited.sample.coded
        sample, items = audited.sample.where(coded), [audited.items[at] for at in np.flatnonzero(coded)]
        said = np.eye(len(question.outcomes))[question.predicted[sample.rows]]
        scores = {}
        if len(items) >= FEWEST_LABELS:
            scores["accuracy"] = _accuracy(sample, said), len(items)
            # A row on which the coders tie is a comparison with each of their labels, at a part of its weight.
            rows, labels = sample.labels.nonzero()
            pairs, weights = (
                said[rows] + np.eye(said.shape[1])[labels],
                sample.stands_for[rows] * sample.labels[rows, labels],
            )
            scores["alpha, model and coders"] = _alpha(pairs, weights, rows.tolist()), len(items)
            votes = np.array([[audit.votes(item.id)[one] for one in question.outcomes] for item in items], float)
            if (twice := np.flatnonzero(votes.sum(axis=1) > 1)).size:
                scores["alpha, among coders"] = (
                    _alpha(votes[twice], sample.stands_for[twice], twice.tolist()),
                    len(twice),
                )
        coders = sum(any(item.id in given for item in audited.items) for given in audit.answers.values())
        tied = int((sample.labels.max(axis=1) < 1).sum())
        return cls(question, scores, sample.labels.T @ said, coders, len(items), int((~coded).sum()), tied)

    def agreement_lines(self) -> Iterator[list[Any]]:
        """Yield `AGREEMENT_COLUMNS`."""
        return ([self.question.title, name, *score, rows] for name, (score, rows) in self.scores.items())

    def confusion_lines(self) -> Iterator[list[Any]]:
        """Yield `CONFUSION_COLUMNS`."""
        outcomes = self.question.outcomes
        return (
            [self.question.title, outcomes[a], outcomes[b], count] for (a, b), count in np.ndenumerate(self.confusion)
        )


def _accuracy(sample: Sample, said: Floats) -> Estimate:
    """Estimate the share that is right as any other share, with nothing to predict it from."""
    right, count = (sample.labels * said).sum(axis=1), len(said)
    zeros = np.zeros(count, np.int64)
    rows = Rows(zeros, sample.stands_for, zeros, np.zeros((count, 2)), zeros == 0)
    own = Sample(np.arange(count), np.ones(count), np.column_stack([right, 1 - right]))
    return Estimate(
        *(float(figure[0, 0]) for figure in correct(rows, own, Measures(np.eye(2)[:1], np.ones((1, 2))), 1)[:3])
    )


def _alpha(votes: Floats, weights: Floats, rows: list[int]) -> Estimate:
    def measure(times: Floats) -> dict[str, float]:
        return {"alpha": krippendorff_alpha(votes, weights * times)}

    if len(rows) >= _FEWEST_TO_RESAMPLE:
        estimate = bootstrap(measure, rows)["alpha"]
        if estimate.low < estimate.high:
            return estimate
    return Estimate(krippendorff_alpha(votes, weights), math.nan, math.nan)
