"""What a runtime is, and which one a machine gets."""

import ctypes
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stancekit.errors import InputError, require_extra
from stancekit.models.tokens import Ids

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "f32", "bf16", "f16"]


class Outputs(NamedTuple):
    """The row head's and the token head's numbers, for one input or for a batch."""

    row: NDArray[np.float32]
    tokens: NDArray[np.float32]


class Runtime(Protocol):
    """Runs a network."""

    batch_tokens: int
    precision: str

    def run(self, batches: Sequence[tuple[Ids, Ids]]) -> list[Outputs]:
        """Return the network's outputs for each batch of token ids and mask."""


def choose_device(device: Device) -> Literal["cpu", "cuda"]:
    """Resolve `auto`, and refuse a device that is not there."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {device!r}. Use auto, cpu or cuda.")
    if device != "cpu" and _has_cuda():
        return "cuda"
    if device == "cuda":
        require_extra("torch", "A GPU", "torch", "transformers")
        raise InputError("PyTorch finds no CUDA GPU on this machine. Use the device cpu or auto.")
    return "cpu"


def _has_cuda() -> bool:
    # Importing PyTorch takes seconds, so first see whether there is a driver at all.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if find_spec("torch") is None or find_spec("transformers") is None:
        return False
    import torch

    return torch.cuda.is_available()
