"""The audit file: a sample and every answer to it, as JSON lines that are only ever added to."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, TypeAdapter

from stancekit.corpus.table import Table, skipped
from stancekit.errors import InputError
from stancekit.examples import Labelled, SpanExample
from stancekit.results import LABELS

FORMAT = 1
SUFFIX = ".audit"
SKIP = "skip"
Kind = Literal["stance", "spans"]
OUTCOMES: dict[Kind, tuple[str, ...]] = {"stance": LABELS, "spans": ("yes", "no")}

_MARK = b'{"stancekit_audit":'
_UNEVEN = "An audit draws extra rows from small groups and rare labels, and each counts once here."


class Item(BaseModel, frozen=True):
    """A sampled row. `chance` is its probability of being drawn in its round, given the rounds before.

    `context` is the post that it replies to, if the model saw one. `cells` has a checksum of each of its own
    columns, which tells it from other rows with the same text.
    """

    id: str
    kind: Kind
    subject: str
    text: str
    context: str = ""
    chance: float = Field(gt=0, le=1)
    cells: dict[str, int]


class Frame(BaseModel, frozen=True):
    """The rows of one target or task that a round drew from. `left_out` has the digests of those with no result."""

    kind: Kind
    subject: str
    rows: int
    fingerprint: str
    left_out: list[str]
    eligible: int


class Round(BaseModel, frozen=True):
    """One draw. Its items are in random order, so those that are labelled first are a random sample too."""

    seed: int
    options: dict[str, str | list[str]]
    weighting: str
    frames: list[Frame]
    items: list[Item]


class Answer(BaseModel, frozen=True):
    """A coder's label for an item, `skip`, or None to take an earlier answer back."""

    item: str
    coder: str
    label: str | None
    at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


_ENTRY: TypeAdapter[Round | Answer] = TypeAdapter(Round | Answer)


class AuditFile:
    """An audit on disk. Several coders' processes may add to it at once.

    `answers` has each coder's label for each item, in the order given.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.rounds: list[Round] = []
        self.items: dict[str, Item] = {}
        self.answers: dict[str, dict[str, str]] = {}
        self._read = self._lines = 0
        self._last = b""
        if not is_audit(self.path):
            raise InputError(f"{self.path} is not an audit. Name the {SUFFIX} file that `stancekit audit` wrote.")
        self.refresh()
        if not self.rounds:
            raise InputError(f"The audit {self.path} has lost its sample. Restore it from a copy, or draw a new one.")

    @classmethod
    def create(cls, path: Path, first: Round) -> "AuditFile":
        """Start an audit. It never takes the place of another file."""
        with path.open("xb") as file:
            file.write(_MARK + b" %d}\n" % FORMAT + _lines([first]))
            file.flush()
            os.fsync(file.fileno())
        return cls(path)

    def refresh(self) -> None:
        """Read what has been added. A last line that a crash cut short was never confirmed, and is passed over."""
        with self.path.open("rb") as file:
            file.seek(self._read - len(self._last))
            if file.read(len(self._last)) != self._last:
                raise InputError(f"The audit {self.path} was replaced while it was open. Run the command again.")
            for line in file:
                try:
                    self._take(line)
                except InputError:
                    raise
                except (ValueError, KeyError, TypeError, RecursionError):
                    if not line.endswith(b"\n"):
                        break
                    raise InputError(
                        f"Line {self._lines + 1:,} of the audit {self.path} is damaged. Restore the file from a copy, "
                        "or remove that line."
                    ) from None
                self._read, self._lines = self._read + len(line), self._lines + line.endswith(b"\n")
                self._last = (self._last + line)[-200:]

    def append(self, entries: Sequence[Round | Answer]) -> None:
        """Add entries, and return once they are on the disk."""
        with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=30):
            self.refresh()
            for entry in entries:
                self._check(entry)
            with self.path.open("r+b") as file:
                file.truncate(self._read)
                file.seek(self._read - 1)
                file.write((b"" if file.read(1) == b"\n" else b"\n") + _lines(entries))
                file.flush()
                os.fsync(file.fileno())
            self.refresh()

    def votes(self, item: str) -> Counter[str]:
        """Count the labels that an item's coders gave it, without their skips."""
        return Counter(given[item] for given in self.answers.values() if given.get(item, SKIP) != SKIP)

    def verdict(self, item: str) -> list[str] | None:
        """Return the label with most votes, or those that tie. It is empty if skipped, and None if never reached."""
        if not any(item in given for given in self.answers.values()):
            return None
        votes = self.votes(item)
        return sorted(label for label, count in votes.items() if count == max(votes.values()))

    def _check(self, entry: Round | Answer) -> None:
        if isinstance(entry, Round):
            if any(item.id in self.items for item in entry.items):
                raise InputError(f"Someone else has just added rows to {self.path}. Add yours again if still needed.")
        elif entry.item not in self.items:
            raise InputError(f"{self.path} has no row {entry.item[:40]!r}. Use the ids as the audit gave them.")
        elif entry.label not in (choices := (*OUTCOMES[self.items[entry.item].kind], SKIP)) and entry.label is not None:
            raise InputError(f"The label is {entry.label[:40]!r}. Give one of {', '.join(choices)}.")

    def _take(self, line: bytes) -> None:
        if not self._read:
            if (found := json.loads(line)["stancekit_audit"]) > FORMAT:
                raise InputError(f"{self.path} has format {found}; this version reads {FORMAT}. Upgrade stancekit.")
        elif line.strip():
            entry = _ENTRY.validate_python(json.loads(line))
            self._check(entry)
            if isinstance(entry, Round):
                self.rounds.append(entry)
                self.items.update((item.id, item) for item in entry.items)
            else:
                given = self.answers.setdefault(entry.coder, {})
                given.pop(entry.item, None)
                if entry.label is not None:
                    given[entry.item] = entry.label


def is_audit(path: Path) -> bool:
    """Say whether a file is an audit, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(64).removeprefix(b"\xef\xbb\xbf").startswith(_MARK)


def stance_table(path: Path) -> Table | None:
    """Return an audit's stance labels as a labelled table, or None for any other file."""
    if not is_audit(path):
        return None
    settled, notes = _settled(path, "stance", None)
    rows = [{"text": item.text, "target": item.subject, "label": label} for item, label in settled]
    return Table(str(path), ["text", "target", "label"], rows.__iter__, len(rows), notes=notes)


def span_examples(path: Path, task: str) -> Labelled[SpanExample]:
    """Return an audit's answers on a task. They say whether a text has spans, and not where."""
    settled, notes = _settled(path, "spans", task)
    return Labelled(path.name, [SpanExample(item.text, None if said == "yes" else ()) for item, said in settled], notes)


def _settled(path: Path, kind: Kind, subject: str | None) -> tuple[list[tuple[Item, str]], list[str]]:
    audit = AuditFile(path)
    items = [item for item in audit.items.values() if item.kind == kind and subject in (None, item.subject)]
    settled = [(item, verdict[0]) for item in items if len(verdict := audit.verdict(item.id) or []) == 1]
    if not settled:
        raise InputError(f"The audit {path} has no labels for {subject or kind}. Label some with `stancekit audit`.")
    left = skipped(len(items) - len(settled), "row{s} that the coders skipped, tied on or did not reach")
    return settled, [f"Read {path.name} as an audit, with each row's majority label. {_UNEVEN}", *left]


def _lines(entries: Iterable[Round | Answer]) -> bytes:
    return "".join(json.dumps(entry.model_dump()) + "\n" for entry in entries).encode()
