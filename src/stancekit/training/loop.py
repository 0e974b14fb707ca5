"""The one training loop. A method brings its examples and its loss; this brings batches, a schedule and resuming."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from stancekit.errors import StancekitError
from stancekit.models.batching import group_by_length
from stancekit.training.settings import Monitor, TrainingSettings

_BATCHES_PER_STEP = 2
_WARM_UP = 0.06
_CHECKPOINT_SECONDS = 20


class Objective(Protocol):
    """What a method trains on."""

    @property
    def lengths(self) -> Sequence[int]:
        """Each example's length in tokens."""

    def loss(self, indexes: Sequence[int]) -> Tensor:
        """Return the summed loss of these examples."""


def fit(
    groups: Iterable[tuple[Iterable[nn.Parameter], float]],
    objective: Objective,
    settings: TrainingSettings,
    checkpoint: Path,
    monitor: Monitor,
) -> None:
    """Train groups of weights, each at a multiple of the learning rate, carrying on from `checkpoint` if it exists."""
    rates = [{"params": list(weights), "peak": settings.learning_rate * factor} for weights, factor in groups]
    optimizer = torch.optim.AdamW(rates, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    steps = plan_steps(objective.lengths, settings)
    # Dividing by the mean step size, not each step's own, makes a long example count as much as a short one.
    step_size = sum(len(batch) for step in steps for batch in step) / len(steps)
    done = _restore(checkpoint, weights, optimizer)
    if done:
        monitor.say(f"Resuming at step {done:,} of {len(steps):,}.")
    saved = time.monotonic()
    for number in range(done, len(steps)):
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min((number + 1) / (_WARM_UP * len(steps) + 1), 1 - number / len(steps))
        loss = sum(_backward(objective.loss, batch, step_size) for batch in steps[number])
        if not nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise StancekitError(f"Training diverged at learning rate {settings.learning_rate}. Try a lower one.")
        optimizer.step()
        optimizer.zero_grad()
        if time.monotonic() - saved > _CHECKPOINT_SECONDS or number + 1 == len(steps):
            _save(checkpoint, weights, optimizer, number + 1)
            saved = time.monotonic()
        monitor.progress("Training", number + 1, len(steps), loss)


def plan_steps(lengths: Sequence[int], settings: TrainingSettings) -> list[list[list[int]]]:
    """Return each step's batches of example indexes. A batch has like lengths; a step mixes batches."""
    generator = random.Random(settings.seed)
    # A small file gets smaller batches, or its few steps would teach nothing.
    budget = min(settings.batch_tokens, max(128, sum(lengths) // 256))
    batches: list[list[int]] = []
    for _ in range(settings.epochs):
        order = generator.sample(range(len(lengths)), len(lengths))
        epoch = [[order[at] for at in group] for group in group_by_length([lengths[at] for at in order], budget)]
        batches += generator.sample(epoch, len(epoch))
    return [batches[start : start + _BATCHES_PER_STEP] for start in range(0, len(batches), _BATCHES_PER_STEP)]


def _backward(loss_of: Callable[[Sequence[int]], Tensor], batch: Sequence[int], step_size: float) -> float:
    loss = loss_of(batch) / step_size
    loss.backward()
    return loss.item()


def _save(checkpoint: Path, weights: list[Tensor], optimizer: torch.optim.Optimizer, done: int) -> None:
    draft = checkpoint.with_suffix(".draft")
    torch.save({"done": done, "weights": weights, "optimizer": optimizer.state_dict()}, draft)
    draft.replace(checkpoint)


@torch.no_grad()
def _restore(checkpoint: Path, weights: list[Tensor], optimizer: torch.optim.Optimizer) -> int:
    if not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for weight, stored in zip(weights, state["weights"], strict=True):
        weight.copy_(stored)
    optimizer.load_state_dict(state["optimizer"])
    return int(state["done"])
