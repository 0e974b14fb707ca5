"""A trained network becomes a model folder's files."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from stancekit.models.backbone import CHECKPOINT, backbone_file, checkpoint_name
from stancekit.models.folder import GRAPH, WEIGHTS, Backbone, Kind, Manifest, ModelFolder, Reference
from stancekit.models.lora import merge, trainable
from stancekit.models.network import Network
from stancekit.models.tokens import Splitter

_REFERENCE_TEXT = "Whatever the critics say, the new library is the best thing that has happened to this town."


def export(
    trained: Network,
    path: Path,
    *,
    kind: Kind,
    english_only: bool,
    settings: dict[str, Any],
    training: dict[str, Any],
) -> ModelFolder[Manifest]:
    """Write the adapter in half precision, the graph without weights, and the manifest."""
    architecture = trained.architecture
    own = {name: weight.detach().cpu().half() for name, weight in trainable(trained).items()}
    # Training rounds the backbone to bf16, so the graph and the reference answer come from a fresh copy.
    network = Network(architecture)
    network.load_state_dict(own, strict=False)
    unadapted = network.state_dict() | dict(network.named_buffers())
    merge(network).requires_grad_(False)
    splitter = Splitter(architecture.backbone, architecture.window)
    ids = torch.as_tensor(splitter.frame().around(splitter.passages([_REFERENCE_TEXT])[0].ids))[None]
    inputs = network.embed(ids), torch.ones_like(ids)
    table = network.encoder.get_input_embeddings().weight
    embeddings = next(name for name, weight in network.named_parameters() if weight is table)
    needed = [*_write_graph(network, inputs, path / GRAPH), embeddings]
    own |= _not_in_checkpoint(architecture.backbone, {name: unadapted[name] for name in needed if name not in own})
    (path / WEIGHTS).write_bytes(save(own))
    manifest = Manifest(
        kind=kind,
        architecture=architecture,
        embeddings=embeddings,
        reference=Reference(ids=ids[0].tolist(), row=network(*inputs)[0][0].tolist()),
        english_only=english_only,
        settings=settings,
        training=training,
    )
    folder = ModelFolder(path, manifest)
    folder.save()
    return folder


def _write_graph(network: Network, inputs: tuple[Tensor, Tensor], path: Path) -> list[str]:
    """Return the names of the weights that the graph takes as inputs."""
    axes = {0: "batch", 1: "length"}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            inputs,
            path,
            input_names=["vectors", "mask"],
            output_names=["row", "tokens"],
            dynamic_axes={"vectors": axes, "mask": axes},
            opset_version=20,
            export_params=False,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load(path)
    for node in model.graph.node:
        node.ClearField("doc_string")  # These quote source paths on the machine that trained.
        node.ClearField("name")
    onnx.save(model, path)
    return [value.name for value in model.graph.input[2:]]


def _not_in_checkpoint(backbone: Backbone, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights that the CPU runtime could not take from the backbone's file, such as those in bf16."""
    with safe_open(backbone_file(backbone, CHECKPOINT), "pt") as checkpoint:
        stored = set(checkpoint.keys())

        def readable(name: str) -> bool:
            source = checkpoint_name(name, stored)
            return source is not None and checkpoint.get_slice(source).get_dtype() != "BF16"

        return {name: weight.clone() for name, weight in weights.items() if not readable(name)}
