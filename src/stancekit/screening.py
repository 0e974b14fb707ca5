"""Which texts and targets get an error before any model sees them, because no label of them would mean anything."""

from functools import cache
from typing import Any

import regex

from stancekit.models.words import LINK, read

LONGEST_TEXT = 1_000_000
LONGEST_TARGET = 500

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")
_NOT_PROSE = regex.compile(r"[@#]\w+|\bhttp\b|:\w+:")
_TOMBSTONES = {"[deleted]", "[removed]", "[ removed by reddit ]", "[deleted by user]"}
_ENGLISH = frozenset("the and that this with you your are have they not it for from what would about should".split())  # noqa: SIM905
# Nigerian Pidgin is what the identifier calls much informal English, and zxx is "no language".
_READABLE = ("en", "pcm", "zxx")
_SURE = 0.7
_LANGUAGE_SAMPLE = 3000


def as_text(value: object) -> str | None:
    """Return a cell as text, or None for a missing value (None, NaN, pandas' NA) or a list or object."""
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, bytes) or hasattr(value, "__len__"):
        return None
    missing = type(value).__name__ == "NAType" or value != value
    return None if missing else str(value)


def text_problem(text: str | None, *, english_only: bool) -> str | None:
    """Say why a text cannot be labelled, if it cannot."""
    if text is None:
        return "The text is missing, or is not text."
    if len(text) > LONGEST_TEXT:
        return f"The text has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}. Split it into parts."
    if not _VISIBLE.search(text):
        return "The text is empty."
    if text.strip().lower() in _TOMBSTONES:
        return "The text was deleted or removed."
    if not _VISIBLE.search(LINK.sub("", text)):
        return "The text is only a link."
    if english_only and (language := foreign_language(text)):
        return (
            f"The text seems to be in another language ({language}). Use --model or --llm with a model that reads it."
        )
    return None


def target_problem(target: str | None) -> str | None:
    """Say why a target cannot be judged, if it cannot."""
    if target is None or not _VISIBLE.search(target):
        return "The target is empty."
    if len(target) > LONGEST_TARGET:
        return f"The target has {len(target):,} characters, and the limit is {LONGEST_TARGET}. Shorten it."
    return None


def foreign_language(text: str) -> str | None:
    """Return the code of the language that a text is clearly in, unless that is English."""
    sample = text[:_LANGUAGE_SAMPLE]
    words = sample.lower().split()
    common = [word for word in words if word in _ENGLISH]
    # Most English is plain from its small words, which spares loading the identifier.
    if len(set(common)) >= 2 and len(common) >= len(words) / 8:
        return None
    (language, _), *_ = ranking = _identifier().rank(_NOT_PROSE.sub(" ", read(sample).clean))
    english = sum(share for name, share in ranking if name in _READABLE)
    # Related languages share the probability, so the three likeliest count together.
    foreign = sum(share for name, share in ranking[:3] if name not in _READABLE)
    return str(language) if foreign >= _SURE and english < 0.02 else None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
