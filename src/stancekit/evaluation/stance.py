"""Scoring a stance method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stancekit.detectors import StanceDetector
from stancekit.evaluation.outcome import Evaluation, sign
from stancekit.evaluation.outsiders import OwnStanceMethod, Progress, predict_in_chunks, saved_stances
from stancekit.examples import Labelled, StanceExample
from stancekit.metrics.intervals import bootstrap
from stancekit.metrics.stance import StanceScorer
from stancekit.results import LABELS, StanceResult

_RULES = (
    "Macro-F1 is the mean F1 of the labels that the gold has. F_avg is the mean F1 of favor and against.",
    "A row without a result counts as wrong. Calibration error uses ten equal bins of the top probability.",
)


def evaluate_stance(method: Any, data: Labelled[StanceExample], progress: Progress | None = None) -> Evaluation:
    """Score a `StanceDetector`, a path to saved predictions, or any object with `predict(texts, targets)`.

    Such an object may return labels in place of results.
    """
    examples = data.examples
    results: Sequence[StanceResult]
    if isinstance(method, str | Path):
        results, description = saved_stances(Path(method), examples), {"method": "saved", "model": Path(method).name}
    else:
        detector = method if isinstance(method, StanceDetector) else StanceDetector(OwnStanceMethod(method))
        description = detector.description
        results = predict_in_chunks(examples, detector.predict_examples, detector.chunk, progress)
    gold, groups = [one.label for one in examples], [one.group for one in examples]
    scorer = StanceScorer(gold, results, groups)
    counts = scorer.confusion(np.ones(len(examples))).astype(int).tolist()
    tables: dict[str, dict[str, dict[str, float]]] = {
        "Confusion (rows are gold)": {
            label: dict(zip((*LABELS, "failed"), row, strict=True)) for label, row in zip(LABELS, counts, strict=True)
        }
    }
    if scorer.targets:
        tables["F1 by target"], tables["Predicted share minus gold share"] = _by_target(scorer)
    averaged = "+".join(label for label, row in zip(LABELS, counts, strict=True) if any(row))
    return Evaluation(
        sign(data.name, len(examples), description, macro=averaged),
        bootstrap(scorer, [one.text for one in examples]),
        sum(result.error is not None for result in results),
        [
            {"text": example.text, "gold": example.label, **result.to_dict()}
            for example, result in zip(examples, results, strict=True)
        ],
        tables,
        rules=_RULES,
        results=results,
        scorer=lambda both: StanceScorer(2 * gold, both, 2 * groups),
    )


def _by_target(scorer: StanceScorer) -> tuple[dict[str, dict[str, float]], dict[str, dict[str, float]]]:
    scores, shares = {}, {}
    for target, members in scorer.targets.items():
        by_label, counts = scorer.label_f1(members), scorer.confusion(members)
        scores[target] = {
            "rows": int(members.sum()),
            **dict(zip(LABELS, by_label.tolist(), strict=True)),
            "F_avg": float(by_label[:2].mean()),
        }
        gaps = (counts[:, :3].sum(axis=0) - counts.sum(axis=1)) / members.sum()
        shares[target] = dict(zip(LABELS, gaps.tolist(), strict=True))
    return scores, shares
