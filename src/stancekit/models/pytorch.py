"""The PyTorch runtime, for GPUs and for a network that is being trained."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stancekit.models.lora import AdaptedLinear
from stancekit.models.network import Network
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import Ids


class TorchRuntime:
    """Moves a network to a device and runs it there, in bf16 where the hardware has it and otherwise in fp32."""

    def __init__(self, network: Network, device: str) -> None:
        self.network, self.device = network.to(device), device
        self.batch_tokens = 32_768 if device == "cuda" else 1024
        self.precision = "bf16" if has_bf16(device) else "f32"
        if self.precision == "bf16":  # Autocast would otherwise convert every frozen matrix again for every batch.
            for layer in network.encoder.modules():
                if isinstance(layer, nn.Linear | AdaptedLinear):
                    layer.weight.data = layer.weight.data.bfloat16()

    def tensor(self, values: object) -> Tensor:
        """Put values on the device."""
        return torch.as_tensor(values).to(self.device, non_blocking=True)

    def states(self, ids: Ids, mask: Ids) -> tuple[Tensor, Tensor]:
        """Return what the network's two heads read, for one padded batch."""
        with torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bf16"):
            pooled, tokens = self.network.states(self.network.embed(self.tensor(ids)), self.tensor(mask))
        return pooled.float(), tokens.float()

    def forward(self, ids: Ids, mask: Ids) -> tuple[Tensor, Tensor]:
        """Return the row and token outputs of one padded batch, with gradients."""
        pooled, tokens = self.states(ids, mask)
        return self.network.row_head(pooled), self.network.token_head(tokens)

    @torch.no_grad()
    def run(self, batches: Sequence[tuple[Ids, Ids]]) -> list[Outputs]:
        """Return the network's outputs for each padded batch."""
        queued = [self.forward(ids, mask) for ids, mask in batches]
        return [Outputs(row.cpu().numpy(), tokens.cpu().numpy()) for row, tokens in queued]


def has_bf16(device: str) -> bool:
    """Say whether the hardware computes in bf16."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
