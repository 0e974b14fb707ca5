"""An audit's sample as a spreadsheet: out to the coders, and back with their labels."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from stancekit.analysis.questions import choices_for
from stancekit.corpus.audits import SKIP, Answer, AuditFile, Item
from stancekit.corpus.formats.values import as_cell
from stancekit.corpus.reading import read_table
from stancekit.corpus.stance_labels import SPELLINGS
from stancekit.corpus.table import ReadOptions, Table, listing, plain
from stancekit.corpus.writing import output_format, plan_writer, publish
from stancekit.errors import InputError
from stancekit.store import Workspace

_COLUMNS = ["id", "question", "in_reply_to", "text", "label", "choices"]
_YES_AND_NO = dict.fromkeys(("yes", "y", "true", "1"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
_SKIPS = ("skip", "skipped", "?")


def check_sheet(out: Path) -> None:
    """Refuse a name that has no format, or that is taken."""
    output_format(out)
    if out.exists():
        raise InputError(f"{out} exists, and may hold a coder's labels. Name a new file.")


def export_sheet(audit: AuditFile, out: Path, *, unlabelled: bool) -> int:
    """Write the rows without the model's answers, their groups or any coder's labels."""
    check_sheet(out)
    rows = []
    for item in audit.items.values():
        if not unlabelled or audit.verdict(item.id) is None:
            asked = choices_for(item.kind, item.subject)
            cells = item.id, asked.question, item.context, item.text, None, ", ".join([*asked.meanings, SKIP])
            rows.append(dict(zip(_COLUMNS, cells, strict=True)))
    columns = [name for name in _COLUMNS if name != "in_reply_to" or any(row[name] for row in rows)]
    rows = [{name: row[name] for name in columns} for row in rows]
    write = plan_writer(out, Table("the sample", columns, rows.__iter__, len(rows)), {}, len(rows))
    with Workspace(out) as work:
        write(work.path / "sheet", [rows])
        publish(work.path / "sheet", out)
    return len(rows)


def import_sheets(audit: AuditFile, paths: Sequence[Path], coder: str | None) -> list[str]:
    """Add the sheets' labels. A coder goes by `coder`, or a column `coder`, or `label_NAME`, or the file's name."""
    if coder is not None and len(paths) > 1:
        raise InputError(f"There are {len(paths)} sheets and one --coder. Import each coder's sheet by itself.")
    audit.refresh()
    answers: dict[tuple[str, str], str] = {}
    notes = []
    for path in paths:
        given: dict[str, dict[str, str]] = {}
        for name, item, label in _labels(audit, path, coder):
            # Without a name of the user's choosing, two coders' copies of one file would pass for a change of mind.
            before = answers.get((name, item), label if coder else audit.answers.get(name, {}).get(item, SKIP))
            if before not in (label, SKIP):
                raise InputError(
                    f"{path} labels {item} as {label}, and the coder {name!r} has already said {before}. Import it "
                    "by itself with --coder: a new name for another coder, or that name to replace the labels."
                )
            answers[name, item] = given.setdefault(name, {})[item] = label
        if not given:
            raise InputError(f"{path} has no labels. Fill in its column `label`, and save it.")
        for name, labels in given.items():
            gaps = [item for item in _gaps(audit, labels) if item not in audit.answers.get(name, {})]
            answers = dict.fromkeys(((name, item) for item in gaps), SKIP) | answers
            blank = f" {len(gaps):,} left blank between them count as skipped, unless another coder labels them."
            notes.append(f"Read {len(labels):,} labels by {name!r} from {path}.{blank if gaps else ''}")
    new = {
        (name, item): label for (name, item), label in answers.items() if audit.answers.get(name, {}).get(item) != label
    }
    audit.append([Answer(item=item, coder=name, label=label) for (name, item), label in new.items()])
    return notes


def _labels(audit: AuditFile, path: Path, coder: str | None) -> Iterator[tuple[str, str, str]]:
    table = read_table(path, ReadOptions(columns=["id", "label"]))
    names = {plain(column): column for column in table.columns}
    columns = {
        column: column.strip()[len("label") :].strip(" _-:()")
        for key, column in names.items()
        if key.startswith("label")
    }
    if "id" not in names or not columns:
        raise InputError(
            f"{path} lacks a column id or label among {listing(table.columns)}. Use the sheet that --export wrote."
        )
    for number, row in enumerate(table.rows(), 1):
        cells = {key: as_cell(row.get(column)).strip() for key, column in names.items()}
        for column, named in columns.items():
            if value := cells[plain(column)]:
                where, item = f"Row {number:,} of {path}", audit.items.get(cells["id"].lower())
                if item is None:
                    raise InputError(
                        f"{where} has the id {cells['id'][:40]!r}, which is not in {audit.path}. "
                        "Import the sheet into the audit that it came from."
                    )
                # A spreadsheet turns a text that starts with = or - into an error, and may lose emoji and accents.
                if not cells.get("text", "#").startswith("#") and _letters(cells["text"]) != _letters(item.text):
                    raise InputError(
                        f"{where} has another text than {item.id} had, as when one column is sorted without the rest. "
                        "Undo that, or delete the column `text` if the labels do belong to their ids."
                    )
                yield named or cells.get("coder") or coder or path.stem, item.id, _meaning(value, item, where)


def _meaning(value: str, item: Item, where: str) -> str:
    key = value if value[-1].isdigit() else plain(value).rstrip(".")
    label = SKIP if key in _SKIPS else (SPELLINGS if item.kind == "stance" else _YES_AND_NO).get(key)
    if label is None:
        choices = ", ".join(choices_for(item.kind, item.subject).meanings)
        raise InputError(f"{where} has the label {value[:40]!r}. Write {choices} or {SKIP}.")
    return label


def _letters(text: str) -> str:
    return re.sub("_x[0-9a-f]{4}_|[^a-z]", "", unicodedata.normalize("NFC", text).lower())[:40]


def _gaps(audit: AuditFile, labels: dict[str, str]) -> Iterator[str]:
    """Yield the rows that a coder passed over. They are likely the hard ones, so they must not pass for unreached."""
    for one in audit.rounds:
        done = [at for at, item in enumerate(one.items) if item.id in labels]
        yield from (item.id for item in (one.items[done[0] : done[-1]] if done else ()) if item.id not in labels)
