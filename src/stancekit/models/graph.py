"""Filling a folder's graph with the backbone's weights and the adapter."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from stancekit.models.backbone import CHECKPOINT, backbone_file, checkpoint_name
from stancekit.models.folder import GRAPH, WEIGHTS, Manifest, ModelFolder
from stancekit.models.int8 import Rewriter, quantise
from stancekit.models.openvino import ops

_DATA_INPUTS = ("vectors", "mask")
_IN_A_BLOCK = re.compile(r"^encoder\..*\.\d+\.")
_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I64": "<i8"}


class Weights:
    """A folder's weights by name. The backbone's are mapped, so only the embeddings that a text uses are ever read."""

    def __init__(self, folder: ModelFolder[Manifest]) -> None:
        self._own = load_file(folder.path / WEIGHTS)
        # The safetensors library would copy a whole tensor; its layout is a header's length, the header, and the data.
        file = np.asarray(np.memmap(backbone_file(folder.manifest.backbone, CHECKPOINT), np.uint8, "c"))
        start = 8 + int.from_bytes(file[:8].tobytes(), "little")
        self._header, self._data = json.loads(file[8:start].tobytes()), file[start:]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._own:
            weight = self._own[name]
        else:
            entry = self._header[checkpoint_name(name, self._header)]
            weight = self._data[slice(*entry["data_offsets"])].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
        layer, _, part = name.rpartition(".")
        if part != "weight" or f"{layer}.up" not in self._own:
            return weight
        up, down = (self._own[f"{layer}.{half}"].astype(np.float32) for half in ("up", "down"))
        merged: NDArray[np.float32] = up @ down
        merged += weight
        return merged


def filled_graph(core: Any, folder: ModelFolder[Manifest], weights: Weights, *, eight_bits: bool) -> Any:
    """Return the graph with constants for its weights. With `eight_bits`, the blocks' matrices are rounded to that."""
    graph, rewriter = core.read_model(folder.path / GRAPH), Rewriter()
    for parameter in graph.get_parameters():
        if (name := parameter.get_friendly_name()) not in _DATA_INPUTS:
            weight = np.require(weights[name], parameter.get_element_type().to_dtype(), ["C", "OWNDATA"])
            constant = ops.constant(weight, shared_memory=True)
            products = _products(parameter) if weight.ndim == 2 and _IN_A_BLOCK.match(name) else []
            for product in products:
                if (source := product.input_value(0).get_node()).get_type_name() == "Gather":
                    # DeBERTa projects the positions that it looks up. Projecting their table is done once, at load.
                    table, rows, axis = source.input_values()
                    product.output(0).replace(
                        ops.gather(ops.matmul(table, constant, False, True), rows, axis).output(0)
                    )
                elif eight_bits:
                    rewriter.replace(product, quantise(weight))
            parameter.output(0).replace(constant.output(0))
            graph.remove_parameter(parameter)
    graph.validate_nodes_and_infer_types()
    return graph


def _products(matrix: Any) -> list[Any]:
    """Return the products that use a matrix, transposed or not."""
    users = [place.get_node() for place in matrix.output(0).get_target_inputs()]
    return [one for user in users for one in ([user] if user.get_type_name() == "MatMul" else _products(user))]
