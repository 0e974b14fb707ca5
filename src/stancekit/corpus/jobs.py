"""A job is what a run asks of each row: stance on its targets, or the spans of some tasks."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

from stancekit.corpus.columns import STANCE_COLUMNS, span_columns, with_extras
from stancekit.corpus.table import Column, Row, Table, plain
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError
from stancekit.screening import as_text


class Question(NamedTuple):
    """What a result depends on, besides its method. Only a teacher is told the `label`."""

    text: str | None
    target: str | None
    context: str | None = None
    label: str | None = None


class Answer(NamedTuple):
    """A result's cells, in the order of its columns, and whether a rerun should ask again."""

    cells: list[Any]
    retryable: bool


@dataclass(frozen=True)
class Labeller:
    """A detector or a finder, as a run sees it."""

    detector: StanceDetector | SpanFinder

    @cached_property
    def columns(self) -> dict[str, str]:
        """The columns that it adds, and their types."""
        if isinstance(self.detector, StanceDetector):
            return with_extras(STANCE_COLUMNS, self.detector.extras)
        task = self.detector.task
        columns = span_columns(task.name, polarity=any(label.polarities for label in task.labels.values()))
        return with_extras(columns, self.detector.extras)

    @property
    def description(self) -> dict[str, Any]:
        """All that its answers depend on."""
        return self.detector.description

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that its answers depend on, beyond rounding."""
        identity = [version("stancekit"), _without_precision(self.description), self.columns]
        return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:32]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        """Compute results."""
        texts, targets, contexts, _ = zip(*questions, strict=True)
        results = (
            self.detector.predict(texts, targets, contexts=contexts if any(contexts) else None)
            if isinstance(self.detector, StanceDetector)
            else self.detector.predict(texts)
        )
        return [Answer(list(map(result.to_dict().get, self.columns)), result.retryable) for result in results]

    def outcome(self, cells: Sequence[Any]) -> tuple[str, str]:
        """Return the target or task, and the label or other outcome, under which a summary counts a result."""
        if isinstance(self.detector, StanceDetector):
            return cells[0] or "", cells[1] or "error"
        return self.detector.task.name, "error" if cells[0] is None else "with spans" if cells[0] else "without"


@dataclass(frozen=True)
class Plan:
    """What to ask about a table. It needs no model, so that bad input is refused before one is loaded."""

    table: Table
    text: Column
    targets: Sequence[str | None] | Column = (None,)
    prefix: str = ""
    context: Column | None = None

    @property
    def count(self) -> int:
        """How many rows the output has."""
        return self.table.count * (1 if isinstance(self.targets, Column) else len(self.targets))

    def questions(self) -> Iterator[tuple[Row, Question]]:
        """Yield each output row's input row and question, in order."""
        for row in self.table.rows():
            text, context = as_text(self.text.of(row)), self.context and as_text(self.context.of(row))
            for target in [as_text(self.targets.of(row))] if isinstance(self.targets, Column) else self.targets:
                yield row, Question(text, target, context or None)

    def added(self, columns: Sequence[dict[str, str]]) -> dict[str, str]:
        """Return the added columns under the prefix, or refuse one whose name is taken."""
        taken = {plain(name): name for name in self.table.columns}
        added = {}
        for name, kind in ((self.prefix + name, kind) for some in columns for name, kind in some.items()):
            if name in added:
                raise InputError(f"Two tasks would both write {name!r}. Run them one after the other, with --prefix.")
            if plain(name) in taken:
                raise InputError(
                    f"{self.table.name} already has a column {taken[plain(name)]!r}. "
                    f"Give {'another ' if self.prefix else ''}--prefix, such as new_, to keep both."
                )
            added[name] = kind
        return added

    def describe(self) -> dict[str, Any]:
        """Return the settings for a run record."""
        by_row = isinstance(self.targets, Column)
        return {
            "text_column": str(self.text),
            "target_column": str(self.targets) if by_row else None,
            "targets": None if isinstance(self.targets, Column) else [one for one in self.targets if one] or None,
            "prefix": self.prefix,
            **({"context_column": str(self.context)} if self.context else {}),
        }


def _without_precision(description: Any) -> Any:
    if not isinstance(description, dict):
        return description
    return {name: _without_precision(value) for name, value in description.items() if name != "precision"}
