"""Reading a text for each target: LOGIC's knowledge, or a codebook's definitions."""

import json
import pickle
import pickletools
from pathlib import Path
from typing import Any

from stancekit.corpus.reading import read_table
from stancekit.corpus.source import Source
from stancekit.corpus.table import ReadOptions
from stancekit.errors import InputError
from stancekit.examples import target_key
from stancekit.screening import as_text

_TARGET_NAMES = ("target", "topic", "topicstr", "term")
_NOTE_NAMES = (
    "knowledge",
    "definition",
    "description",
    "explanation",
    "meaning",
    "wiki",
    "wikipedia",
    "summary",
    "text",
)
# All that a pickled dictionary of strings is made of. None of these can import or call anything.
_INERT = frozenset(
    "PROTO FRAME STOP MARK EMPTY_DICT DICT SETITEM SETITEMS NONE UNICODE SHORT_BINUNICODE BINUNICODE BINUNICODE8 "  # noqa: SIM905
    "MEMOIZE PUT BINPUT LONG_BINPUT GET BINGET LONG_BINGET".split()
)


def read_target_notes(path: str | Path) -> dict[str, str]:
    """Read a table of targets and texts, a JSON object, or a pickled dictionary, which is never run as code."""
    source = Source(Path(path))
    if source.suffix in (".pkl", ".pickle"):
        entries = list(_unpickled(source).items())
    elif source.suffix == ".json" and (whole := _json_object(source)):
        entries = list(whole.items())
    else:
        table = read_table(path, ReadOptions())
        target = table.named(_TARGET_NAMES, "target", "the heading target to")
        others = [name for name in table.columns if name != str(target)]
        note = table.column(others[0]) if len(others) == 1 else table.named(_NOTE_NAMES, "text", "the heading text to")
        entries = [(target.of(row), note.of(row)) for row in table.rows()]
    notes: dict[str, str] = {}
    for name, text in ((as_text(name), as_text(text)) for name, text in entries):
        if name and name.strip() and text and text.strip():
            if notes.get(name.strip(), text.strip()) != text.strip():
                raise InputError(f"{source.name} has two texts for the target {name[:60]!r}. Keep one.")
            notes[name.strip()] = text.strip()
    if not notes:
        raise InputError(f"{source.name} has no target with a text. Give it the columns target and text.")
    return {target_key(name): text for name, text in notes.items()}


def _unpickled(source: Source) -> dict[Any, Any]:
    with source.binary() as binary:
        data = binary.read()
    try:
        inert = all(
            opcode.name in _INERT and not (opcode.name.endswith("PUT") and (argument or 0) > len(data))
            for opcode, argument, _ in pickletools.genops(data)
        )
        stored = pickle.loads(data) if inert else None
    except (ValueError, TypeError, AttributeError, EOFError, MemoryError, OverflowError, pickle.UnpicklingError):
        stored = None
    if not isinstance(stored, dict):
        raise InputError(
            f"{source.name} is not a pickle of a plain dictionary of strings, and any other could run code. "
            "Save it as CSV, with the columns target and text."
        )
    return stored


def _json_object(source: Source) -> dict[str, str] | None:
    """Return the file's one object if it maps targets to texts, and not columns to values."""
    try:
        whole = json.loads("".join(source.lines()))
    except (json.JSONDecodeError, RecursionError):
        return None
    flat = isinstance(whole, dict) and all(isinstance(value, str) for value in whole.values())
    return whole if flat and "target" not in whole else None
