"""Labelled examples, as training and evaluation take them."""

import hashlib
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from stancekit.errors import InputError
from stancekit.results import Label, Pair, Span

_RETWEET = re.compile(r"^rt @\w+:? ")


@dataclass(frozen=True, slots=True)
class StanceExample:
    """A text, a target and the right label. `group` names the part of a benchmark that the row belongs to.

    `context` is the post that the text replies to. `short` and `long` are a teacher's rationales for the label, and
    `knowledge` is its note on the target.
    """

    text: str
    target: str
    label: Label
    group: str | None = None
    context: str | None = None
    short: str | None = None
    long: str | None = None
    knowledge: str | None = None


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

    def sample(self, rows: int, seed: int = 0) -> "Labelled[Example]":
        """Draw so many examples, and keep their order."""
        if not 1 <= rows <= len(self.examples):
            raise InputError(f"The sample is {rows:,} rows of {len(self.examples):,}. Make it from 1 to that many.")
        chosen = sorted(random.Random(seed).sample(range(len(self.examples)), rows))
        return Labelled(f"{self.name}[{rows} drawn with seed {seed}]", [self.examples[at] for at in chosen], self.notes)


def text_key(text: str) -> str:
    """Return what two copies of a text share, whatever their case, spacing and retweet mark."""
    return _RETWEET.sub("", " ".join(text.casefold().split()))


def text_digest(text: str) -> str:
    """Return a short hash by which a text, or a copy of it, can be recognised without being kept."""
    return hashlib.blake2b(text_key(text).encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def target_key(target: str) -> str:
    """Return what two spellings of one target share."""
    return " ".join(target.casefold().split()).rstrip(".")
