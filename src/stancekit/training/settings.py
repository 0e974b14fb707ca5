"""The options of a training run, and how it reports."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from stancekit.errors import InputError
from stancekit.models.runtime import Device, Precision

# What a student's teacher labels, and the share of those labels that the two together should give.
DISTILLED_ROWS, AGREEMENT = 12_000, 0.85
PRESETS: dict[str, dict[str, Any]] = {
    "logic-lora": {"epochs": 3, "learning_rate": 7e-4, "batch_tokens": 1536},
    "logic-paper": {
        **{"rank": 0, "dropout": 0.1, "epochs": 30, "learning_rate": 5e-6},
        **{"batch_rows": 8, "batches_per_step": 4, "warm_up": 0.1},
    },
    "student": {"rank": 32, "epochs": 4, "learning_rate": 1.2e-3},
    "llm-lora": {"epochs": 2, "learning_rate": 1e-3},
    "chain-paper": {
        **{"rank": 8, "alpha": 16, "dropout": 0.1, "epochs": 10, "learning_rate": 5e-5},
        **{"batch_rows": 2, "batches_per_step": 1, "precision": "f16"},
    },
    "spans-paper": {
        **{"rank": 64, "alpha": 16, "dropout": 0.1, "epochs": 10, "learning_rate": 1e-4},
        **{"batch_rows": 2, "batches_per_step": 8},
    },
}


@dataclass(frozen=True)
class TrainingSettings:
    """`base` is a shipped model, a model folder or a hub encoder; without one, the task's own default is used.

    `rank` and `frozen_layers` shape a new adapter. A model folder keeps its own. With `batch_rows`, batches have that
    many random rows in place of `batch_tokens` of like rows. The last group is for LOGIC and LLMs alone: an adapter is
    scaled by `alpha` over its rank, and for LOGIC a rank of 0 tunes every weight.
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
    batch_rows: int | None = None
    batches_per_step: int = 2
    warm_up: float = 0.06

    alpha: float | None = None
    dropout: float = 0.0
    precision: Precision = "auto"

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """Return a paper's settings, or ours for LOGIC or an LLM."""
        if name not in PRESETS:
            raise InputError(f"There is no preset {name!r}. Name one of {', '.join(PRESETS)}.")
        return cls(**PRESETS[name] | changes)

    @property
    def scale(self) -> float:
        """The factor on an adapter's output."""
        return self.alpha / self.rank if self.alpha and self.rank else 1.0

    def __post_init__(self) -> None:
        for name, valid, allowed in (
            ("epochs", self.epochs >= 1, "1 or more"),
            ("learning_rate", 0 < self.learning_rate < 1, "between 0 and 1"),
            ("batch_tokens", self.batch_tokens >= 1, "1 or more"),
            ("rank", 0 <= self.rank <= 256, "from 0 to 256"),
            ("batch_rows", self.batch_rows is None or self.batch_rows >= 1, "1 or more"),
            ("batches_per_step", self.batches_per_step >= 1, "1 or more"),
            ("warm_up", 0 <= self.warm_up < 1, "from 0 to below 1"),
            ("alpha", self.alpha is None or self.alpha > 0, "above 0"),
            ("dropout", 0 <= self.dropout < 1, "from 0 to below 1"),
            ("frozen_layers", self.frozen_layers >= 0, "0 or more"),
            ("dev_share", 0 < self.dev_share <= 0.5, "above 0 and at most 0.5"),
        ):
            if not valid:
                raise InputError(f"{name.replace('_', '-')} is {getattr(self, name)}. Make it {allowed}.")


@dataclass(frozen=True)
class LogicLosses:
    """The weight of each of LOGIC's losses; 0 switches one off.

    With `per_token`, the target and the rationales count by their mean over tokens. The paper's equations sum them,
    which lets one rationale outweigh a hundred labels. `hide_knowledge` is the share of rows shown without theirs.
    """

    stance: float = 1.0
    target: float = 1.0
    unlikelihood: float = 0.5
    short: float = 3.0
    long: float = 3.0
    per_token: bool = True
    hide_knowledge: float = 0.3

    def __post_init__(self) -> None:
        weights = self.stance, self.target, self.unlikelihood, self.short, self.long
        if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
            raise InputError(f"The losses' weights are {weights}. Make each 0 or more, and one above 0.")
        if not 0 <= self.hide_knowledge <= 1:
            raise InputError(f"hide-knowledge is {self.hide_knowledge}. Make it from 0 to 1.")


@dataclass(frozen=True)
class Trained:
    """A new model folder, and its scores on the dev rows before and after training."""

    folder: Path
    before: dict[str, float]
    after: dict[str, float]

    def record(self, settings: dict[str, Any], rows: int) -> dict[str, Any]:
        """Return the manifest's note of how the model was made."""
        return {"settings": settings, "rows": rows, "dev_before": self.before, "dev_after": self.after}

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
