"""Remarks of a few words, put together from `written/remarks.toml`."""

import random
import tomllib
from pathlib import Path

from stancekit.corpus import StanceExample

_PARTS = tomllib.loads((Path(__file__).parent / "written/remarks.toml").read_text(encoding="utf-8"))
_SUBJECTS = [*_PARTS["people"], *_PARTS["things"], *_PARTS["plurals"]]
_KINDS = {"favor": 28, "against": 34, "none": 16, "elsewhere": 12, "both": 10}


def remarks(count: int, generator: random.Random) -> list[StanceExample]:
    """Return so many. Some aim their feeling at another subject, so that a word such as "hate" decides nothing."""
    rows = []
    for kind in generator.choices(list(_KINDS), list(_KINDS.values()), k=count):
        subject, other = generator.sample(_SUBJECTS, 2)
        side, opposite = generator.sample(("favor", "against"), 2)
        if kind == "elsewhere":
            text, label = _remark(other, side, generator), "none"
        elif kind == "both":
            halves = [_remark(subject, side, generator), _remark(other, opposite, generator)]
            text, label = generator.choice((", ", ". ", " but ")).join(generator.sample(halves, 2)), side
        else:
            text, label = _remark(subject, kind, generator), kind
        text = generator.choice((text, text, text.lower(), text[0].upper() + text[1:]))
        text += generator.choice(("", "", "", "", ".", "!")) if text[-1].isalnum() else ""
        rows.append(StanceExample(text, generator.choice((subject, subject.removeprefix("the "))), label))
    return rows


def _remark(subject: str, label: str, generator: random.Random) -> str:
    forms = _PARTS[label] + ([] if subject in _PARTS["people"] else _PARTS.get(f"{label}_unless_person", []))
    verbs = {"is": "are", "s": ""} if subject in _PARTS["plurals"] else {"is": "is", "s": "s"}
    return generator.choice(forms).format(x=subject, **verbs)
