"""One run over a table, for any method: in chunks, each answer computed once and kept until the output is whole."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from stancekit.corpus.jobs import Answer, Labeller, Plan, Question
from stancekit.corpus.record import as_record, earlier_runs, record_path
from stancekit.corpus.table import Row
from stancekit.corpus.writing import output_format, plan_writer, publish
from stancekit.detectors import CHUNK_ITEMS, StanceDetector, chunks
from stancekit.errors import InputError, StancekitError
from stancekit.examples import text_digest
from stancekit.store import Store, Workspace

Batch = tuple[int, list[Question]]  # a labeller's number, and what to ask it
_MOST_GROUPS = 1000


class Executor(Protocol):
    """Where answers are computed. `wave` is how many chunks of the usual size it wants at once."""

    wave: int

    def map(self, labellers: Sequence[Labeller], batches: Sequence[Batch]) -> Iterable[tuple[int, list[Answer]]]:
        """Yield each batch's number and answers, in any order."""


class InProcess:
    """Computes here, a chunk at a time."""

    wave = 1

    def map(self, labellers: Sequence[Labeller], batches: Sequence[Batch]) -> Iterator[tuple[int, list[Answer]]]:
        """Yield each batch's number and answers."""
        return ((number, labellers[who].answer(questions)) for number, (who, questions) in enumerate(batches))


@dataclass
class Summary:
    """What a run did. `counts` has each target's labels, or each task's rows with and without spans.

    `computed` counts the answers that were neither repeats nor resumed. `failed` counts those that a rerun may mend.
    """

    rows: int = 0
    computed: int = 0
    failed: int = 0
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    errors: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()

    def add(self, group: str, outcome: str, error: str | None) -> None:
        """Count a result. Targets and messages past the first thousand share a line, which bounds the memory."""
        if group not in self.counts:
            group = group if len(self.counts) < _MOST_GROUPS else "(other targets)"
            self.counts.setdefault(group, Counter())
        self.counts[group][outcome] += 1
        if error is not None:
            self.errors[error if error in self.errors or len(self.errors) < _MOST_GROUPS else "(other errors)"] += 1


class Run:
    """Labels a plan's rows. `progress` hears how many more rows are done."""

    def __init__(
        self,
        plan: Plan,
        labellers: Sequence[Labeller],
        executor: Executor | None = None,
        progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self.plan, self.labellers = plan, labellers
        self.added = plan.added([labeller.columns for labeller in labellers])
        self.summary = Summary(notes=plan.table.notes)
        self._executor, self._progress = executor or InProcess(), progress
        self._seen = frozenset[str]().union(*(labeller.detector.seen for labeller in labellers))
        self._met: set[str] = set()
        for labeller in labellers:
            if plan.context and isinstance(labeller.detector, StanceDetector):
                labeller.detector.require_context()

    def stream(self) -> Iterator[list[Row]]:
        """Yield the output rows in chunks, and keep nothing on disk."""
        with closing(Store()) as store:
            yield from self._chunks(store)

    def save(self, out: Path) -> Summary:
        """Write `out` and its record. A run that stops, or has rows to retry, leaves its answers for the next."""
        check_output(out, self.plan)
        out, table = out.resolve(), self.plan.table
        write, earlier = plan_writer(out, table, self.added, self.plan.count), earlier_runs(table)
        try:
            with Workspace(out) as work, closing(Store(work.path / "results.sqlite")) as store:
                draft, record = work.path / "output", work.path / "record"
                try:
                    write(draft, self._chunks(store))
                except OSError:
                    draft.unlink(missing_ok=True)
                    raise
                record.write_text(as_record(earlier, table, **self._describe()), encoding="utf-8")
                publish(record, record_path(out))
                publish(draft, out)
                work.keep = self.summary.failed > 0
        except OSError as error:
            raise StancekitError(
                f"Could not write {out}: {error.strerror or error}. Mend that, and the same command carries on."
            ) from error
        return self.summary

    def _describe(self) -> dict[str, Any]:
        return {
            "methods": [labeller.description for labeller in self.labellers],
            "settings": self.plan.describe(),
            "columns": list(self.added),
            "input_rows": self.plan.table.count,
            "output_rows": self.summary.rows,
            "counts": self.summary.counts,
            "rows_to_retry": self.summary.failed,
            **({"trained_on": sorted(self._met)} if self._met else {}),
        }

    def _chunks(self, store: Store) -> Iterator[list[Row]]:
        most = min(labeller.detector.chunk for labeller in self.labellers)
        cut = chunks(self.plan.questions(), lambda item: item[1].text, most)
        at_once = math.ceil(self._executor.wave / max(1, most // CHUNK_ITEMS))
        while wave := list(islice(cut, at_once)):
            if self._seen:
                self._met |= self._seen & {text_digest(one.text) for chunk in wave for _, one in chunk if one.text}
            keys = [
                [[Store.key(labeller.fingerprint, *question) for _, question in chunk] for labeller in self.labellers]
                for chunk in wave
            ]
            answers = self._answers(store, wave, keys)
            for chunk, chunk_keys in zip(wave, keys, strict=True):
                yield [
                    self._row(row, [answers[key] for key in row_keys])
                    for (row, _), *row_keys in zip(chunk, *chunk_keys, strict=True)
                ]

    def _answers(
        self, store: Store, wave: Sequence[Sequence[tuple[Row, Question]]], keys: Sequence[Sequence[Sequence[bytes]]]
    ) -> dict[bytes, Answer]:
        """Fetch or compute each answer. A question goes with its first chunk, so every run forms the same batches."""
        answers: dict[bytes, Answer] = {}
        seen: set[bytes] = set()
        batches: list[Batch] = []
        batch_keys: list[list[bytes]] = []
        for chunk, chunk_keys in zip(wave, keys, strict=True):
            for who, some in enumerate(chunk_keys):
                new = {key: question for key, (_, question) in zip(some, chunk, strict=True) if key not in seen}
                seen.update(new)
                answers.update((key, Answer(cells, False)) for key, cells in store.get(list(new)).items())
                if missing := [key for key in new if key not in answers]:
                    batches.append((who, [new[key] for key in missing]))
                    batch_keys.append(missing)
        rows = sum(map(len, wave))
        if not batches:
            self._progress(rows)
            return answers
        for number, computed in self._executor.map(self.labellers, batches):
            fresh = dict(zip(batch_keys[number], computed, strict=True))
            store.put({key: answer.cells for key, answer in fresh.items() if not answer.retryable})
            answers.update(fresh)
            self.summary.computed += len(fresh)
            self._progress(rows / len(batches))
        return answers

    def _row(self, row: Row, answers: Sequence[Answer]) -> Row:
        self.summary.rows += 1
        self.summary.failed += any(answer.retryable for answer in answers)
        for labeller, answer in zip(self.labellers, answers, strict=True):
            self.summary.add(*labeller.outcome(answer.cells), answer.cells[-1])
        return row | dict(zip(self.added, [cell for answer in answers for cell in answer.cells], strict=True))


def check_output(out: Path, plan: Plan) -> None:
    """Refuse an output that has no format, or that would take the place of an input."""
    output_format(out)
    for source in plan.table.sources:
        if out.exists() and source.path.exists() and out.samefile(source.path):
            raise InputError(f"{out} is the input. Name another output: it will hold every column of this one.")
