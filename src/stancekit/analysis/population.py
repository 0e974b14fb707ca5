"""Labelled files as arrays, read in one pass and without keeping their texts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stancekit.analysis.answers import ABSENT, FAILED, Answers, ResultSet, result_sets
from stancekit.analysis.cells import (
    Dates,
    Factor,
    Flags,
    Ints,
    Names,
    Weights,
    as_numbers,
    cells_of,
    combined,
    name_key,
)
from stancekit.analysis.dates import Period
from stancekit.analysis.scope import Scope
from stancekit.corpus.audits import OUTCOMES
from stancekit.corpus.columns import STANCE_COLUMNS
from stancekit.corpus.reading import read_cells
from stancekit.corpus.record import earlier_runs
from stancekit.corpus.table import Column, Row, Table, listing, plain
from stancekit.errors import InputError
from stancekit.examples import text_digest
from stancekit.metrics.calibration import Floats
from stancekit.screening import as_text

Paths = str | Path | Sequence[str | Path]
MOST_CELLS = 20_000
_BATCH_ROWS = 2048
_MOST_ERRORS = 20


class Batch(NamedTuple):
    """Rows as they pass, from number `start` on, with each result set's outcomes."""

    start: int
    rows: Sequence[Row]
    texts: Sequence[str]
    digests: Ints
    outcomes: Mapping[ResultSet, Ints]


@dataclass(frozen=True, eq=False)
class Question:
    """The stance on one target, or one task, as one method answered it. Each array follows `rows`."""

    results: ResultSet
    subject: str
    title: str
    rows: Ints
    digests: Ints
    predicted: Ints
    probabilities: Floats
    errors: Counter[str]

    @property
    def key(self) -> tuple[str, str]:
        """What an audit knows it by, whichever method answered."""
        return self.results.kind, name_key(self.subject)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The possible answers, in the order of their codes."""
        return OUTCOMES[self.results.kind]

    @cached_property
    def answered(self) -> Flags:
        """Which rows have a result."""
        flags: Flags = self.predicted != FAILED
        return flags

    @property
    def commonest_errors(self) -> list[tuple[str, int]]:
        """Why rows have no result, with the rarer reasons counted together."""
        top = [(error[:300], count) for error, count in self.errors.most_common(_MOST_ERRORS)]
        rest = self.errors.total() - sum(count for _, count in top)
        return top + [("(other errors)", rest)] * (rest > 0)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the texts that does not depend on their order."""
        return _fingerprint(self.digests)


class Cells(NamedTuple):
    """A question's rows, divided: each row's cell, each cell's names, and what each row counts for in its cell."""

    codes: Ints
    names: list[tuple[str, ...]]
    weights: Floats
    units: Floats


class Files:
    """Labelled files that have been checked, with the columns that a scope names."""

    def __init__(self, paths: Paths, scope: Scope) -> None:
        self.scope = scope
        self.table: Table = read_cells([paths] if isinstance(paths, str | Path) else paths, scope.reading)
        self._stamps = self._stamped()
        # The record counts even where some of a run's columns have since been deleted or renamed.
        self.sets = result_sets(self.table, earlier_runs(replace(self.table, columns=list(STANCE_COLUMNS))))
        if not self.table.count:
            raise InputError(f"{self.table.name} has no rows. Name a file with at least one.")
        added = {column for results in self.sets for column in results.columns.values()}
        self.own_columns = [column for column in self.table.columns if column not in added]
        own = replace(self.table, columns=self.own_columns)
        self.text = own.text_column(scope.text_column or self._recorded("text_column"))
        self.context = self.column(self._recorded("context_column"))

    def column(self, name: str | None) -> Column | None:
        """Find a column, if one is named."""
        return None if name is None else self.table.column(name)

    def batches(self) -> Iterator[tuple[int, list[Row]]]:
        """Yield the rows in runs, each with the number of its first."""
        rows = self.table.rows()
        for start in range(0, self.table.count, _BATCH_ROWS):
            yield start, list(islice(rows, _BATCH_ROWS))

    def check_unchanged(self) -> None:
        """Refuse files that were written after they were first read, in which a row's number means another row."""
        if self._stamped() != self._stamps:
            raise InputError(f"{self.table.name} has changed since it was opened. Run the command again.")

    def _recorded(self, setting: str) -> str | None:
        """Return the column that the run record names for something, if the files still have it."""
        names = (results.settings.get(setting) for results in self.sets)
        kept = {plain(column) for column in self.own_columns}
        return next((name for name in names if name and kept & {plain(name), plain(name.partition(".")[0])}), None)

    def _stamped(self) -> list[int]:
        return [source.path.stat().st_mtime_ns for source in self.table.sources if source.path.is_file()]


class Population:
    """Every row's answers and groups. Each of the `observers` sees the rows as they pass."""

    def __init__(self, files: Files, observers: Sequence[Callable[[Batch], None]] = ()) -> None:
        self.files, self.scope = files, files.scope
        scope = files.scope
        time, author, weight, cluster = map(files.column, (scope.time, scope.author, scope.weight, scope.cluster))
        groups = {files.table.column(name): Names() for name in scope.groups}
        dates, authors, weights, clusters = Dates(time or Column(())), Names(), Weights(), Names()
        readers: list[tuple[Column | None, Names | Dates | Weights]] = [*groups.items(), (time, dates)]
        readers += [(author, authors), (weight, weights), (cluster, clusters)]
        answers, digests = [Answers(results) for results in files.sets], []
        for start, rows in files.batches():
            texts = [text if type(text) is str else as_text(text) or "" for text in cells_of(files.text, rows)]
            digests.append(as_numbers([text_digest(text) for text in texts]))
            for column, reader in readers:
                if column:
                    reader.add(cells_of(column, rows))
            batch = Batch(start, rows, texts, digests[-1], {one.results: one.add(start, rows) for one in answers})
            for observer in observers:
                observer(batch)
        self.digests: Ints = np.concatenate(digests)
        self.groups = {str(column): names.factor() for column, names in groups.items()}
        self.time: Factor | None = None
        self.period: Period | None = None
        if time:
            self.time, self.period = dates.factor(scope.period, scope.date_order)
        self.clusters = clusters.identities() if cluster else None
        self._weights = weights.values(weight) if weight else np.ones(len(self.digests))
        self._units = authors.identities() if author else None
        if scope.unit == "texts":
            self._units = np.unique(self.digests, return_inverse=True)[1]
        self.every_question = _questions(answers, self.digests)
        self.questions = _chosen(self.every_question, scope)
        self._check_size()

    @property
    def factors(self) -> list[Factor]:
        """The groups' columns, and then time."""
        return [*self.groups.values(), *([self.time] if self.time else [])]

    @property
    def divisions(self) -> dict[str, list[Factor]]:
        """Each way in which the shares are broken down, by the name of its table."""
        groups, time = list(self.groups.values()), [self.time] if self.time else []
        ways = {
            "shares_by_group": groups,
            "shares_by_time": time,
            "shares_by_group_and_time": groups and time and groups + time,
        }
        return {"shares": [], **{name: factors for name, factors in ways.items() if factors}}

    def cells(self, question: Question, factors: Sequence[Factor]) -> Cells:
        """Divide a question's rows by some factors. A failed row counts for nothing."""
        rows = question.rows
        codes, firsts = combined(*([factor.codes[rows] for factor in factors] or [np.zeros_like(rows)]))
        names = [tuple(factor.names[factor.codes[row]] for factor in factors) for row in rows[firsts].tolist()]
        units = question.answered.astype(float)
        if self._units is not None:
            same, _ = combined(codes, self._units[rows])
            units /= np.bincount(same, units).clip(1)[same]
        return Cells(codes, names, units * self._weights[rows], units)

    def _check_size(self) -> None:
        finest = combined(*(factor.codes for factor in self.factors))[0] if self.factors else self.digests * 0
        count = sum(len(np.unique(finest[question.rows])) for question in self.questions)
        if count > MOST_CELLS:
            raise InputError(
                f"The targets, groups and periods make {count:,} cells, and the limit is {MOST_CELLS:,}. "
                "Give fewer --by columns, a longer --period, or --only some of the targets."
            )


def _fingerprint(digests: Ints) -> str:
    return hashlib.sha256(np.sort(digests).astype(">i8").tobytes()).hexdigest()[:32]


def _split(rows: Ints, codes: Ints) -> list[Ints]:
    ordered = rows[codes[rows].argsort(kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(codes[ordered])) + 1) if len(rows) else []


def _questions(answers: Sequence[Answers], digests: Ints) -> list[Question]:
    targets = {one: one.targets.factor() for one in answers if one.results.kind == "stance"}
    if (most := max((len(factor.names) for factor in targets.values()), default=0)) > MOST_CELLS:
        raise InputError(f"There are {most:,} different targets, and the limit is {MOST_CELLS:,}. Split the file.")
    questions = []
    for one in answers:
        (predicted, probabilities), errors, own = one.arrays(), one.errors.factor(), targets.get(one)
        asked = np.flatnonzero(predicted != ABSENT)
        for rows in _split(asked, own.codes if own else np.zeros_like(predicted)):
            for other in (factor for maker, factor in targets.items() if maker is not one):
                # A file with several targets holds each post once for each, and so this answer too.
                copies = _split(rows, other.codes)
                if len({len(copy) for copy in copies}) == len({_fingerprint(digests[copy]) for copy in copies}) == 1:
                    rows = copies[0]
            subject = own.names[own.codes[rows[0]]] if own else one.results.task
            reasons = Counter(errors.names[code] for code in errors.codes[rows[predicted[rows] == FAILED]].tolist())
            arrays = digests[rows], predicted[rows], probabilities[rows]
            questions.append(Question(one.results, subject, subject, rows, *arrays, reasons))
    times = Counter(question.key[1] for question in questions)
    return [replace(q, title=f"{q.subject} ({q.results.name})") if times[q.key[1]] > 1 else q for q in questions]


def _chosen(questions: list[Question], scope: Scope) -> list[Question]:
    wanted = {name_key(name): name for name in ([scope.only] if isinstance(scope.only, str) else scope.only)}
    subjects = {question.key[1]: question.subject for question in questions}
    if unknown := [name for key, name in wanted.items() if key not in subjects]:
        raise InputError(
            f"There are no results for {unknown[0]!r}. Give --only some of: {listing([*subjects.values()])}."
        )
    return [question for question in questions if not wanted or question.key[1] in wanted]
