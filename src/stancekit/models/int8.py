"""Rewriting a graph's linear layers to multiply in 8-bit integers.

Weights have a scale for each output, and inputs one for each token, worked out as the graph runs. So nothing is
calibrated, and no row's scale depends on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stancekit.models.openvino import ops

_ONE, _LOWEST, _TINY = np.float32(1), np.float32(-128 / 127), np.float32(1e-6)


class Quantised(NamedTuple):
    """A matrix as `integers * scales`, for inputs that are first multiplied by `balance`."""

    integers: NDArray[np.int8]
    scales: NDArray[np.float32]
    balance: NDArray[np.float32] | None


def quantise(weight: NDArray[np.float32]) -> Quantised:
    """Round a matrix, in place. A feed-forward block's way out has a few huge columns, which are evened out first."""
    balance = None
    if weight.shape[1] > weight.shape[0]:
        largest = np.maximum(weight.max(axis=0), -weight.min(axis=0))
        balance = np.sqrt(np.maximum(largest / np.median(largest), 1))
        weight /= balance
    scales = np.maximum(np.maximum(weight.max(axis=1), -weight.min(axis=1)), _TINY)[:, None] / np.float32(127)
    weight /= scales
    return Quantised(np.rint(weight, out=weight).astype(np.int8), scales, balance)


class Rewriter:
    """Replaces products in one graph. Layers that read the same input share its rounding."""

    def __init__(self) -> None:
        self._rounded: dict[str, tuple[Any, Any]] = {}

    def replace(self, parameter: Any, matrix: Quantised) -> None:
        """Put the matrix in every product that uses the parameter, transposed or not."""
        users = [place.get_node() for place in parameter.output(0).get_target_inputs()]
        products = [user for user in users if user.get_type_name() == "MatMul"]
        products += [
            one.get_node() for user in users if user not in products for one in user.output(0).get_target_inputs()
        ]
        for product in products:
            size, rounded = self._round(product.input_value(0), matrix.balance)
            weight = ops.multiply(ops.convert(ops.constant(matrix.integers, shared_memory=True), "f32"), matrix.scales)
            product.output(0).replace(ops.multiply(ops.matmul(rounded, weight, False, True), size).output(0))

    def _round(self, inputs: Any, balance: NDArray[np.float32] | None) -> tuple[Any, Any]:
        inputs = inputs if balance is None else ops.multiply(inputs, balance).output(0)
        name = f"{inputs.get_node().get_name()}:{inputs.get_index()}"
        if name not in self._rounded:
            size = ops.maximum(ops.reduce_max(ops.absolute(inputs), [-1], True), _TINY)
            unit = ops.multiply(inputs, ops.divide(_ONE, size))
            self._rounded[name] = size, ops.fake_quantize(unit, _LOWEST, _ONE, _LOWEST, _ONE, 256)
        return self._rounded[name]
