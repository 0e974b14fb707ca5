"""The PyTorch network behind every encoder model: a frozen backbone, low-rank adapters and two heads."""

from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu
from transformers import AutoModel

from stancekit.models.backbone import CHECKPOINT, backbone_file
from stancekit.models.deberta import trim_relative_positions
from stancekit.models.folder import WEIGHTS, Architecture, Manifest, ModelFolder
from stancekit.models.lora import adapt, trainable
from stancekit.models.quiet import quiet_transformers
from stancekit.models.tokens import LONGEST_INPUT

TOKEN_HEAD_WIDTH = 256


class Network(nn.Module):
    """Gives `row_outputs` numbers for each input and `token_outputs` for each of its tokens, in one pass."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.encoder = _load_encoder(architecture)
        adapt(self.encoder, architecture.rank, frozen_layers=architecture.frozen_layers)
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
    def from_folder(cls, folder: ModelFolder[Manifest]) -> Self:
        """Rebuild a saved network."""
        network = cls(folder.manifest.architecture)
        stored = load_file(folder.path / WEIGHTS)
        network.load_state_dict({name: stored[name] for name in trainable(network)}, strict=False)
        return network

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
    quiet_transformers()
    encoder = AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    trim_relative_positions(encoder, LONGEST_INPUT)
    return encoder.requires_grad_(False)
