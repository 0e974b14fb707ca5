"""An encoder in training: its starting point, its weights, and saving it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from torch import nn

from stancekit.errors import InputError
from stancekit.models.backbone import CHECKPOINT, KNOWN_BACKBONES, backbone_file, pin_backbone
from stancekit.models.encoder import Encoder
from stancekit.models.folder import MANIFEST, SHIPPED, Architecture, Kind, Manifest, ModelFolder, Record
from stancekit.models.network import Network
from stancekit.models.pytorch import TorchRuntime
from stancekit.models.runtime import choose_device
from stancekit.models.tokens import Splitter
from stancekit.training.export import export
from stancekit.training.settings import Trained, TrainingSettings

WINDOW = 256


@dataclass(frozen=True)
class Apprentice:
    """The network being trained, ready to run. `parent` is the model folder that it started from, if any."""

    network: Network
    runtime: TorchRuntime
    encoder: Encoder
    parent: ModelFolder[Manifest] | None

    @classmethod
    def start(cls, base: str, kind: Kind, settings: TrainingSettings, row_outputs: int, token_outputs: int) -> Self:
        """Continue a shipped model or a model folder, or put a new adapter on a hub encoder."""
        torch.manual_seed(settings.seed)
        ours = any((path / MANIFEST).is_file() for path in (Path(base), SHIPPED / base))
        parent = ModelFolder.find(base, kind) if ours else None
        if parent and not isinstance(parent.manifest, Manifest):
            raise InputError(f"{base} is not an encoder's folder, so training cannot continue it. Name another base.")
        if parent:
            network = Network.from_folder(parent)
        else:
            architecture = Architecture(
                backbone=pin_backbone(base),
                rank=settings.rank,
                frozen_layers=settings.frozen_layers,
                row_outputs=row_outputs,
                token_outputs=token_outputs,
                window=WINDOW,
            )
            network = Network(architecture)
        runtime = TorchRuntime(network, choose_device(settings.device))
        return cls(
            network,
            runtime,
            Encoder(Splitter(network.architecture.backbone, network.architecture.window), runtime),
            parent,
        )

    @property
    def origin(self) -> str:
        """Name the starting point, without any path."""
        if self.parent:
            return f"{self.parent.path.name}@{self.parent.fingerprint}"
        return self.network.architecture.backbone.public_name

    @property
    def trained_on(self) -> frozenset[str]:
        """The digests of the texts that the starting point was fitted to."""
        return self.parent.trained_on if self.parent else frozenset()

    def groups(self, head_factor: float) -> list[tuple[list[nn.Parameter], float]]:
        """Return the trained weights, with the multiple of the learning rate that each part gets."""
        network = self.network
        return [
            ([weight for weight in network.encoder.parameters() if weight.requires_grad], 1.0),
            (list(network.pooler.parameters()), 0.1),
            ([*network.row_head.parameters(), *network.token_head.parameters()], head_factor),
        ]

    @torch.no_grad()
    def borrow_entailment_head(self) -> None:
        """On a known backbone, start `favor` from entailment, and `against` and `none` from its absence."""
        backbone = self.network.architecture.backbone
        if self.parent or backbone not in KNOWN_BACKBONES:
            return
        with safe_open(backbone_file(backbone, CHECKPOINT), "pt") as checkpoint:
            for part in ("weight", "bias"):
                getattr(self.network.pooler, part).copy_(checkpoint.get_tensor(f"pooler.dense.{part}"))
                getattr(self.network.row_head, part).copy_(checkpoint.get_tensor(f"classifier.{part}")[[0, 1, 1]] / 2)

    def save(
        self, draft: Path, kind: Kind, method: Record, settings: dict[str, Any], rows: int, trained: Trained
    ) -> None:
        """Write the model's files, with a note of how it was made."""
        architecture = self.network.architecture
        how = settings | {"base": self.origin, "rank": architecture.rank, "frozen_layers": architecture.frozen_layers}
        export(
            self.network,
            draft,
            kind=kind,
            english_only=architecture.backbone in KNOWN_BACKBONES,
            settings=method.model_dump(),
            training=trained.record(how, rows),
        )
