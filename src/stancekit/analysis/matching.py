"""Finding an audit's rows again in a corpus that has been sorted, relabelled or saved in another format."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stancekit.analysis.cells import Flags, Ints, as_numbers, name_key
from stancekit.analysis.estimator import Sample
from stancekit.analysis.population import Batch, Files, Population, Question
from stancekit.analysis.sampling import round_weights
from stancekit.corpus.audits import AuditFile, Frame, Item
from stancekit.corpus.formats.values import as_cell
from stancekit.corpus.table import Row, listing, plain
from stancekit.errors import InputError
from stancekit.examples import text_digest
from stancekit.metrics.calibration import Floats


def key_of(entry: Item | Frame) -> tuple[str, str]:
    """Return the key of the question that an item or a frame belongs to."""
    return entry.kind, name_key(entry.subject)


def digests_of(items: Iterable[Item]) -> Ints:
    """Return the digests of items' texts."""
    return as_numbers([text_digest(item.text) for item in items])


class Candidates:
    """Watches a corpus for rows with some texts. Where a text stands in many rows, their other cells differ."""

    def __init__(self, files: Files, digests: Ints) -> None:
        self._digests = digests
        self._own = [column for column in files.own_columns if (column,) != files.text.path]
        self._rows: list[Ints] = []
        self._checksums: list[Ints] = []

    def __call__(self, batch: Batch) -> None:
        """Take note of the rows that have one of the texts."""
        found = np.flatnonzero(np.isin(batch.digests, self._digests))
        checksums = [self._checksum(batch.rows[at]) for at in found.tolist()]
        self._rows.append(batch.start + found)
        self._checksums.append(np.array(checksums, np.int64).reshape(len(found), len(self._own)))

    def cells(self, row: Row) -> dict[str, int]:
        """Return what an item keeps of its row."""
        return dict(zip(self._own, self._checksum(row), strict=True))

    def locate(self, question: Question, items: Sequence[Item]) -> Ints:
        """Return each item's place among a question's rows: of those with its text, the one most like it."""
        if len(self._rows) > 1:
            self._rows, self._checksums = [np.concatenate(self._rows)], [np.concatenate(self._checksums)]
        places = np.flatnonzero(np.isin(question.digests, self._digests))
        digests, checksums = (
            question.digests[places],
            self._checksums[0][self._rows[0].searchsorted(question.rows[places])],
        )
        free, found, own = np.ones(len(places), bool), [], [plain(column) for column in self._own]
        for item, digest in zip(items, digests_of(items), strict=True):
            cells = {plain(column): checksum for column, checksum in item.cells.items()}
            same = np.flatnonzero((digests == digest) & free)
            if not same.size:
                raise InputError(
                    f"The text of the audit's row {item.id} has been changed. Restore the audit from a copy."
                )
            best = same[(checksums[same] == [cells.get(column, -1) for column in own]).sum(axis=1).argmax()]
            free[best] = False
            found.append(places[best])
        return np.array(found, np.int64)

    def _checksum(self, row: Row) -> list[int]:
        return [zlib.crc32(as_cell(row.get(name)).strip().encode("utf-8", "replace")) for name in self._own]


class Audited(NamedTuple):
    """What an audit holds for one question.

    `drawn` has the place of every sampled row, and `items` are those in `sample`. The audit says nothing about rows
    that it `missed`, having had no result when it was drawn, or that the model was `trained` on.
    """

    drawn: Ints
    items: list[Item]
    sample: Sample
    missed: Flags
    trained: Flags

    @property
    def covered(self) -> Flags:
        """The rows that the sample speaks for."""
        return ~(self.missed | self.trained)


class Match:
    """An audit's rows in a population, which must be the corpus that it was drawn from."""

    def __init__(self, audit: AuditFile, population: Population, candidates: Candidates) -> None:
        self.audit, self._population, self._candidates = audit, population, candidates
        self._rounds: dict[tuple[str, str], list[tuple[Frame, list[Item], str]]] = {}
        for one in audit.rounds:
            items: dict[tuple[str, str], list[Item]] = {key_of(frame): [] for frame in one.frames}
            for item in one.items:
                items[key_of(item)].append(item)
            for frame in one.frames:
                self._rounds.setdefault(key_of(frame), []).append((frame, items[key_of(frame)], one.weighting))
        self._check()

    def of(self, question: Question, *, planned: bool = False) -> Audited:
        """Return a question's sample. If `planned`, it is as it will be weighted when every row has a label."""
        rounds = self._rounds.get(question.key, [])
        items = [item for _, some, _ in rounds for item in some]
        drawn = self._candidates.locate(question, items) if items else np.zeros(0, np.int64)
        left_out = [digest for frame, _, _ in rounds for digest in frame.left_out]
        missed = np.isin(question.digests, as_numbers(left_out)) & question.answered
        trained = np.isin(question.digests, question.results.trained_on) & question.answered
        places = dict(zip((item.id for item in items), drawn.tolist(), strict=True))
        usable = question.answered & ~missed & ~trained
        kept = [[item for item in some if usable[places[item.id]]] for _, some, _ in rounds]
        seen = [[item for item in some if planned or self.audit.verdict(item.id) is not None] for some in kept]
        chances = [np.array([item.chance for item in some]) for some in seen]
        weights = round_weights(chances, list(map(len, kept)), [frame.eligible for frame, _, _ in rounds])
        items = [item for some in seen for item in some]
        sample = Sample(
            np.array([places[item.id] for item in items], np.int64),
            np.concatenate([np.zeros(0), *weights]),
            np.array([self._label(item, question) for item in items]).reshape(len(items), len(question.outcomes)),
            all(weighting == self._population.scope.weighting for _, _, weighting in rounds),
        )
        return Audited(drawn, items, sample, missed, trained)

    def _label(self, item: Item, question: Question) -> Floats:
        verdict = self.audit.verdict(item.id) or []
        return np.array([1 / len(verdict) if outcome in verdict else 0.0 for outcome in question.outcomes])

    def _check(self) -> None:
        name, questions = self._population.files.table.name, self._population.every_question
        shared = [(one, self._rounds[one.key][0][0]) for one in questions if one.key in self._rounds]
        if not shared:
            subjects = [rounds[0][0].subject for rounds in self._rounds.values()]
            raise InputError(
                f"The audit {self.audit.path} is about {listing(subjects, 5)}, for which {name} has no results. "
                "Name the file that it was drawn from, or draw a new audit."
            )
        for question, frame in shared:
            if question.fingerprint != frame.fingerprint:
                raise InputError(
                    f"The audit {self.audit.path} was drawn from another corpus: it had {frame.rows:,} rows on "
                    f"{frame.subject!r}, and {name} has {len(question.rows):,}, not all with the same texts. "
                    "Name the same rows, in any order and by any model, or draw a new audit."
                )
