"""LOGIC's network: any `transformers` encoder-decoder, four added tokens, and adapters unless all of it is tuned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from stancekit.models.batching import pad
from stancekit.models.folder import Backbone, ModelFolder, WriterManifest
from stancekit.models.lora import AdaptedLinear, adapt, merge
from stancekit.models.pytorch import has_bf16
from stancekit.models.runtime import Precision
from stancekit.models.writers import DTYPES, load_trained, pretrained
from stancekit.stance.logic.template import Template

_MARKER_WORDS = ("something", "something", "because", "since")  # what each added token starts out as


@dataclass
class Encoded:
    """The encoder's view of a batch. `cross` gets each decoder layer's keys and values of it on first use."""

    states: Tensor
    mask: Tensor
    cross: DynamicCache

    def select(self, rows: Sequence[int]) -> "Encoded":
        """Return the view of some rows."""
        if list(rows) == list(range(len(self.mask))):
            return self
        cross, chosen = DynamicCache(), torch.as_tensor(rows, device=self.mask.device)
        layers: list[Any] = self.cross.layers
        for number, layer in enumerate(layers):
            cross.update(layer.keys[chosen], layer.values[chosen], number)
        return Encoded(self.states[chosen], self.mask[chosen], cross)


class _WithMarkers(nn.Module):
    """An embedding table with a few more rows, which can be trained while the rest is frozen."""

    def __init__(self, table: nn.Embedding, markers: nn.Parameter) -> None:
        super().__init__()
        self.table, self.markers = table, markers

    def forward(self, ids: Tensor) -> Tensor:
        extra = ids - self.table.num_embeddings
        known = self.table(ids.masked_fill(extra >= 0, 0))
        return torch.where(extra[..., None] >= 0, self.markers[extra.clamp(min=0)].to(known.dtype), known)


class LogicNetwork(nn.Module):
    """Encodes inputs once, and decodes any number of outputs against them."""

    def __init__(self, backbone: Backbone, rank: int, scale: float = 1.0, dropout: float = 0.0) -> None:
        super().__init__()
        self.model: Any = pretrained(AutoModelForSeq2SeqLM, backbone, dtype=torch.float32, use_safetensors=True)
        self.template = Template(backbone, self.model.config)
        self.device, self.precision, self.batch_tokens = "cpu", "f32", 2048
        table = self.model.get_input_embeddings()
        words = torch.tensor([self.template.words(word)[0] for word in _MARKER_WORDS])
        self.markers = nn.Parameter(table(words).detach())
        if rank:
            adapt(self.model.requires_grad_(False), rank, scale=scale, dropout=dropout)
        for stack in (self.model.get_encoder(), self.model.get_decoder()):
            stack.embed_tokens = _WithMarkers(stack.embed_tokens, self.markers)
        self.eval()

    @classmethod
    def from_folder(cls, folder: ModelFolder[WriterManifest], device: str) -> Self:
        """Rebuild a saved network for inference."""
        network = cls(folder.manifest.backbone, folder.manifest.rank, folder.manifest.scale)
        load_trained(network, folder)
        return merge(network).requires_grad_(False).place(device, "auto")

    def place(self, device: str, precision: Precision) -> Self:
        """Move to a device, and round the frozen matrices once, which autocast would do for every batch."""
        self.device, self.batch_tokens = device, 32_768 if device == "cuda" else 2048
        # T5 overflows in f16, so a GPU without bf16 gets f32 unless the user asks.
        self.precision = precision if precision != "auto" else "bf16" if has_bf16(device) else "f32"
        for layer in self.to(device).modules():
            if isinstance(layer, nn.Linear | AdaptedLinear) and not layer.weight.requires_grad:
                layer.weight.data = layer.weight.data.to(DTYPES[self.precision])
        return self

    def encode(self, inputs: Sequence[Sequence[int]]) -> Encoded:
        """Run the encoder."""
        ids, mask = self._padded(inputs)
        with self._autocast():
            states = self.model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        return Encoded(states.to(DTYPES[self.precision]), mask, DynamicCache())

    def decode(self, encoded: Encoded, outputs: Sequence[Sequence[int]], past: DynamicCache | None = None) -> Tensor:
        """Return the decoder's state after each token. `past` holds the tokens before these, and gets these too."""
        cache = EncoderDecoderCache(DynamicCache() if past is None else past, encoded.cross)
        with self._autocast():
            states: Tensor = self.model.get_decoder()(
                input_ids=self._padded(outputs)[0],
                encoder_hidden_states=encoded.states,
                encoder_attention_mask=encoded.mask,
                cache=cache,
                use_cache=True,
            ).last_hidden_state
        return states

    def logits(self, states: Tensor, tokens: Sequence[int] | slice = slice(None)) -> Tensor:
        """Score the next token, over the whole vocabulary or only some of it."""
        config, weight = self.model.config, self.model.get_output_embeddings().weight[tokens]
        if getattr(config, "scale_decoder_outputs", False):
            states = states * config.d_model**-0.5
        if isinstance(tokens, slice):
            states, weight = states.to(DTYPES[self.precision]), weight.to(DTYPES[self.precision])
        else:  # A logit near 20 is only good to an eighth in bf16, too coarse for probabilities.
            states, weight = states.float(), weight.float()
        bias = getattr(self.model, "final_logits_bias", None)
        return nn.functional.linear(states, weight).float() + (0 if bias is None else bias[0, tokens])

    def _padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids, mask = pad([np.array(row) for row in rows])
        return torch.as_tensor(ids, device=self.device), torch.as_tensor(mask, device=self.device)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device, DTYPES[self.precision], enabled=self.precision != "f32")
