"""Faster token-by-token decoding in bf16 on a CPU, where PyTorch's usual kernels are tuned for long inputs."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

# Layers that models only call. Others, such as a router, may have their weights read.
_CALLED = re.compile(r"(^|\.)((q|k|v|o|qkv|gate|up|gate_up|down)_proj|fc1|fc2|lm_head)$")
_ATTENTION = "stancekit_sdpa"


class _PackedLinear(nn.Linear):
    """Keeps its weights in oneDNN's own layout. `nn.Linear` converts them for every call, which triples a step."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__(base.in_features, base.out_features, device="meta")
        self._packed = torch.ops.mkldnn._reorder_linear_weight(base.weight, 32)
        self.weight, self.bias = nn.Parameter(base.weight.new_empty(0), requires_grad=False), base.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self.bias, "none", [], "")
        return outputs


def speed_up(model: Any) -> None:
    """Change a bf16 model on a CPU so that it decodes faster. It can no longer be trained."""
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear and _CALLED.search(name):
            model.set_submodule(name, _PackedLinear(layer))
    if model.config._attn_implementation == "sdpa":
        AttentionInterface.register(_ATTENTION, _attend)
        AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
        model.set_attn_implementation(_ATTENTION)


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any) -> Any:
    """Attend for one new token as if for several, which takes the fast kernel: the heads that share keys, or twice."""
    rows, heads, length, width = query.shape
    if length > 1:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    sharing = heads // key.size(1)
    grouped = query.reshape(rows, -1, sharing, width).expand(-1, -1, max(sharing, 2), -1)
    attended = nn.functional.scaled_dot_product_attention(grouped, key, value, mask, scale=options.get("scaling"))
    return attended[:, :, :sharing].reshape(rows, 1, heads, -1), None
