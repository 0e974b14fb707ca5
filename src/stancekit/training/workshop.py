"""What every encoder's training shares: its starting point, its dev split and its work folder."""

import hashlib
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from torch import nn

from stancekit.corpus.examples import Example, text_key
from stancekit.errors import InputError
from stancekit.models.backbone import CHECKPOINT, DEFAULT_BACKBONE, backbone_file, pin_backbone
from stancekit.models.encoder import Encoder
from stancekit.models.folder import MANIFEST, SHIPPED, Architecture, Kind, ModelFolder, Record
from stancekit.models.network import Network
from stancekit.models.pytorch import TorchRuntime
from stancekit.models.runtime import choose_device
from stancekit.models.tokens import Splitter
from stancekit.screening import text_problem
from stancekit.store import Workspace
from stancekit.training.export import export
from stancekit.training.settings import Monitor, Trained, TrainingSettings

WINDOW = 256
FEWEST_TEXTS = 10


@dataclass(frozen=True)
class Apprentice:
    """The network being trained, ready to run. `parent` is the model folder that it started from, if any."""

    network: Network
    runtime: TorchRuntime
    encoder: Encoder
    parent: ModelFolder | None

    @classmethod
    def start(cls, base: str, kind: Kind, settings: TrainingSettings, row_outputs: int, token_outputs: int) -> Self:
        """Continue a shipped model or a model folder, or put a new adapter on a hub encoder."""
        torch.manual_seed(settings.seed)
        ours = any((path / MANIFEST).is_file() for path in (Path(base), SHIPPED / base))
        parent = ModelFolder.find(base, kind) if ours else None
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
        return cls(network, runtime, Encoder(Splitter(network.architecture), runtime), parent)

    @property
    def origin(self) -> str:
        """Name the starting point, without any path."""
        if self.parent:
            return f"{self.parent.path.name}@{self.parent.fingerprint}"
        backbone = self.network.architecture.backbone
        return backbone.name if backbone.revision else Path(backbone.name).name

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
        """On the default backbone, start `favor` from entailment, and `against` and `none` from its absence."""
        if self.parent or self.network.architecture.backbone != DEFAULT_BACKBONE:
            return
        with safe_open(backbone_file(DEFAULT_BACKBONE, CHECKPOINT), "pt") as checkpoint:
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
            english_only=architecture.backbone == DEFAULT_BACKBONE,
            settings=method.model_dump(),
            training={"settings": how, "rows": rows, "dev_before": trained.before, "dev_after": trained.after},
        )


def usable(
    examples: Sequence[Example], monitor: Monitor, other_problem: Callable[[Example], str | None] = lambda _: None
) -> list[Example]:
    """Return the examples that a model could be asked about, and say why the others are left out."""
    problems = [text_problem(example.text, english_only=False) or other_problem(example) for example in examples]
    for problem, count in Counter(filter(None, problems)).most_common(5):
        monitor.say(f"Left out {count:,} of {len(examples):,} rows. {problem}")
    return [example for example, problem in zip(examples, problems, strict=True) if problem is None]


def split_dev(
    examples: Sequence[Example], dev: Sequence[Example] | None, settings: TrainingSettings
) -> tuple[list[Example], list[Example]]:
    """Return training and dev examples with no text on both sides. Without `dev`, a share of the texts is drawn."""
    if dev is None:
        texts = sorted({text_key(example.text) for example in examples})
        held = set(random.Random(settings.seed).sample(texts, round(len(texts) * settings.dev_share)))
        dev = [example for example in examples if text_key(example.text) in held]
    held = {text_key(example.text) for example in dev}
    train = [example for example in examples if text_key(example.text) not in held]
    count = len({text_key(example.text) for example in train})
    if count < FEWEST_TEXTS or not dev:
        raise InputError(
            f"There are {count} different texts to train on and {len(held)} to score on; training needs "
            f"{FEWEST_TEXTS} and 1. Label more rows."
        )
    return train, list(dev)


def check_destination(out: Path) -> None:
    """Refuse to write a model over anything."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists. Name a new folder, or remove it first.")


@contextmanager
def work_folder(out: Path, job: object) -> Iterator[tuple[Path, Path]]:
    """Yield a checkpoint's path and a draft folder, which becomes `out` on success.

    The checkpoint is named after `job`, so only a run with the same data and settings resumes from it.
    """
    check_destination(out)
    with Workspace(out.resolve()) as work:
        draft = work.path / "model"
        draft.mkdir(exist_ok=True)
        yield work.path / f"{hashlib.sha256(ascii(job).encode()).hexdigest()[:16]}.pt", draft
        if out.exists():
            out.rmdir()
        draft.rename(out)
