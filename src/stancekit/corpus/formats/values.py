"""Writing a value into a format that has no type for it."""

import base64
import datetime
import json
import math
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_json(value: object) -> str:
    """Return strict JSON, in which NaN and infinity are null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(_finite(value))


def as_cell(value: object) -> str:
    """Return the text of a cell: nothing for null, and JSON for lists, objects and truth values."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return as_json(value) if isinstance(value, list | dict | tuple | bool) else _spell(value)


def well_formed(text: str) -> str:
    """Replace each half of a broken emoji, which only JSON can hold, with U+FFFD. Offsets stay right."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _spell(value: object) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spell)
