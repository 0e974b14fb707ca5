"""Reading a file of stance labels: the user's own, or VAST's or SemEval-2016's as their authors publish them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stancekit.corpus.audits import stance_table
from stancekit.corpus.columns import TEACH_COLUMNS
from stancekit.corpus.reading import read_table
from stancekit.corpus.table import Column, ReadOptions, Row, Table, listing, plain, skipped
from stancekit.errors import InputError
from stancekit.examples import Labelled, StanceExample
from stancekit.results import LABELS, Label
from stancekit.screening import as_text

SPELLINGS: dict[str, Label] = {
    **dict.fromkeys(("favor", "favour", "infavor", "infavour", "for", "pro", "support", "supports", "agree"), "favor"),
    **dict.fromkeys(("against", "con", "contra", "anti", "oppose", "opposes", "opposed", "disagree"), "against"),
    **dict.fromkeys(("none", "neutral", "neither", "nostance", "unrelated"), "none"),
}
_LABEL_NAMES = ("label", "stance", "stance1", "gold", "goldlabel", "class")
_TARGET_NAMES = ("target", "target1", "topic", "stancetarget")
# The headings of the LOGIC authors' files, then those of `stancekit teach`.
_TAUGHT = {
    "short": ("chatgptshort", "teachshort"),
    "long": ("chatgptlong", "teachlong"),
    "knowledge": ("teachknowledge",),
}
_VAST_COLUMNS = {"post", "topic_str", "label", "seen?"}
_VAST_LABELS = {"0": "against", "1": "favor", "2": "none"}
_VAST_GROUPS = {"0": "zero-shot", "1": "few-shot"}


@dataclass(frozen=True)
class StanceFile:
    """A table, with where its texts, targets and labels are, and what each value of a label means."""

    table: Table
    text: Column
    target: Column | str
    label: Column | None
    meaning: Mapping[str, Label]
    context: Column | None
    notes: Sequence[str]

    def text_of(self, row: Row) -> str:
        """Return a row's text."""
        return without_collection_mark(as_text(self.text.of(row)) or "")

    def target_of(self, row: Row) -> str:
        """Return a row's target."""
        return self.target if isinstance(self.target, str) else (as_text(self.target.of(row)) or "").strip()

    def label_of(self, row: Row) -> Label | None:
        """Return a row's label, if it has one."""
        return self.meaning.get(label_value(self.label.of(row))) if self.label else None


def open_stance_file(
    path: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    target_column: str | None = None,
    context_column: str | None = None,
    target: str | None = None,
    default_target: str | None = None,
    labels: Mapping[str, str] | None = None,
    unlabelled: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
) -> StanceFile:
    """Find a file's columns. `labels` maps its values to ours, and if `unlabelled` it need have no column of them.

    `target` stands in for a target column, and `default_target` does where the file has none.
    """
    named = [name for name in (text_column, label_column, target_column, context_column) if name]
    table = stance_table(Path(path)) or read_table(path, ReadOptions(format, encoding, sheet, named))
    notes = list(table.notes)
    if set(TEACH_COLUMNS) <= set(table.columns):
        label_column, target_column = label_column or "teach_label", target_column or "teach_target"
        by_model = sum(row.get("teach_labelled_by") == "model" for row in table.rows())
        notes += [f"{by_model:,} rows are model-labelled, by the teacher."] * bool(by_model)
    if _VAST_COLUMNS.issubset(table.columns):
        if plain(target_column or "") == "newtopic":
            raise InputError("VAST's new_topic gives the neutral label away. Leave out --target-column.")
        text_column, target_column, labels = text_column or "post", target_column or "topic_str", labels or _VAST_LABELS
        notes.append(f"Recognised VAST: the text is {text_column} and the target is {target_column}.")
    headings = set(map(plain, table.columns))
    context = table.column(context_column) if context_column else None
    text = table.text_column(text_column, besides=context)
    label = table.column(label_column) if label_column else None
    if not label and (not unlabelled or headings.intersection(_LABEL_NAMES)):
        label = table.named(_LABEL_NAMES, "label", "--label-column")
    where = target or (table.column(target_column) if target_column else None)
    if where is None:
        absent = default_target if not headings.intersection(_TARGET_NAMES) else None
        where = absent or table.named(_TARGET_NAMES, "target", "--target, or --target-column")
    counts = Counter(filter(None, (label_value(label.of(row)) for row in table.rows()))) if label else Counter()
    meaning = interpret(counts, labels or {}, table)
    if counts:
        read_as = ", ".join(f"{value} = {meaning[value]} ({count:,})" for value, count in counts.most_common())
        notes.append(f"Read the labels as {read_as}.")
    return StanceFile(table, text, where, label, meaning, context, notes)


def read_stance_labels(path: str | Path, **options: Any) -> Labelled[StanceExample]:
    """Read the labelled rows, with any notes of a teacher. The options are those of `open_stance_file`."""
    file = open_stance_file(path, **options)
    headings = {plain(name): name for name in file.table.columns}
    taught = {part: headings[name] for part, names in _TAUGHT.items() for name in names if name in headings}
    examples = [
        StanceExample(
            file.text_of(row),
            file.target_of(row),
            label,
            _VAST_GROUPS.get(label_value(row.get("seen?"))),
            (file.context and as_text(file.context.of(row))) or None,
            **{part: (as_text(row.get(name)) or "").strip() or None for part, name in taught.items()},
        )
        for row in file.table.rows()
        if (label := file.label_of(row))
    ]
    if not examples:
        raise InputError(f"{file.table.name} has no labelled rows. Fill in its label column.")
    unused = skipped(file.table.count - len(examples), "row{s} without a label")
    return Labelled(Path(path).name, examples, [*file.notes, *unused])


def without_collection_mark(text: str) -> str:
    """Take off the hashtag that SemEval-2016's organisers put at the end of every tweet."""
    return text.rstrip().removesuffix("#SemST").rstrip() if "#SemST" in text else text


def label_value(cell: object) -> str:
    """Return a label as text, the same whether a spreadsheet saved 1 or 1.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", (as_text(cell) or "").strip())


def interpret(values: Mapping[str, int], labels: Mapping[str, str], table: Table) -> dict[str, Label]:
    """Give each of a file's label values its meaning, or refuse those that need the user to say."""

    def key(value: str) -> str:
        return value if value[-1:].isdigit() else plain(value).rstrip(".")  # -1 is not 1

    known = dict(SPELLINGS)
    for value, label in labels.items():
        if plain(label) not in SPELLINGS:
            raise InputError(f"--labels maps {value} to {label!r}. Map it to {', '.join(LABELS)}.")
        known[key(label_value(value))] = SPELLINGS[plain(label)]
    if unknown := sorted(value for value in values if key(value) not in known):
        example = ",".join(
            f"{value[:20]}={label}" for value, label in zip(unknown, ("against", "favor", "none"), strict=False)
        )
        raise InputError(
            f"{table.name} has labels whose meaning differs between data sets: {listing(unknown, 10)}. "
            f"Say what each means, in the form --labels {example}."
        )
    return {value: known[key(value)] for value in values}
