"""Having an LLM write what LOGIC learns from: knowledge of each target, and rationales for each label."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from stancekit.corpus.columns import TEACH_COLUMNS
from stancekit.corpus.jobs import Answer, Labeller, Plan, Question
from stancekit.corpus.run import Run, Summary
from stancekit.corpus.stance_labels import StanceFile, open_stance_file
from stancekit.corpus.table import Row
from stancekit.detectors import StanceDetector
from stancekit.errors import InputError
from stancekit.llm import LLM, Asker, Prompts, forms
from stancekit.llm.chat import Request, Schema, conversation
from stancekit.llm.knowledge import write_knowledge
from stancekit.llm.wording import TeachPrompts, digest, fill
from stancekit.models.runtime import Device
from stancekit.results import LABELS, Failure
from stancekit.screening import target_problem, text_problem

PARTS = ("knowledge", "short", "long")
_SHORT, _WHY, _WHY_NOT = 280, 400, 200  # characters; the first is about three lines
_VERDICT = forms.record(stance=forms.choice(LABELS))


@dataclass
class _Notes:
    """One row's cells as they are written. `claims` has the part of each rationale that states a stance."""

    text: str
    target: str
    label: str | None
    cells: dict[str, Any] = field(default_factory=dict)
    claims: dict[str, str] = field(default_factory=dict)
    turns: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class Teacher(Labeller):
    """Writes the `parts` for each row. With `label_missing`, its detector first labels the rows that have none."""

    detector: StanceDetector
    asker: Asker
    prompts: TeachPrompts
    parts: Collection[str] = PARTS
    label_missing: bool = False

    @cached_property
    def columns(self) -> dict[str, str]:
        """The columns that it adds."""
        return TEACH_COLUMNS

    @property
    def description(self) -> dict[str, Any]:
        """All that its answers depend on."""
        how = {"prompts": digest(self.prompts), "parts": sorted(self.parts)}
        labeller = self.detector.description if self.label_missing else None
        return {"method": "teach", **self.asker.chat.description, **how, "labeller": labeller}

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        """Write a chunk's notes. A rationale stays only if the teacher, reading it alone, finds the label in it."""
        rows = [_Notes(one.text or "", one.target or "", one.label) for one in questions]
        for row, question in zip(rows, questions, strict=True):
            row.cells["labelled_by"] = row.label and "file"
            if problem := text_problem(question.text, english_only=False) or target_problem(question.target):
                row.failures.append(Failure(problem))
        self._label([row for row in rows if not row.failures and not row.label])
        going = sorted((row for row in rows if not row.failures), key=lambda row: len(row.text))
        if "knowledge" in self.parts:
            notes = write_knowledge(self.asker, self.prompts, [row.target for row in going])
            for row, note in zip(going, notes, strict=True):
                row.failures += [note] if isinstance(note, Failure) else []
                row.cells["knowledge"] = None if isinstance(note, Failure) else note
        for start in range(0, len(going) if {"short", "long"} & set(self.parts) else 0, self.asker.chat.batch):
            self._explain(going[start : start + self.asker.chat.batch])
        self._check(going)
        return [_cells(row) for row in rows]

    def outcome(self, cells: Sequence[Any]) -> tuple[str, str]:
        """Count a row under its label, by which rationales it has."""
        row = dict(zip(self.columns, cells, strict=True))
        kept = [length for length in PARTS[1:] if row[f"teach_{length}"]]
        return row["teach_label"] or "no label", "both" if len(kept) == 2 else kept[0] if kept else "neither"

    def _label(self, rows: Sequence[_Notes]) -> None:
        if not self.label_missing:
            for row in rows:
                row.failures.append(Failure("The row has no label. Give --label-missing to take the teacher's."))
            return
        results = self.detector.method.predict([row.text for row in rows], [row.target for row in rows])
        for row, result in zip(rows, results, strict=True):
            row.label, row.cells["labelled_by"] = result.label, result.label and "model"
            row.failures += [Failure(result.error, result.retryable)] if result.error else []

    def _explain(self, rows: Sequence[_Notes]) -> None:
        """The long rationale follows the short one in the same conversation, so the post is read once."""
        for row, (short,) in self._turn(rows, self.prompts.short, lambda _: {"explanation": _SHORT}):
            if "short" in self.parts:
                row.cells["short"] = row.claims["short"] = short
        if "long" in self.parts:
            going = [row for row in rows if len(row.turns) == 2]
            for row, (why, *rest) in self._turn(going, self.prompts.long, _long_fields):
                against = [f"Not {other}: {reason}" for other, reason in zip(_others(row), rest, strict=True)]
                row.cells["long"], row.claims["long"] = " ".join([why, *against]), why

    def _turn(
        self, rows: Sequence[_Notes], template: str, fields_of: Callable[[_Notes], Mapping[str, int]]
    ) -> Iterator[tuple[_Notes, list[str]]]:
        requests = []
        for row in rows:
            schema = forms.record(**{name: forms.text(longest) for name, longest in fields_of(row).items()})
            slots = dict(zip(("other1", "other2"), _others(row), strict=True))
            slots |= {"label": str(row.label), "stance": getattr(self.prompts, str(row.label))}
            row.turns.append(self._filled(template, schema, row, text=forms.as_data(row.text), **slots))
            requests.append(
                Request(conversation(self.prompts.system, *row.turns), sum(fields_of(row).values()), schema)
            )
        for row, answer in zip(rows, self.asker.ask(requests), strict=True):
            if isinstance(answer, Failure):
                row.failures.append(answer)
            else:
                written = {name: forms.whole_sentences(answer.fields[name], n) for name, n in fields_of(row).items()}
                row.turns.append(forms.as_data(written))
                yield row, [" ".join(part.split()) for part in written.values()]

    def _check(self, rows: Sequence[_Notes]) -> None:
        for row, length in [(one, length) for one in rows for length in one.claims]:
            if not row.claims[length] or forms.UNFINISHED in row.cells[length]:
                row.failures.append(Failure(f"The {length} rationale broke off, and was dropped."))
                del row.cells[length], row.claims[length]
        claims = [(row, length, claim) for row in rows for length, claim in row.claims.items()]
        questions = [
            self._filled(self.prompts.check, _VERDICT, row, rationale=forms.as_data(claim)) for row, _, claim in claims
        ]
        answers = self.asker.ask([Request(conversation(self.prompts.system, one), 32, _VERDICT) for one in questions])
        for (row, length, _), answer in zip(claims, answers, strict=True):
            if isinstance(answer, Failure) or answer.fields["stance"] != row.label:
                dropped = Failure(f"The {length} rationale contradicted the label, and was dropped.")
                row.cells[length] = None
                row.failures.append(answer if isinstance(answer, Failure) else dropped)

    def _filled(self, template: str, schema: Schema, row: _Notes, **slots: str) -> str:
        return fill(template, target=forms.as_data(row.target), form=forms.outline(schema), **slots)


@dataclass(frozen=True, kw_only=True)
class _TeachPlan(Plan):
    file: StanceFile

    def questions(self) -> Iterator[tuple[Row, Question]]:
        for row in self.table.rows():
            yield row, Question(self.file.text_of(row), self.file.target_of(row), label=self.file.label_of(row))


def plan_teaching(file: StanceFile, label_missing: bool) -> Plan:
    """Say what to ask about a file, or refuse one that has nothing to explain."""
    if not label_missing and not any(map(file.label_of, file.table.rows())):
        raise InputError(f"{file.table.name} has no labelled rows. Give --label-missing to take the teacher's labels.")
    plan = _TeachPlan(
        file.table, file.text, file.target if not isinstance(file.target, str) else [file.target], file=file
    )
    if taken := set(TEACH_COLUMNS).intersection(file.table.columns):
        raise InputError(f"{file.table.name} already has a column {min(taken)}. Name the file that it was made from.")
    return plan


def make_teacher(
    asker: Asker, prompts: str | Path | Prompts | None, parts: Collection[str], label_missing: bool, method: str | None
) -> Teacher:
    """Check the parts, and put the teacher together."""
    if not parts or not set(parts) <= set(PARTS):
        raise InputError(f"The parts to write are {list(parts)}. Name some of {', '.join(PARTS)}.")
    detector = StanceDetector.load(llm=asker, method=method, prompts=prompts)
    return Teacher(detector, asker, Prompts.load(prompts).teach, parts, label_missing)


def teach(
    path: str | Path,
    out: str | Path,
    llm: str | LLM | Asker,
    *,
    parts: Collection[str] = PARTS,
    label_missing: bool = False,
    method: str | None = None,
    prompts: str | Path | Prompts | None = None,
    device: Device = "auto",
    **reading: Any,
) -> Summary:
    """Write `out`: the file's rows with the teacher's notes. Called again, it carries on.

    `method` is how missing labels are found, and `reading` takes the options of `read_stance_labels`.
    """
    plan = plan_teaching(open_stance_file(path, unlabelled=label_missing, **reading), label_missing)
    asker = llm if isinstance(llm, Asker) else Asker.load(llm, device)
    return Run(plan, [make_teacher(asker, prompts, parts, label_missing, method)]).save(Path(out))


def _others(row: _Notes) -> list[str]:
    return [label for label in LABELS if label != row.label]


def _long_fields(row: _Notes) -> dict[str, int]:
    return {"explanation": _WHY, **{f"why_not_{other}": _WHY_NOT for other in _others(row)}}


def _cells(row: _Notes) -> Answer:
    error = " ".join(dict.fromkeys(failure.error for failure in row.failures))
    cells = row.cells | {"target": row.target, "label": row.label, "error": error}
    values = [cells.get(name.removeprefix("teach_")) or None for name in TEACH_COLUMNS]
    return Answer(values, any(failure.retryable for failure in row.failures))
