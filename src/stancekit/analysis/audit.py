"""A blind audit of a labelled corpus: drawing its sample, and adding to it."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from stancekit.analysis import sheets
from stancekit.analysis.cells import Ints, as_digests
from stancekit.analysis.estimator import FEWEST_LABELS, widest_margin
from stancekit.analysis.matching import Candidates, Match, digests_of
from stancekit.analysis.population import Batch, Files, Paths, Population, Question
from stancekit.analysis.sampling import chances, draw
from stancekit.analysis.scope import Scope
from stancekit.analysis.tables import DataTable
from stancekit.corpus.audits import AuditFile, Frame, Item, Round
from stancekit.corpus.table import Row
from stancekit.errors import InputError
from stancekit.screening import as_text

MOST_ROWS = 20_000
_DESIGN = ("by", "time", "period", "date_order", "unit", "author", "weight", "only")


class Audit:
    """An audit's file together with its corpus. Start one with `draw`, and take it up again with `open`."""

    def __init__(self, file: AuditFile, population: Population, candidates: Candidates) -> None:
        self.file, self._population = file, population
        self._match = Match(file, population, candidates)
        self._matched = len(file.rounds)

    @classmethod
    def draw(cls, labelled: Paths, out: str | Path, scope: Scope | None = None, *, n: int = 200, seed: int = 0) -> Self:
        """Draw `n` rows, stratified by the scope's groups and periods and by the model's label, into a new file."""
        out = Path(out)
        if out.exists():
            raise InputError(f"{out} exists, and an audit never replaces a file. Open it, or name another.")
        _check_size(n, 0, seed)
        population = Population(Files(labelled, scope or Scope()))
        first, candidates = _draw_round(population, None, n, seed)
        out.parent.mkdir(parents=True, exist_ok=True)
        return cls(AuditFile.create(out, first), population, candidates)

    @classmethod
    def open(cls, labelled: Paths, path: str | Path, scope: Scope | None = None) -> Self:
        """Open an audit of this corpus. A scope that names no targets, or no strata, takes the first draw's."""
        file, scope = AuditFile(path), scope or Scope()
        given = _design(scope)
        wanted = {"only"} if given.keys() - {"only"} else set(_DESIGN)
        first: dict[str, Any] = {name: value for name, value in file.rounds[0].options.items() if name in wanted}
        scope = replace(scope, **{name: value for name, value in first.items() if name not in given})
        files = Files(labelled, scope)
        candidates = Candidates(files, digests_of(file.items.values()))
        return cls(file, Population(files, [candidates]), candidates)

    def add(self, n: int, *, seed: int = 0) -> int:
        """Draw more rows from those not yet in the sample, and return how many there were."""
        self.file.refresh()
        _check_size(n, len(self.file.items), seed)
        more, candidates = _draw_round(self._population, self._current(), n, seed)
        self.file.append([more])
        self._match, self._matched = Match(self.file, self._population, candidates), len(self.file.rounds)
        return len(more.items)

    def margins(self) -> DataTable:
        """Say what margin each group will have once every row is labelled, if it is split evenly.

        A lopsided share or a model that is mostly right makes it smaller. It is None for a group with too few rows.
        """
        population, lines = self._population, []
        for question in population.questions:
            sample = self._current().of(question, planned=True).sample
            for factors in population.divisions.values():
                cells = population.cells(question, factors)
                codes, count = cells.codes[sample.rows], len(cells.names)
                weights, sampled = sample.stands_for * cells.weights[sample.rows], np.bincount(codes, minlength=count)
                effective = np.bincount(codes, weights, count) ** 2 / np.bincount(codes, weights**2, count).clip(1e-300)
                margins = np.where(sampled >= FEWEST_LABELS, widest_margin(effective), np.nan)
                rows = np.bincount(cells.codes[question.answered], minlength=count)
                groups = (", ".join(names) or "(all)" for names in cells.names)
                figures = zip(groups, rows.tolist(), sampled.tolist(), margins.tolist(), strict=True)
                lines += [(question.title, *line) for line in figures]
        return DataTable.of("Expected margins", ["question", "group", "rows", "sampled", "margin"], lines)

    def export_sheet(self, out: str | Path, *, unlabelled: bool = False) -> int:
        """Write the sample, or its rows that no one has labelled, for coders to fill in. Return how many rows."""
        return sheets.export_sheet(self.file, Path(out), unlabelled=unlabelled)

    def import_sheets(self, paths: Sequence[str | Path], *, coder: str | None = None) -> list[str]:
        """Take the labels from filled sheets: all of them, or after any fault none. Return what was read, in words."""
        return sheets.import_sheets(self.file, [Path(path) for path in paths], coder)

    def _current(self) -> Match:
        if self._matched != len(self.file.rounds):  # Another coder's page has added rows.
            candidates, _ = _fetch(self._population, digests_of(self.file.items.values()), set())
            self._match, self._matched = Match(self.file, self._population, candidates), len(self.file.rounds)
        return self._match


def _design(scope: Scope) -> dict[str, str | list[str]]:
    given = {name: value for name, value in asdict(scope).items() if name in _DESIGN and value}
    if scope.unit == "posts":
        del given["unit"]
    return {name: value if isinstance(value, str) else list(value) for name, value in given.items()}


def _check_size(n: int, held: int, seed: int) -> None:
    if not 1 <= n <= MOST_ROWS - held:
        raise InputError(
            f"{n:,} rows are asked for, and an audit holds {MOST_ROWS:,}. Ask for 1 to {MOST_ROWS - held:,}."
        )
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a number from 0 up.")


def _draw_round(population: Population, earlier: Match | None, n: int, seed: int) -> tuple[Round, Candidates]:
    # Two models' answers on one target are the same question to a coder.
    questions = list({question.key: question for question in population.questions}.values())
    frames, parts, offset = [], [], 0
    for number, question in enumerate(questions):
        eligible = question.answered.copy()
        if earlier:
            audited = earlier.of(question)
            eligible[audited.drawn] = False
            eligible &= ~audited.missed
        places = np.flatnonzero(eligible)
        places = places[question.digests[places].argsort(kind="stable")]  # Sorting the file then changes no draw.
        cells = population.cells(question, population.factors)
        kept, codes = np.unique(cells.codes[places], return_inverse=True)
        parts.append((places * 0 + number, places, codes + offset, question.predicted[places], cells.weights[places]))
        offset += len(kept)
        frames.append(_frame(question, len(places)))
    asked, places, cells_of, predicted, weights = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if not len(places):
        raise InputError(f"{population.files.table.name} has no rows with a result left to draw. Label those drawn.")
    held = list(earlier.audit.items.values()) if earlier else []
    chance = chances(cells_of, predicted, weights, n)
    picked = draw(chance, cells_of, predicted, np.random.default_rng([seed, len(held)]))
    numbers = [int(questions[asked[at]].rows[places[at]]) for at in picked]
    candidates, rows = _fetch(population, np.append(digests_of(held), population.digests[numbers]), set(numbers))
    # An id names its draw, so that a sheet from another audit is refused. A letter first keeps Excel off it.
    mark = hashlib.sha256(population.digests[numbers].tobytes() + repr(frames).encode()).hexdigest()[:5]
    context = population.files.context
    items = [
        Item(
            id=f"r{len(held) + order}-{mark}",
            kind=frames[asked[at]].kind,
            subject=frames[asked[at]].subject,
            text=as_text(population.files.text.of(rows[number])) or "",
            context=as_text(context and context.of(rows[number])) or "",
            chance=chance[at],
            cells=candidates.cells(rows[number]),
        )
        for order, (at, number) in enumerate(zip(picked, numbers, strict=True), 1)
    ]
    scope = population.scope
    return Round(seed=seed, options=_design(scope), weighting=scope.weighting, frames=frames, items=items), candidates


def _frame(question: Question, eligible: int) -> Frame:
    return Frame(
        kind=question.results.kind,
        subject=question.subject,
        rows=len(question.rows),
        fingerprint=question.fingerprint,
        left_out=as_digests(np.unique(question.digests[~question.answered])),
        eligible=eligible,
    )


def _fetch(population: Population, digests: Ints, numbers: set[int]) -> tuple[Candidates, dict[int, Row]]:
    """Read the files again, for the rows with some texts and the rows of some numbers."""
    candidates, found = Candidates(population.files, digests), dict[int, Row]()
    for start, rows in population.files.batches():
        candidates(Batch(start, rows, (), population.digests[start : start + len(rows)], {}))
        found |= {number: row for number, row in enumerate(rows, start) if number in numbers}
    population.files.check_unchanged()
    return candidates, found
