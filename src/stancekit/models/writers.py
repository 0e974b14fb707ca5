"""Loading and saving the `transformers` models that write: LLMs, and LOGIC's encoder-decoder."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from stancekit.errors import ModelError
from stancekit.models.folder import WEIGHTS, Backbone, ModelFolder, WriterManifest
from stancekit.models.lora import trainable
from stancekit.models.pytorch import has_bf16
from stancekit.models.quiet import quiet_transformers
from stancekit.models.runtime import Precision

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def choose_precision(precision: Precision, device: str) -> str:
    """Resolve `auto`: bf16 where the hardware has it, else f16 on a GPU and f32 on a CPU."""
    if precision != "auto":
        return precision
    return "bf16" if has_bf16(device) else "f16" if device == "cuda" else "f32"


def pretrained(maker: Any, backbone: Backbone, **options: Any) -> Any:
    """Load a model or a tokenizer. One that is in the cache costs no request, and none runs code of its own."""
    quiet_transformers()
    options |= {"revision": backbone.revision, "trust_remote_code": False}
    try:
        try:
            return maker.from_pretrained(backbone.name, local_files_only=True, **options)
        except OSError:
            return maker.from_pretrained(backbone.name, **options)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:240]
        raise ModelError(f"Could not load {backbone.name}: {cause} Check the name and the connection.") from error


def load_trained(model: nn.Module, folder: ModelFolder[WriterManifest]) -> None:
    """Give the model the weights that its folder holds."""
    try:
        stored = load_file(folder.path / WEIGHTS)
        model.load_state_dict({name: stored[name] for name in trainable(model)}, strict=False)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise ModelError(f"{folder.path / WEIGHTS} is damaged. Copy the folder again, or retrain it.") from error


def save_trained(model: nn.Module, path: Path, manifest: WriterManifest) -> None:
    """Write a model folder. An adapter is kept in half precision; a full tuning's small changes would be lost in it."""
    dtype = torch.float16 if manifest.rank else torch.float32
    weights = {name: weight.detach().to("cpu", dtype) for name, weight in trainable(model).items()}
    (path / WEIGHTS).write_bytes(save(weights))
    ModelFolder(path, manifest).save()
