"""Inputs of like length go together, so that little is spent on padding and a long input gets a small batch."""

from collections.abc import Iterator, Sequence

import numpy as np

from stancekit.models.tokens import Ids


def group_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield groups of indexes, longest first, each of at most `budget` tokens once padded (or of one input)."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        longest = lengths[order[start]]
        group = [index for index in order[start : start + max(1, budget // longest)] if 2 * lengths[index] >= longest]
        yield group
        start += len(group)


def pad(inputs: Sequence[Ids]) -> tuple[Ids, Ids]:
    """Return the inputs as one matrix, and the mask of its real tokens."""
    lengths = np.array([len(ids) for ids in inputs])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(mask.shape, dtype=np.int64)
    padded[mask] = np.concatenate(inputs)
    return padded, mask.astype(np.int64)
