"""Getting predictions to score: from a method, from a user's own class, or from a file."""

import pkgutil
import runpy
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stancekit.corpus.reading import read_table
from stancekit.corpus.span_exports import Annotation, add_offsets, explained, offset_columns
from stancekit.corpus.stance_labels import interpret, label_value, without_collection_mark
from stancekit.corpus.table import TEXT_NAMES, Row, Table, listing, plain
from stancekit.detectors import chunks
from stancekit.errors import InputError
from stancekit.examples import Example, SpanExample, StanceExample, text_key
from stancekit.results import LABELS, Result, SpanResult, StanceResult
from stancekit.screening import as_text
from stancekit.spans.task import Task
from stancekit.stance.method import description_of

Progress = Callable[[int], None]

_NO_PREDICTION = "The file has no prediction for this row."


def predict_in_chunks(
    examples: Sequence[Example],
    predict: Callable[[list[Example]], Sequence[Result]],
    chunk: int,
    progress: Progress | None,
) -> list[Result]:
    """Predict, telling `progress` how many more rows are done."""
    results: list[Result] = []
    for some in chunks(examples, lambda example: example.text, chunk):
        results += predict(some)
        if progress:
            progress(len(some))
    return results


def instantiate(name: str) -> Any:
    """Make an instance of `package.module:Class` or `file.py:Class`, with no arguments."""
    place, _, attribute = name.rpartition(":")
    try:
        maker = runpy.run_path(place)[attribute] if place.endswith(".py") else pkgutil.resolve_name(name)
        method = maker()
    except Exception as error:  # This runs the user's code, which may raise anything.
        raise InputError(f"Could not make {name}: {error!r}. Name a class as file.py:Class or module:Class.") from error
    if not callable(getattr(method, "predict", None)):
        raise InputError(f"{name} has no predict method. Give it one.")
    return method


class _Own:
    def __init__(self, method: Any) -> None:
        self._method = method
        self.description = description_of(method)


class OwnStanceMethod(_Own):
    """A user's method, which may answer with labels."""

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[StanceResult]:
        """Turn its answers into results. One that is no label is that row's error."""
        results = []
        for text, target, answer in zip(texts, targets, self._method.predict(texts, targets), strict=True):
            label = next((label for label in LABELS if label == str(answer).lower()), None)
            error = None if label else f"The method answered {str(answer)[:60]!r}, which is not a label."
            results.append(
                answer if isinstance(answer, StanceResult) else StanceResult(text, target, label, error=error)
            )
        return results


class OwnSpanMethod(_Own):
    """A user's method, which may answer with each text's spans."""

    def __init__(self, method: Any, task: Task) -> None:
        super().__init__(method)
        self.task = task

    def predict(self, texts: Sequence[str]) -> list[SpanResult]:
        """Turn its answers into results."""
        return [
            answer if isinstance(answer, SpanResult) else SpanResult(text, self.task.name, tuple(answer))
            for text, answer in zip(texts, self._method.predict(texts), strict=True)
        ]


def saved_stances(path: Path, examples: Sequence[StanceExample]) -> list[StanceResult]:
    """Read one prediction for each example: a stancekit output, a column of labels, or a label on each line."""
    table = read_table(path)
    names = {plain(name): name for name in table.columns}
    usual = ("stancelabel", "prediction", "predicted", "pred", "label", "stance")
    column = next((names[name] for name in usual if name in names), table.columns[0] if len(names) == 1 else None)
    if column is None:
        raise InputError(f"{path} has no predictions among {listing(table.columns)}. Name their column stance_label.")
    rows = _aligned(table, examples, besides=column)
    values = [label_value(row.get(column)) for row in rows]
    meaning = interpret(Counter(filter(None, values)), {}, table)
    results = []
    for number, (example, row, value) in enumerate(zip(examples, rows, values, strict=True), 1):
        target = as_text(row.get("stance_target"))
        if target and plain(target) != plain(example.target):
            raise InputError(
                f"Row {number:,} of {path} is on {target!r}, not {example.target!r}. Keep the gold's order."
            )
        shares = {label: row.get(f"stance_p_{label}") for label in LABELS}
        rated = {label: float(share) for label, share in shares.items() if share not in (None, "")}
        whole, rationale = rated if len(rated) == len(LABELS) else None, as_text(row.get("stance_rationale"))
        results.append(
            StanceResult(example.text, example.target, meaning[value], whole, rationale=rationale)
            if value
            else StanceResult(example.text, example.target, error=row.get("stance_error") or _NO_PREDICTION)
        )
    return results


def saved_spans(path: Path, examples: Sequence[SpanExample], task: Task) -> list[SpanResult]:
    """Read one prediction for each example: a stancekit output, or any file with offsets."""
    table = read_table(path)
    column = next((name for name in offset_columns(task) if name in table.columns), None)
    if column is None:
        raise InputError(f"{path} has no spans among {listing(table.columns)}. Name their column {task.name}_spans.")
    results = []
    for number, (example, row) in enumerate(zip(examples, _aligned(table, examples, besides=column), strict=True), 1):
        found = Annotation(example.text, task)
        with explained(table, number, "offsets"):
            answered = row.get(column) is not None and add_offsets(found, row, column)
        results.append(
            SpanResult(example.text, task.name, tuple(found.spans), row.get(f"{task.name}_score"), tuple(found.pairs))
            if answered
            else SpanResult(example.text, task.name, error=row.get(f"{task.name}_error") or _NO_PREDICTION)
        )
    return results


def _aligned(table: Table, examples: Sequence[Example], besides: str) -> list[Row]:
    """Return the rows, once it is plain that they follow the gold file: in number and, if they have them, in texts."""
    if table.count != len(examples):
        raise InputError(
            f"{table.name} has {table.count:,} rows, and the gold has {len(examples):,}. Give one prediction for each."
        )
    rows = list(table.rows())
    texts = [name for name in table.columns if plain(name) in TEXT_NAMES and name != besides]
    for number, (example, row) in enumerate(zip(examples, rows, strict=True), 1):
        keys = {text_key(without_collection_mark(as_text(row.get(name)) or "")) for name in texts}
        if texts and text_key(example.text) not in keys:
            raise InputError(f"Row {number:,} of {table.name} has another text than the gold. Keep the gold's order.")
    return rows
