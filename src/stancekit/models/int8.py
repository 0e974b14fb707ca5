"""Rewriting a graph's linear layers to multiply in 8-bit integers.

Weights have a scale for each output, and inputs one for each token, worked out as the graph runs. So nothing is
calibrated, and no row's scale depends on its neighbours. A few huge channels would set those scales and leave the rest
too few levels, so weights and inputs are first turned by the same rotation, which spreads them and keeps the product.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stancekit.models.openvino import ops

_ONE, _LOWEST, _TINY = np.float32(1), np.float32(-128 / 127), np.float32(1e-6)
# Hadamard's matrix of 32 channels, left as ones so that bf16 holds it exactly. The weights' scales undo its length.
ROTATION: NDArray[np.float32] = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 5)


class Quantised(NamedTuple):
    """A matrix as `integers * scales`, for inputs whose channels are rotated."""

    integers: NDArray[np.int8]
    scales: NDArray[np.float32]


def quantise(weight: NDArray[np.float32]) -> Quantised:
    """Rotate a matrix's columns and round it."""
    turned = (weight.reshape(-1, len(ROTATION)) @ ROTATION).reshape(weight.shape)
    scales = np.maximum(np.maximum(turned.max(axis=1), -turned.min(axis=1)), _TINY)[:, None] / np.float32(127)
    turned /= scales
    return Quantised(np.rint(turned, out=turned).astype(np.int8), scales / len(ROTATION))


class Rewriter:
    """Replaces products in one graph. Layers that read the same input share its rounding."""

    def __init__(self) -> None:
        self._rounded: dict[str, tuple[Any, Any]] = {}

    def replace(self, product: Any, matrix: Quantised) -> None:
        """Put the matrix in a product whose input is a batch of tokens."""
        size, rounded = self._round(product.input_value(0), matrix.integers.shape[1])
        weight = ops.multiply(ops.convert(ops.constant(matrix.integers, shared_memory=True), "f32"), matrix.scales)
        product.output(0).replace(ops.multiply(ops.matmul(rounded, weight, False, True), size).output(0))

    def _round(self, inputs: Any, width: int) -> tuple[Any, Any]:
        name = f"{inputs.get_node().get_name()}:{inputs.get_index()}"
        if name not in self._rounded:
            blocks = ops.matmul(ops.reshape(inputs, [0, -1, len(ROTATION)], True), ROTATION, False, False)
            turned = ops.reshape(blocks, [0, -1, width], True)
            highest, lowest = ops.reduce_max(turned, [-1], True), ops.reduce_min(turned, [-1], True)
            size = ops.maximum(ops.maximum(highest, ops.negative(lowest)), _TINY)
            unit = ops.multiply(turned, ops.divide(_ONE, size))
            self._rounded[name] = size, ops.fake_quantize(unit, _LOWEST, _ONE, _LOWEST, _ONE, 256)
        return self._rounded[name]
