"""Choosing the evidence: the words whose deletion the network expects to cost its label most."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from stancekit.metrics.calibration import Floats
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Passage
from stancekit.results import LABELS, Label, Span

_MOST_SHARE = 0.25
_MOST_WORDS = 40
_WEAKEST = 0.25  # of the strongest word's effect


def select_evidence(passage: Passage, windows: Sequence[Outputs], support: Floats, label: Label) -> tuple[Span, ...]:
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
    strongest = np.argsort(-effects, kind="stable")[:room]
    chosen = np.sort(strongest[effects[strongest] >= _WEAKEST * effects.max()])
    spans = []
    for run in np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1):
        start, end = int(words[run[0], 0]), int(words[run[-1], 1])
        spans.append(Span(start, end, text[start:end], label, round(float(effects[run].sum() / effects.sum()), 4)))
    return tuple(spans)
