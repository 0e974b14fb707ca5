"""The options of a training run, and how it reports."""

from dataclasses import dataclass
from pathlib import Path

from stancekit.errors import InputError
from stancekit.models.runtime import Device


@dataclass(frozen=True)
class TrainingSettings:
    """`base` is a shipped model, a model folder or a hub encoder; without one, the task's own default is used.

    `rank` and `frozen_layers` shape a new adapter. A model folder keeps its own.
    """

    base: str | None = None
    epochs: int = 3
    learning_rate: float = 5e-4
    batch_tokens: int = 1024
    rank: int = 16
    frozen_layers: int = 2
    dev_share: float = 0.15
    seed: int = 0
    device: Device = "auto"

    def __post_init__(self) -> None:
        for name, valid, allowed in (
            ("epochs", self.epochs >= 1, "1 or more"),
            ("learning_rate", 0 < self.learning_rate < 1, "between 0 and 1"),
            ("batch_tokens", self.batch_tokens >= 1, "1 or more"),
            ("rank", 1 <= self.rank <= 256, "from 1 to 256"),
            ("frozen_layers", self.frozen_layers >= 0, "0 or more"),
            ("dev_share", 0 < self.dev_share <= 0.5, "above 0 and at most 0.5"),
        ):
            if not valid:
                raise InputError(f"{name.replace('_', '-')} is {getattr(self, name)}. Make it {allowed}.")


@dataclass(frozen=True)
class Trained:
    """A new model folder, and its scores on the dev rows before and after training."""

    folder: Path
    before: dict[str, float]
    after: dict[str, float]

    @staticmethod
    def headline(scores: dict[str, float]) -> str:
        """Return the main scores on one line."""
        main = ("macro-F1", "F_avg, pooled", "token F1", "span F1", "pair F1")
        return "; ".join(f"{name} {100 * score:.1f}" for name, score in scores.items() if name.startswith(main))


class Monitor:
    """Hears how a run is going. This one is silent; subclass it to show or log."""

    def say(self, message: str) -> None:
        """Take a line for the user."""

    def progress(self, stage: str, done: int, total: int, loss: float | None = None) -> None:
        """Take a stage's progress."""
