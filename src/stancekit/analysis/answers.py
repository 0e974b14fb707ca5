"""A model's answers in a labelled file: which columns hold them, and reading those into arrays."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stancekit.analysis.cells import Ints, Names, as_numbers
from stancekit.corpus.audits import OUTCOMES, Kind
from stancekit.corpus.table import Row, Table, plain
from stancekit.errors import InputError
from stancekit.metrics.calibration import Floats
from stancekit.results import LABELS

FAILED = -1
ABSENT = -2  # The row comes from a file that was never asked this.

_PARTS: dict[Kind, tuple[str, ...]] = {
    "stance": ("label", "target", *(f"p_{label}" for label in LABELS), "evidence", "rationale", "steps", "answered_by"),
    "spans": ("spans", "score", "pairs", "rationale", "dropped"),
}
_LABEL_CODES = {None: FAILED, "": FAILED} | {label: code for code, label in enumerate(LABELS)}


@dataclass(frozen=True, eq=False)
class ResultSet:
    """The columns that one method added. `name` begins each of them, and `runs` are the recorded runs that did."""

    kind: Kind
    name: str
    columns: Mapping[str, str]
    runs: Sequence[Mapping[str, Any]] = ()

    @property
    def settings(self) -> Mapping[str, Any]:
        """The last run's settings."""
        found: Mapping[str, Any] = self.runs[-1].get("settings", {}) if self.runs else {}
        return found

    @property
    def task(self) -> str:
        """The name without its prefix."""
        return self.name.lower().removeprefix((self.settings.get("prefix") or "").lower())

    @property
    def methods(self) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
        """Each run, with its description of this method."""
        for run in self.runs:
            firsts = [plain(name) for name in run["columns"] if name.endswith(("stance_label", "_spans"))]
            yield (
                run,
                dict(zip(firsts, run.get("methods", ()), strict=False)).get(
                    plain(self.columns[_PARTS[self.kind][0]]), {}
                ),
            )

    @cached_property
    def trained_on(self) -> Ints:
        """The digests of the texts that the method was trained on, or shown as examples."""
        return as_numbers([digest for run in self.runs for digest in run.get("trained_on") or ()])

    def cell(self, row: Row, part: str) -> Any:
        """Return a row's `label`, `error` or other part, or None."""
        return row.get(self.columns[part]) if part in self.columns else None

    def items(self, row: Row, part: str, number: int) -> list[dict[str, Any]]:
        """Return a row's list of spans, pairs or steps. `number` is the row's, from 0."""
        value = self.cell(row, part)
        try:
            value = json.loads(value.strip() or "[]") if isinstance(value, str) else value or []
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self.damaged(number, part, "a JSON list")
        return value

    def damaged(self, number: int, part: str, expected: str) -> InputError:
        """Return the refusal of a result that has been edited."""
        return InputError(
            f"In row {number + 1:,}, {self.columns[part]!r} is no longer {expected}. Use the output as it was written."
        )


def result_sets(table: Table, runs: Sequence[Mapping[str, Any]]) -> list[ResultSet]:
    """Find each method's columns, whatever their prefix and case. Those that a report can do without may be gone."""
    names = {plain(column): column for column in table.columns}
    found = []
    for key, column in names.items():
        kind: Kind = "stance" if key.endswith("stancelabel") else "spans"
        first = _PARTS[kind][0]
        stem = key.removesuffix(first)
        columns = {part: names[stem + plain(part)] for part in (*_PARTS[kind], "error") if stem + plain(part) in names}
        if stem not in (key, "") and columns.keys() & ({"target"} if kind == "stance" else {"score", "error"}):
            makers = [run for run in runs if key in map(plain, run.get("columns", ()))]
            name = column.strip()[: -len(first)].rstrip("_- ")
            found.append(ResultSet(kind, name, columns, makers))
    if not found:
        raise InputError(
            f"{table.name} has no results, such as a column stance_label or toxic_spans. "
            "Name the output of `stancekit stance` or `stancekit spans`."
        )
    return sorted(found, key=lambda results: results.kind != "stance")


class Answers:
    """Gathers one result set's outcome, probabilities, target and error for every row."""

    def __init__(self, results: ResultSet) -> None:
        self.results = results
        self.targets, self.errors = Names(), Names()
        self._outcomes: list[Ints] = []
        self._probabilities: list[Floats] = []

    def add(self, start: int, rows: Sequence[Row]) -> Ints:
        """Take the rows from number `start` on, and return their outcomes."""
        stance, columns = self.results.kind == "stance", self.results.columns
        column = columns["label" if stance else "spans"]
        cells = [row.get(column) for row in rows]
        outcomes = np.array(list(self._labels(start, cells)) if stance else [_has_spans(cell) for cell in cells])
        errors = self._cells(rows, "error")
        outcomes[[bool(error and str(error).strip()) for error in errors]] = FAILED
        outcomes[[column not in row for row in rows]] = ABSENT
        self.errors.add(errors)
        self.targets.add(self._cells(rows, "target"))
        if stance:
            shares = np.column_stack([self._numbers(start, rows, f"p_{label}") for label in LABELS])
        else:
            shares = np.outer(self._numbers(start, rows, "score"), (1, -1)) + np.array([0, 1])
        # A method that gives no probabilities is as sure of its label as can be.
        certain = np.eye(len(OUTCOMES[self.results.kind]))[outcomes.clip(0)]
        usable = ((shares >= 0) & (shares <= 1)).all(axis=1, keepdims=True)
        self._probabilities.append(np.where(usable, shares, certain))
        self._outcomes.append(outcomes)
        return outcomes

    def arrays(self) -> tuple[Ints, Floats]:
        """Return every row's outcome and probabilities."""
        return np.concatenate(self._outcomes), np.concatenate(self._probabilities)

    def _cells(self, rows: Sequence[Row], part: str) -> list[Any]:
        column = self.results.columns.get(part)
        return [None] * len(rows) if column is None else [row.get(column) for row in rows]

    def _labels(self, start: int, cells: Sequence[Any]) -> Iterator[int]:
        for number, cell in enumerate(cells, start):
            key = cell if cell is None else str(cell).strip().lower()
            if key not in _LABEL_CODES:
                raise self.results.damaged(number, "label", f"favor, against or none, but {str(cell)[:40]!r}")
            yield _LABEL_CODES[key]

    def _numbers(self, start: int, rows: Sequence[Row], part: str) -> Floats:
        values = []
        try:
            for cell in self._cells(rows, part):  # A spreadsheet set to German or French saves 0.5 as 0,5.
                text = type(cell) is str
                values.append(
                    float(cell.replace(",", ".").strip() or "nan") if text else math.nan if cell is None else cell
                )
            return np.array(values, float)
        except (ValueError, TypeError):
            raise self.results.damaged(start + min(len(values), len(rows) - 1), part, "a number") from None


def _has_spans(cell: Any) -> int:
    if isinstance(cell, str):
        return FAILED if not cell.strip() else int(cell.strip("[ ]") == "")
    return FAILED if cell is None else int(not cell)
