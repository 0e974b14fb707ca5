"""The CPU runtime: a folder's graph, filled with the backbone's weights and the adapter, on OpenVINO."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from stancekit.errors import InputError
from stancekit.models.backbone import CHECKPOINT, DEFAULT_BACKBONE, backbone_file, checkpoint_name
from stancekit.models.folder import GRAPH, WEIGHTS, Manifest, ModelFolder
from stancekit.models.int8 import Quantised, Rewriter, quantise
from stancekit.models.openvino import AsyncInferQueue, Core, ops
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Ids

_DATA_INPUTS = ("vectors", "mask")
_IN_A_BLOCK = re.compile(r"^encoder\..*\.\d+\.")


class CpuRuntime:
    """Runs batches on several streams at once, in bf16 where the processor has it and otherwise in fp32.

    Such a processor has fast 8-bit products too, which the default backbone's stance models use.
    """

    batch_tokens = 768

    def __init__(self, folder: ModelFolder[Manifest]) -> None:
        core, limit = Core(), _thread_limit()
        floats = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        self.precision = _precision(folder.manifest, floats)
        graph, own = core.read_model(folder.path / GRAPH), load_file(folder.path / WEIGHTS)
        cores = limit or core.get_property("CPU", "RANGE_FOR_STREAMS")[1]
        with safe_open(backbone_file(folder.manifest.backbone, CHECKPOINT), "numpy") as checkpoint:
            names = set(checkpoint.keys())

            def stored(name: str) -> NDArray[Any]:
                return own[name] if name in own else checkpoint.get_tensor(checkpoint_name(name, names))

            def prepared(name: str) -> NDArray[Any] | Quantised:
                weight = _with_adapter(name, stored(name), own)
                eight_bits = self.precision == "int8" and weight.ndim == 2 and _IN_A_BLOCK.match(name)
                return quantise(weight.astype(np.float32, copy=False)) if eight_bits else weight

            parameters = {one.get_friendly_name(): one for one in graph.get_parameters()}
            wanted, rewriter = [name for name in parameters if name not in _DATA_INPUTS], Rewriter()
            with ThreadPoolExecutor(min(cores, 4)) as pool:
                embeddings = pool.submit(stored, folder.manifest.embeddings)
                for name, weight in zip(wanted, pool.map(prepared, wanted), strict=True):
                    if isinstance(weight, Quantised):
                        rewriter.replace(parameters[name], weight)
                    else:
                        _fill(parameters[name], weight)
                    graph.remove_parameter(parameters[name])
        self._embeddings = embeddings.result()
        graph.validate_nodes_and_infer_types()
        settings = {
            "INFERENCE_PRECISION_HINT": "f32" if self.precision == "f32" else floats,
            "INFERENCE_NUM_THREADS": limit,
            "NUM_STREAMS": min(cores, max(2, cores // 4)),
            "ENABLE_CPU_PINNING": False,  # Several processes would otherwise all claim the same cores.
        }
        self._queue = AsyncInferQueue(core.compile_model(graph, "CPU", settings))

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


def _precision(manifest: Manifest, floats: str) -> str:
    """Use int8 only where its accuracy has been measured, unless the user sets another precision."""
    chosen = os.environ.get("STANCEKIT_PRECISION")
    if chosen and chosen not in ("f32", floats):
        raise InputError(
            f"STANCEKIT_PRECISION is {chosen!r}. Set it to {' or '.join(sorted({'f32', floats}))}, or unset it."
        )
    measured = manifest.kind == "stance" and manifest.backbone == DEFAULT_BACKBONE
    return chosen or ("int8" if measured and floats == "bf16" else floats)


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


def _fill(parameter: Any, weight: NDArray[Any]) -> None:
    value = np.ascontiguousarray(weight, dtype=parameter.get_element_type().to_dtype())
    parameter.output(0).replace(ops.constant(value, shared_memory=True).output(0))
