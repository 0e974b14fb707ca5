"""Scoring a span method."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stancekit.detectors import SpanFinder
from stancekit.evaluation.outcome import Evaluation, sign
from stancekit.evaluation.outsiders import OwnSpanMethod, Progress, predict_in_chunks, saved_spans
from stancekit.examples import Labelled, SpanExample
from stancekit.metrics.intervals import Measure, bootstrap
from stancekit.metrics.spans import Marked, RowScorer, SpanScorer
from stancekit.results import Span, SpanResult
from stancekit.spans.task import Task

_ROW_RULES = ("The gold says which texts have spans and not where, so only that is scored. A failed row is wrong.",)
_RULES = (
    "Token F1 and character F1 are means over texts: empty gold scores 1 if nothing is marked, and 0 otherwise.",
    "Span F1 and pair F1 pool exact matches over all texts, so empty gold adds only false alarms.",
    "Tokens are split at whitespace, and a span holds each one it touches. A row without a result counts as wrong.",
)


def evaluate_spans(
    method: Any, data: Labelled[SpanExample], task: Task, progress: Progress | None = None
) -> Evaluation:
    """Score a `SpanFinder`, a path to saved predictions, or any object with `predict(texts)`.

    Such an object may return each text's spans in place of a result.
    """
    examples, labels = data.examples, list(task.labels)
    texts = [example.text for example in examples]
    results: Sequence[SpanResult]
    if isinstance(method, str | Path):
        results, description = (
            saved_spans(Path(method), examples, task),
            {"method": "saved", "model": Path(method).name},
        )
    else:
        finder = method if isinstance(method, SpanFinder) else SpanFinder(OwnSpanMethod(method, task))
        description = finder.description
        results = predict_in_chunks(
            examples, lambda some: finder.predict([one.text for one in some]), finder.chunk, progress
        )

    by_row = any(example.spans is None for example in examples)

    def scorer(marked: Sequence[Marked]) -> Measure:
        runs = len(marked) // len(texts)
        gold = runs * list(examples)
        return RowScorer(gold, marked) if by_row else SpanScorer(runs * texts, gold, marked, labels)

    def baseline(marked: Sequence[Marked]) -> Mapping[str, float]:
        return scorer(marked)(np.ones(len(texts)))

    everything = [SpanExample(text, tuple(Span(0, len(text), text, label) for label in labels)) for text in texts]
    return Evaluation(
        sign(data.name, len(examples), description, task=task.name, match="whitespace-tokens", empty="both=1"),
        bootstrap(scorer(results), texts),
        sum(result.error is not None for result in results),
        [
            {
                "text": example.text,
                "gold_spans": example.spans and [span.to_dict() for span in example.spans],
                "gold_pairs": [pair.to_dict() for pair in example.pairs or ()],
                **result.to_dict(),
            }
            for example, result in zip(examples, results, strict=True)
        ],
        baselines={
            "mark everything": baseline(everything),
            "mark nothing": baseline([SpanExample(t, ()) for t in texts]),
        },
        rules=_ROW_RULES if by_row else _RULES,
        results=results,
        scorer=scorer,
    )
