"""Choosing the labelled examples that a prompt shows. None is ever the text being labelled, or a near copy of it."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, zip_longest

import numpy as np
import regex

from stancekit.errors import InputError
from stancekit.examples import Example, SpanExample, StanceExample, target_key, text_key
from stancekit.models.words import LINK
from stancekit.results import LABELS

MOST_SHOTS = 100
_SAME_MEANING = 0.97  # cosine; above this are texts that differ in a word or two
_COPIED_SHARE = 0.6
_HANDLE = regex.compile(r"@\w+|\burl\b")


def check_shots(examples: Sequence[Example], shots: int) -> None:
    """Refuse a number of examples that cannot be shown."""
    if not 0 <= shots <= min(MOST_SHOTS, len(examples)):
        raise InputError(
            f"--shots is {shots}, and there are {len(examples):,} usable examples. "
            f"Give --examples FILE, and a number from 0 to {MOST_SHOTS} that it has rows for."
        )


def near_copy(one: str, other: str) -> bool:
    """Say whether most of the shorter text is in the longer, whatever the case, punctuation, links and handles."""
    first, second = _shingles(one), _shingles(other)
    return len(first & second) >= _COPIED_SHARE * min(len(first), len(second))


class BalancedShots:
    """A seeded draw that takes the labels in turn, from the examples on the same target first.

    Rows on one target thus share their examples, and with them the start of their prompts.
    """

    def __init__(self, examples: Sequence[StanceExample], shots: int) -> None:
        check_shots(examples, shots)
        self._shots, shuffled = shots, random.Random(0).sample(list(examples), len(examples))
        by_target = defaultdict(list)
        for example in shuffled:
            by_target[target_key(example.target)].append(example)
        self._own = {target: _in_turn(some) for target, some in by_target.items()}
        self._all = _in_turn(shuffled)

    def choose(self, text: str, target: str) -> list[StanceExample]:
        """Return the examples for one row."""
        key = target_key(target)
        others = (example for example in self._all if target_key(example.target) != key)
        return _first(self._shots, text, self._own.get(key, ()), others)


class NearestShots:
    """The examples whose sentence embeddings are nearest to the text's."""

    def __init__(self, examples: Sequence[SpanExample], shots: int) -> None:
        check_shots(examples, shots)
        self._examples, self._shots = list({example.text: example for example in examples}.values()), shots
        if shots:
            from stancekit.models.embedding import Embedder

            self._embedder = Embedder()
            self._vectors = self._embedder.embed([example.text for example in self._examples])

    def choose(self, texts: Sequence[str]) -> list[list[SpanExample]]:
        """Return each text's examples, with the nearest last."""
        if not self._shots:
            return [[] for _ in texts]
        chosen = []
        for text, vector in zip(texts, self._embedder.embed(texts), strict=True):
            nearness = self._vectors @ vector
            ranked = (self._examples[at] for at in np.argsort(-nearness, kind="stable") if nearness[at] < _SAME_MEANING)
            chosen.append(_first(self._shots, text, ranked)[::-1])
        return chosen


def _first(count: int, text: str, *candidates: Iterable[Example]) -> list[Example]:
    return list(islice((one for some in candidates for one in some if not near_copy(one.text, text)), count))


def _in_turn(examples: Sequence[StanceExample]) -> list[StanceExample]:
    by_label = [[example for example in examples if example.label == label] for label in LABELS]
    return [example for turn in zip_longest(*by_label) for example in turn if example]


@lru_cache(maxsize=128)
def _shingles(text: str) -> frozenset[str]:
    """Return every run of eight letters or digits."""
    letters = regex.sub(r"[\W_]", "", _HANDLE.sub("", LINK.sub("", text_key(text)))) or text_key(text)
    return frozenset(letters[start : start + 8] for start in range(max(1, len(letters) - 7)))
