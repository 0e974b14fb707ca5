"""The CPU runtime: a folder's graph, filled with the backbone's weights and the adapter, on OpenVINO."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from stancekit.errors import InputError
from stancekit.models.backbone import CHECKPOINT, backbone_file, checkpoint_name
from stancekit.models.folder import GRAPH, WEIGHTS, Manifest, ModelFolder
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Ids

# OpenVINO reports to an analytics service as it is imported, unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino
from openvino import opset13 as ops

_DATA_INPUTS = ("vectors", "mask")


class CpuRuntime:
    """Runs batches on several streams at once, in bf16 where the processor has it and otherwise in fp32."""

    batch_tokens = 768

    def __init__(self, folder: ModelFolder[Manifest]) -> None:
        core = openvino.Core()
        graph = core.read_model(folder.path / GRAPH)
        own = load_file(folder.path / WEIGHTS)
        with safe_open(backbone_file(folder.manifest.architecture.backbone, CHECKPOINT), "numpy") as checkpoint:
            names = set(checkpoint.keys())

            def weight(name: str) -> NDArray[Any]:
                return own[name] if name in own else checkpoint.get_tensor(checkpoint_name(name, names))

            for parameter in graph.get_parameters():
                name = parameter.get_friendly_name()
                if name not in _DATA_INPUTS:
                    _fill(graph, parameter, _with_adapter(name, weight(name), own))
            self._embeddings = weight(folder.manifest.embeddings)
        graph.validate_nodes_and_infer_types()
        self.precision = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        limit = _thread_limit()
        cores = limit or core.get_property("CPU", "RANGE_FOR_STREAMS")[1]
        settings = {
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": limit,
            "NUM_STREAMS": min(cores, max(2, cores // 4)),
            "ENABLE_CPU_PINNING": False,  # Several processes would otherwise all claim the same cores.
        }
        self._queue = openvino.AsyncInferQueue(core.compile_model(graph, "CPU", settings))

    def run(self, batches: Sequence[tuple[Ids, Ids]]) -> list[Outputs]:
        """Return the network's outputs for each padded batch."""
        outputs: dict[int, Outputs] = {}

        def collect(request: Any, number: int) -> None:
            outputs[number] = Outputs(*(tensor.data.copy() for tensor in request.output_tensors))

        self._queue.set_callback(collect)
        try:
            for number, (ids, mask) in enumerate(batches):
                self._queue.start_async({"vectors": self._embeddings[ids].astype(np.float32), "mask": mask}, number)
        finally:
            self._queue.wait_all()
        return [outputs[number] for number in range(len(batches))]


def _thread_limit() -> int:
    """Return the limit that the user set, or 0 for none."""
    limit = os.environ.get("STANCEKIT_THREADS") or "0"
    if not limit.isdecimal():
        raise InputError(f"STANCEKIT_THREADS is {limit!r}. Set it to a number of threads, or unset it.")
    return int(limit)


def _with_adapter(name: str, weight: NDArray[Any], own: dict[str, NDArray[Any]]) -> NDArray[Any]:
    layer, _, part = name.rpartition(".")
    if part != "weight" or f"{layer}.up" not in own:
        return weight
    merged: NDArray[np.float32] = own[f"{layer}.up"].astype(np.float32) @ own[f"{layer}.down"].astype(np.float32)
    merged += weight
    return merged


def _fill(graph: Any, parameter: Any, weight: NDArray[Any]) -> None:
    value = np.ascontiguousarray(weight, dtype=parameter.get_element_type().to_dtype())
    parameter.output(0).replace(ops.constant(value, shared_memory=True).output(0))
    graph.remove_parameter(parameter)
