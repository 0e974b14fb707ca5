"""What each of a tagger's token outputs means, and the pair scores made from them.

Training calls these with PyTorch tensors and inference with NumPy arrays, so they use only what both have.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stancekit.spans.task import Task

_LINK_WIDTH = 32
_DISTANCE_EDGES = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 3, 5, 9, 17])


class Layout:
    """Slices of the token outputs: three tags and any polarities for each label, then each side of a pair."""

    def __init__(self, task: Task) -> None:
        self.width = 0
        self.tags = {name: self._take(3) for name in task.labels}
        self.polarities = {name: self._take(len(label.polarities)) for name, label in task.labels.items()}
        if task.pairs:
            self.keys, self.queries = self._take(_LINK_WIDTH), self._take(_LINK_WIDTH)
            self._distances = self._take(len(_DISTANCE_EDGES) + 1)
            self.source_votes = self._take(len(task.pairs.labels))
            self.to_votes = self._take(len(task.pairs.labels))

    def _take(self, count: int) -> slice:
        self.width += count
        return slice(self.width - count, self.width)

    def links(self, sources: Any, tos: Any, source_words: Sequence[range], to_words: Sequence[range]) -> Any:
        """Return the log-odds that each `to` span (a row) pairs with each `from` span (a column).

        `sources` and `tos` hold each span's mean outputs. A link depends on how well the two match, and on their gap.
        """
        gaps = np.array([[_gap(source, to) for source in source_words] for to in to_words])
        buckets = _DISTANCE_EDGES.searchsorted(gaps, side="right")
        nearness = tos[:, self._distances][np.arange(len(to_words))[:, None], buckets]
        return tos[:, self.queries] @ sources[:, self.keys].T * _LINK_WIDTH**-0.5 + nearness


def _gap(source: range, to: range) -> int:
    """Return how many words after (or, negative, before) `to` the source lies; 0 if they overlap."""
    return max(0, source.start - to.stop + 1) - max(0, to.start - source.stop + 1)
