"""The CPU runtime: a folder's graph, filled with the backbone's weights and the adapter, on OpenVINO."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stancekit.errors import InputError
from stancekit.models.backbone import KNOWN_BACKBONES
from stancekit.models.compiled import compiled
from stancekit.models.folder import Manifest, ModelFolder
from stancekit.models.graph import Weights, filled_graph
from stancekit.models.openvino import AsyncInferQueue, Core
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Ids

_BATCH_NUMBERS = 768 * 768  # tokens times their width


class CpuRuntime:
    """Runs batches on several streams at once, in bf16 where the processor has it and otherwise in fp32.

    Such a processor has fast 8-bit products too, which models on the known backbones use. On AVX2 they are the slower.
    """

    def __init__(self, folder: ModelFolder[Manifest]) -> None:
        core, limit = Core(), _thread_limit()
        floats = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        self.precision = _precision(folder.manifest, floats)
        cores = limit or core.get_property("CPU", "RANGE_FOR_STREAMS")[1]
        weights = Weights(folder)
        self._embeddings = weights[folder.manifest.embeddings]
        self.batch_tokens = _BATCH_NUMBERS // self._embeddings.shape[1]
        settings = {
            "INFERENCE_PRECISION_HINT": "f32" if self.precision == "f32" else floats,
            "INFERENCE_NUM_THREADS": limit,
            "NUM_STREAMS": min(cores, max(2, cores // 4)),
            "ENABLE_CPU_PINNING": False,  # Several processes would otherwise all claim the same cores.
            # Kernels are kept for each batch shape. The usual 5,000 add a gigabyte over a long run, and no speed.
            "CPU_RUNTIME_CACHE_CAPACITY": 64,
        }
        build = partial(filled_graph, core, folder, weights, eight_bits=self.precision == "int8")
        self._queue = AsyncInferQueue(compiled(core, folder, self.precision, settings, build))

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
    return chosen or ("int8" if manifest.backbone in KNOWN_BACKBONES and floats == "bf16" else floats)


def _thread_limit() -> int:
    """Return the limit that the user set, or 0 for none."""
    limit = os.environ.get("STANCEKIT_THREADS") or "0"
    if not limit.isdecimal():
        raise InputError(f"STANCEKIT_THREADS is {limit!r}. Set it to a number of threads, or unset it.")
    return int(limit)
