"""Low-rank adapters (LoRA) on the linear layers of any PyTorch model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear

from stancekit.errors import InputError

Model = TypeVar("Model", bound=nn.Module)


class AdaptedLinear(nn.Module):
    """A frozen linear layer whose weight acts as `weight + scale * up @ down`."""

    def __init__(self, base: nn.Linear, rank: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.weight, self.bias, self.scale, self.dropout = base.weight, base.bias, scale, dropout
        self._base = base.forward  # The method, which a 4-bit layer has its own of, and no submodule to rename weights.
        device = base.weight.device
        self.down = nn.Parameter(torch.randn(rank, base.in_features, device=device) * base.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank, device=device))
        self.active = True
        self.train(base.training)

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer."""
        outputs = self._base(inputs)
        if not self.active:
            return outputs
        low = linear(dropout(inputs, self.dropout, self.training), self.down.to(inputs.dtype)) * self.scale
        return outputs + linear(low, self.up.to(low.dtype))

    def merged(self) -> nn.Linear:
        """Return the plain layer that computes the same."""
        weight = (self.weight + self.scale * self.up @ self.down).to(self.weight.dtype)
        layer = nn.Linear(weight.size(1), weight.size(0), device="meta")
        layer.weight, layer.bias = nn.Parameter(weight, requires_grad=False), self.bias
        return layer


def adapt(model: nn.Module, rank: int, *, scale: float = 1.0, dropout: float = 0.0, frozen_layers: int = 0) -> None:
    """Put an adapter on each linear layer of the model's blocks, from block number `frozen_layers` up."""
    if rank < 1:
        raise InputError(f"rank is {rank}. Make it 1 or more: only LOGIC can tune every weight.")
    for name, layer in list(model.named_modules()):
        depth = re.search(r"\.(\d+)\.", name)
        if isinstance(layer, nn.Linear) and depth and int(depth[1]) >= frozen_layers:
            model.set_submodule(name, AdaptedLinear(layer, rank, scale, dropout))


def merge(model: Model) -> Model:
    """Fold the adapters into their layers, for inference."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, AdaptedLinear):
            model.set_submodule(name, layer.merged())
    return model


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    """Return the weights that training changes."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


@contextmanager
def unadapted(model: nn.Module) -> Iterator[None]:
    """Have the model act as its base does."""
    layers = [layer for layer in model.modules() if isinstance(layer, AdaptedLinear)]
    for layer in layers:
        layer.active = False
    try:
        yield
    finally:
        for layer in layers:
            layer.active = True
