"""DeBERTa's relative-position scores, computed only for the distances that a batch has.

`transformers` projects all 512 positions in every layer and gathers from the product. For a 40-token post that is more
work than the post itself. This gives the same numbers from 80 positions, with a reshape in place of the gather.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import DisentangledSelfAttention, make_log_bucket_position


def trim_relative_positions(encoder: nn.Module, longest: int) -> None:
    """Speed up every DeBERTa-v3 attention layer in `encoder` for inputs of up to `longest` tokens."""
    layers = [
        layer
        for layer in encoder.modules()
        if isinstance(layer, DisentangledSelfAttention)
        and layer.relative_attention
        and layer.share_att_key
        and layer.position_buckets > 0
        and set(layer.pos_att_type) == {"c2p", "p2c"}
    ]
    for layer in layers:
        span = layer.pos_ebd_size
        distances = torch.arange(-longest, longest + 1)
        buckets = make_log_bucket_position(distances, layer.position_buckets, layer.max_relative_positions)
        layer.register_buffer("position_rows", (buckets.long() + span).clamp(0, 2 * span - 1), persistent=False)
        layer.disentangled_attention_bias = partial(_position_scores, layer, longest)  # type: ignore[method-assign]


def _position_scores(
    layer: Any, longest: int, query: Tensor, key: Tensor, _positions: Tensor, embeddings: Tensor, scale_factor: int
) -> Tensor:
    heads, width, length = layer.num_attention_heads, layer.attention_head_size, query.size(1)
    steps = torch.arange(2 * length, device=query.device) - (length - 1)

    def scores(content: Tensor, project: nn.Module, distances: Tensor) -> Tensor:
        positions = project(embeddings[layer.position_rows[distances + longest]]) * (width * scale_factor) ** -0.5
        by_distance: Tensor = content.view(-1, heads, length, width) @ positions.view(-1, heads, width).permute(1, 2, 0)
        # Reading rows of 2n numbers as rows of 2n - 1 shifts each one place further: distances become positions.
        shifted = by_distance.reshape(-1, 2 * length * length)[:, length - 1 : -1]
        return shifted.reshape(-1, length, 2 * length - 1)[:, :, :length]

    return scores(query, layer.key_proj, -steps) + scores(key, layer.query_proj, steps).transpose(1, 2)
