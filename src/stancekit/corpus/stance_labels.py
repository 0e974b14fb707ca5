"""Reading a file of stance labels: the user's own, or VAST's or SemEval-2016's as their authors publish them."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from stancekit.corpus.audits import stance_table
from stancekit.corpus.examples import Labelled, StanceExample
from stancekit.corpus.reading import read_table
from stancekit.corpus.table import ReadOptions, Table, listing, plain, skipped
from stancekit.errors import InputError
from stancekit.results import LABELS, Label
from stancekit.screening import as_text

SPELLINGS: dict[str, Label] = {
    **dict.fromkeys(("favor", "favour", "infavor", "infavour", "for", "pro", "support", "supports", "agree"), "favor"),
    **dict.fromkeys(("against", "con", "contra", "anti", "oppose", "opposes", "opposed", "disagree"), "against"),
    **dict.fromkeys(("none", "neutral", "neither", "nostance", "unrelated"), "none"),
}
_LABEL_NAMES = ("label", "stance", "stance1", "gold", "goldlabel", "class")
_TARGET_NAMES = ("target", "target1", "topic", "stancetarget")
_VAST_COLUMNS = {"post", "topic_str", "label", "seen?"}
_VAST_LABELS = {"0": "against", "1": "favor", "2": "none"}
_VAST_GROUPS = {"0": "zero-shot", "1": "few-shot"}


def read_stance_labels(
    path: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    target_column: str | None = None,
    target: str | None = None,
    labels: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
) -> Labelled[StanceExample]:
    """Read examples. `target` stands in for a target column, and `labels` maps the file's values to ours."""
    named = [name for name in (text_column, label_column, target_column) if name]
    table = stance_table(Path(path)) or read_table(path, ReadOptions(format, encoding, sheet, named))
    name, notes = Path(path).name, list(table.notes)
    if _VAST_COLUMNS.issubset(table.columns):
        if plain(target_column or "") == "newtopic":
            raise InputError("VAST's new_topic gives the neutral label away. Leave out --target-column.")
        text_column, target_column, labels = text_column or "post", target_column or "topic_str", labels or _VAST_LABELS
        notes.append(f"Recognised VAST: the text is {text_column} and the target is {target_column}.")
    text_of = table.text_column(text_column).of
    label_of = (table.column(label_column) if label_column else table.named(_LABEL_NAMES, "label", "--label-column")).of
    if target is None:
        option = "--target, or --target-column"
        target_of = (table.column(target_column) if target_column else table.named(_TARGET_NAMES, "target", option)).of
    rows = [(row, value) for row in table.rows() if (value := label_value(label_of(row)))]
    if not rows:
        raise InputError(f"{table.name} has no labelled rows. Fill in its label column.")
    counts = Counter(value for _, value in rows)
    meaning = interpret(counts, labels or {}, table)
    notes.append(
        "Read the labels as " + ", ".join(f"{v} = {meaning[v]} ({n:,})" for v, n in counts.most_common()) + "."
    )
    examples = [
        StanceExample(
            without_collection_mark(as_text(text_of(row)) or ""),
            target or (as_text(target_of(row)) or "").strip(),
            meaning[value],
            _VAST_GROUPS.get(label_value(row.get("seen?"))),
        )
        for row, value in rows
    ]
    return Labelled(name, examples, notes + skipped(table.count - len(rows), "row{s} without a label"))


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
