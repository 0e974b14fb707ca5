"""A tokenizer and a runtime together: passages in, each window's outputs out."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from stancekit.errors import ModelError, StancekitError
from stancekit.models.batching import group_by_length, pad
from stancekit.models.folder import Manifest, ModelFolder
from stancekit.models.runtime import Device, Outputs, Runtime, choose_device
from stancekit.models.tokens import Frame, Ids, Passage, Splitter

# bf16 moves a logit by a few hundredths; wrong weights or a faulty kernel move it by whole units.
_REFERENCE_TOLERANCE = 0.35


class Encoder:
    """Runs a network over texts of any length. Threads may share one."""

    def __init__(self, splitter: Splitter, runtime: Runtime) -> None:
        self.splitter, self.runtime = splitter, runtime
        self._lock = threading.Lock()

    @classmethod
    def load(cls, folder: ModelFolder[Manifest], device: Device = "auto") -> Self:
        """Load a folder's network, and check that it gives the answer stored with it."""
        architecture = folder.manifest.architecture
        with ThreadPoolExecutor(1) as pool:
            runtime = pool.submit(_load_runtime, folder, choose_device(device))
            encoder = cls(Splitter(architecture.backbone, architecture.window), runtime.result())
        reference = folder.manifest.reference
        gap = np.abs(encoder.run([np.array(reference.ids)])[0].row - reference.row).max()
        if not gap <= _REFERENCE_TOLERANCE:
            raise ModelError(
                f"{folder.path} fails its self-check: an output is off by {gap:.2f}, and the limit is "
                f"{_REFERENCE_TOLERANCE}. Its files or the cached {architecture.backbone.name} are "
                "damaged. Fetch them again."
            )
        return encoder

    def run(self, inputs: Sequence[Ids]) -> list[Outputs]:
        """Return each input's outputs, in order."""
        lengths = [len(ids) for ids in inputs]
        # A small call is cut in two, or it would leave one of the processor's two streams idle.
        budget = min(self.runtime.batch_tokens, 2 * sum(lengths) // 3)
        groups = list(group_by_length(lengths, budget))
        with self._lock:
            batches = self.runtime.run([pad([inputs[index] for index in group]) for group in groups])
        outputs = {
            index: Outputs(row, tokens[: len(inputs[index])])
            for group, batch in zip(groups, batches, strict=True)
            for index, row, tokens in zip(group, *batch, strict=True)
        }
        return [outputs[index] for index in range(len(inputs))]

    def read(self, passages: Sequence[Passage], frames: Sequence[Frame]) -> list[list[Outputs]]:
        """Return the outputs of each passage's windows, without those of the frame's tokens."""
        pairs = list(zip(passages, frames, strict=True))
        flat = iter(self.run([frame.around(passage.ids[cut]) for passage, frame in pairs for cut in passage.windows]))
        return [[_unframed(next(flat), frame) for _ in passage.windows] for passage, frame in pairs]


def _unframed(outputs: Outputs, frame: Frame) -> Outputs:
    return Outputs(outputs.row, outputs.tokens[len(frame.before) : len(outputs.tokens) - len(frame.after)])


def _load_runtime(folder: ModelFolder[Manifest], device: str) -> Runtime:
    try:
        if device == "cuda":
            from stancekit.models.lora import merge
            from stancekit.models.network import Network
            from stancekit.models.pytorch import TorchRuntime

            return TorchRuntime(merge(Network.from_folder(folder)), device)
        from stancekit.models.cpu import CpuRuntime

        return CpuRuntime(folder)
    except StancekitError:
        raise
    except Exception as error:  # safetensors and OpenVINO have no common error class.
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"Could not load {folder.path}: {cause}. Copy the folder again, or retrain it.") from error
