"""Labelled examples, as training and evaluation take them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from stancekit.results import Label, Pair, Span

_RETWEET = re.compile(r"^rt @\w+:? ")


@dataclass(frozen=True, slots=True)
class StanceExample:
    """A text, a target and the right label. `group` names the part of a benchmark that the row belongs to."""

    text: str
    target: str
    label: Label
    group: str | None = None


@dataclass(frozen=True, slots=True)
class SpanExample:
    """A text and all its spans. `spans` is None when it is known to have some, but not where; `pairs`, when unknown."""

    text: str
    spans: tuple[Span, ...] | None
    pairs: tuple[Pair, ...] | None = None


Example = TypeVar("Example", StanceExample, SpanExample)


@dataclass(frozen=True)
class Labelled(Generic[Example]):
    """A file's examples. `name` identifies the data in a score's signature, and `notes` say how it was read."""

    name: str
    examples: Sequence[Example]
    notes: Sequence[str] = ()


def text_key(text: str) -> str:
    """Return what two copies of a text share, whatever their case, spacing and retweet mark."""
    return _RETWEET.sub("", " ".join(text.casefold().split()))


def text_digest(text: str) -> str:
    """Return a short hash that copies of a text share."""
    return hashlib.blake2b(text_key(text).encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()
