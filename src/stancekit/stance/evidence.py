"""Choosing the evidence: the words whose deletion the network expects to cost its label most."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import regex

from stancekit.metrics.calibration import Floats
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Passage
from stancekit.results import LABELS, Label, Span

_MOST_SHARE = 0.25
_MOST_WORDS = 40
_WEAKEST = 0.25  # of the strongest word's effect
_WEAKEST_REASON = 0.05  # the same, for a word that stands beside or in place of the target's name
_LETTERS = regex.compile(r"\w+")


def select_evidence(
    passage: Passage, target: str, windows: Sequence[Outputs], support: Floats, label: Label
) -> tuple[Span, ...]:
    """Return the strongest words, joined where they touch. `support` is each window's probability of the label."""
    text, words = passage.reading.text, passage.reading.words
    if not len(words):
        return ()
    side = LABELS.index(label)
    scaled = [
        np.logaddexp(0, window.tokens[:, side, None]) * share for window, share in zip(windows, support, strict=True)
    ]
    effects = np.add.reduceat(passage.stitch(scaled)[:, 0], passage.first_tokens)
    # A comma is nothing to show a reader. It keeps a trace of its effect, for a text that has nothing else.
    effects[[unicodedata.category(text[end - 1])[0] == "P" and end - start == 1 for start, end in words.tolist()]] *= (
        1e-3
    )
    room = max(1, min(_MOST_WORDS, int(_MOST_SHARE * len(text.split()))))
    ranked = np.argsort(-effects, kind="stable")
    chosen = ranked[effects[ranked] >= _WEAKEST * effects.max()][:room]
    # Deleting the target's name costs any label most, but the name alone tells a reader nothing.
    name, candidates = _stems(target), ranked[effects[ranked] >= _WEAKEST_REASON * effects.max()]
    reason = next((at for at in candidates if not _is_part_of(name, text[slice(*words[at])])), chosen[0])
    chosen = np.sort(chosen if reason in chosen else np.append(chosen[: room - 1], reason))
    spans = []
    for run in np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1):
        start, end = int(words[run[0], 0]), int(words[run[-1], 1])
        spans.append(Span(start, end, text[start:end], label, round(float(effects[run].sum() / effects.sum()), 4)))
    return tuple(spans)


def _is_part_of(name: set[str], word: str) -> bool:
    stems = _stems(word)
    return bool(stems) and stems <= name


def _stems(text: str) -> set[str]:
    """Return the words without their case, a plural or a possessive. An emoji has none."""
    return {word.removesuffix("s") for word in _LETTERS.findall(text.casefold())} - {""}
