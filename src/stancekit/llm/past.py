"""The keys and values of a batch, written in place. The usual cache copies all of them for each new token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from transformers import Cache, DynamicLayer

_SPARE = 96


@dataclass(frozen=True)
class Trace:
    """Some tokens, and each layer's keys and values for them."""

    tokens: list[int]
    layers: list[tuple[Tensor, Tensor]]


class _Layer(DynamicLayer):
    """Shows the filled part of two larger buffers."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._buffers: list[Tensor] = []

    def reserve(self, like: Sequence[Tensor], rows: int, room: int) -> None:
        filled, old = self.get_seq_length(), self._buffers
        self._buffers = [one.new_zeros(rows, one.size(-3), room + _SPARE, one.size(-1)) for one in like]
        for buffer, kept in zip(self._buffers, old, strict=False):
            buffer[:, :, :filled] = kept[:rows, :, :filled]

    def fill(self, row: int, start: int, stop: int, states: Sequence[Tensor]) -> None:
        for buffer, one in zip(self._buffers, states, strict=True):
            buffer[row, :, start:stop] = one[:, : stop - start]

    def show(self, rows: int, length: int) -> tuple[Tensor, Tensor]:
        keys, values = (buffer[:rows, :, :length] for buffer in self._buffers)
        self.keys, self.values, self.is_initialized, self.device = keys, values, True, keys.device
        return keys, values

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        rows, start = key_states.size(0), self.get_seq_length()
        stop = start + key_states.size(-2)
        if not self._buffers or stop > self._buffers[0].size(-2):
            self.reserve((key_states, value_states), rows, stop + stop // 4)
        for buffer, states in zip(self._buffers, (key_states, value_states), strict=True):
            buffer[:rows, :, start:stop] = states
        return self.show(rows, stop)


class Past(Cache):
    """A cache whose first `length` places come from traces. Each row has its trace, and its padding before that."""

    def __init__(self, rows: Sequence[tuple[Trace | None, int]], length: int, room: int) -> None:
        super().__init__(layer_class_to_replicate=_Layer)
        known = [(row, trace, padding) for row, (trace, padding) in enumerate(rows) if trace and padding < length]
        for number, like in enumerate(known[0][1].layers if known else ()):
            layer = _Layer()
            layer.reserve(like, len(rows), room)
            for row, trace, padding in known:
                layer.fill(row, padding, length, trace.layers[number])
            layer.show(len(rows), length)
            self.layers.append(layer)

    def trace(self, row: int, tokens: list[int], length: int) -> Trace:
        """Copy out a row, which ends in these tokens."""
        cut = slice(length - len(tokens), length)
        return Trace(
            tokens, [(keys[row, :, cut].clone(), values[row, :, cut].clone()) for _, keys, values in self._all()]
        )

    def retire(self, row: int) -> None:
        """Drop a row, moving the last one into its place."""
        for layer, keys, values in self._all():
            if row < len(keys) - 1:
                layer.fill(row, 0, keys.size(-2), (keys[-1], values[-1]))
            layer.show(len(keys) - 1, keys.size(-2))

    def _all(self) -> list[tuple[Any, Tensor, Tensor]]:
        layers: list[Any] = self.layers
        return [(layer, layer.keys, layer.values) for layer in layers]
