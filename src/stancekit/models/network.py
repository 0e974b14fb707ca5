"""The PyTorch network behind every encoder model: a frozen backbone, low-rank adapters and two heads."""

import re
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu
from transformers import AutoModel
from transformers.utils import logging as transformers_logging

from stancekit.models.backbone import CHECKPOINT, backbone_file
from stancekit.models.deberta import trim_relative_positions
from stancekit.models.folder import WEIGHTS, Architecture, ModelFolder
from stancekit.models.tokens import LONGEST_INPUT

TOKEN_HEAD_WIDTH = 256


class AdaptedLinear(nn.Module):
    """A frozen linear layer whose weight acts as `weight + up @ down` (LoRA)."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.down = nn.Parameter(torch.randn(rank, base.in_features) * base.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer."""
        linear = nn.functional.linear
        return linear(inputs, self.weight, self.bias) + linear(linear(inputs, self.down), self.up)

    def merged(self) -> nn.Linear:
        """Return the plain layer that computes the same."""
        layer = nn.Linear(self.weight.size(1), self.weight.size(0), device="meta")
        layer.weight, layer.bias = nn.Parameter(self.weight + self.up @ self.down, requires_grad=False), self.bias
        return layer


class Network(nn.Module):
    """Gives `row_outputs` numbers for each input and `token_outputs` for each of its tokens, in one pass."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.encoder = _load_encoder(architecture)
        for name, layer in list(self.encoder.named_modules()):
            depth = re.search(r"\.(\d+)\.", name)
            if isinstance(layer, nn.Linear) and depth and int(depth[1]) >= architecture.frozen_layers:
                self.encoder.set_submodule(name, AdaptedLinear(layer, architecture.rank))
        width = self.encoder.config.hidden_size
        self.pooler = nn.Linear(width, width)
        self.row_head = nn.Linear(width, architecture.row_outputs)
        self.token_head = nn.Sequential(
            nn.LayerNorm(2 * width),
            nn.Linear(2 * width, TOKEN_HEAD_WIDTH),
            nn.GELU(),
            nn.Linear(TOKEN_HEAD_WIDTH, architecture.token_outputs),
        )
        self.eval()  # Dropout stays off in training too: it slows a CPU, and the low rank already regularises.

    @classmethod
    def from_folder(cls, folder: ModelFolder) -> Self:
        """Rebuild a saved network."""
        network = cls(folder.manifest.architecture)
        stored = load_file(folder.path / WEIGHTS)
        network.load_state_dict({name: stored[name] for name in network.trained()}, strict=False)
        return network

    def trained(self) -> dict[str, nn.Parameter]:
        """Return the weights that are not the backbone's."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def merge(self) -> Self:
        """Fold the adapters into the backbone, for inference."""
        for name, layer in list(self.named_modules()):
            if isinstance(layer, AdaptedLinear):
                self.set_submodule(name, layer.merged())
        return self

    def embed(self, ids: Tensor) -> Tensor:
        """Look up the tokens' vectors. The CPU runtime does this itself, so the graph starts after it."""
        vectors: Tensor = self.encoder.get_input_embeddings()(ids)
        return vectors

    def states(self, vectors: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return what the row head and the token head read."""
        layers = self.encoder(inputs_embeds=vectors, attention_mask=mask, output_hidden_states=True).hidden_states
        # The last layer knows the answer, and the middle one still knows which word it is looking at.
        return gelu(self.pooler(layers[-1][:, 0])), torch.cat([layers[len(layers) // 2], layers[-1]], dim=-1)

    def forward(self, vectors: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the row outputs and the token outputs."""
        pooled, tokens = self.states(vectors, mask)
        return self.row_head(pooled), self.token_head(tokens)


def _load_encoder(architecture: Architecture) -> Any:
    backbone = architecture.backbone
    backbone_file(backbone, CHECKPOINT)
    folder = backbone_file(backbone, "config.json").parent
    # The report of unused classifier weights is expected here, and would only alarm.
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    encoder = AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    trim_relative_positions(encoder, LONGEST_INPUT)
    return encoder.requires_grad_(False)
