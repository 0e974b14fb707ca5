"""Spans as tags on words: outside, begin or inside. Each label has its own tags, so labels may overlap."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stancekit.metrics.calibration import Floats

OUTSIDE, BEGIN, INSIDE = range(3)


def encode(spans: Iterable[range], words: int) -> NDArray[np.int64]:
    """Tag the words of one label's spans. Spans that overlap become one."""
    tags = np.full(words, OUTSIDE)
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        first = INSIDE if tags[span.start] == INSIDE else BEGIN
        tags[span.start : span.stop] = INSIDE
        tags[span.start] = first
    return tags


def decode(scores: Floats) -> list[range]:
    """Return the spans of the best-scoring tags in which `inside` never follows `outside` (Viterbi)."""
    if (scores.argmax(axis=1) == OUTSIDE).all():
        return []
    out, within = 0.0, -np.inf
    # For each word: whether the best path up to it ends in a span, and whether the best one that does continues one.
    choices: list[tuple[bool, bool]] = []
    for outside, begin, inside in scores.tolist():
        best = max(out, within)
        continues = within + inside > best + begin
        out, within = best + outside, within + inside if continues else best + begin
        choices.append((within > out, continues))
    spans: list[range] = []
    stop = None
    for word, (in_span, continues) in reversed(list(enumerate(choices))):
        if stop is None and in_span:
            stop = word + 1
        if stop is not None and not continues:
            spans.append(range(word, stop))
            stop = None
    return spans[::-1]
