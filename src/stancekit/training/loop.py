"""The one training loop. A method brings its examples and its loss; this brings batches, a schedule and resuming."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from stancekit.errors import StancekitError
from stancekit.models.batching import group_by_length
from stancekit.training.settings import Monitor, TrainingSettings

_CHECKPOINT_SECONDS = 20
Step = list[list[int]]  # batches of example indexes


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
    *,
    judge: Callable[[], float] | None = None,
    half: bool = False,
) -> None:
    """Train groups of weights, each at a multiple of the learning rate, carrying on from `checkpoint` if it exists.

    With `judge`, the weights end as they were after the epoch that it scored highest. `half` says that the loss is
    computed in f16, whose small gradients vanish unless it is scaled.
    """
    rates = [{"params": list(weights), "peak": settings.learning_rate * factor} for weights, factor in groups]
    optimizer = torch.optim.AdamW(rates, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    scaler = torch.amp.GradScaler(weights[0].device.type, init_scale=1024, enabled=half)
    epochs = plan_epochs(objective.lengths, settings)
    steps, epoch_ends = [step for epoch in epochs for step in epoch], set(accumulate(map(len, epochs)))
    # Dividing by the mean step size, not each step's own, makes a long example count as much as a short one.
    step_size = sum(len(batch) for step in steps for batch in step) / len(steps)
    state = _restore(checkpoint, weights, optimizer)
    if state["done"]:
        monitor.say(f"Resuming at step {state['done']:,} of {len(steps):,}.")
    saved = time.monotonic()
    for number in range(state["done"], len(steps)):
        share = min((number + 1) / (settings.warm_up * len(steps) + 1), 1 - number / len(steps))
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * share
        loss = sum(_backward(objective.loss(batch) / step_size, scaler) for batch in steps[number])
        scaler.unscale_(optimizer)
        # An overflow in f16 only makes the scaler skip the step and halve its scale, until that has no room left.
        if not nn.utils.clip_grad_norm_(weights, 1.0).isfinite() and scaler.get_scale() <= 1:
            raise StancekitError(f"Training diverged at learning rate {settings.learning_rate}. Try a lower one.")
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        state["done"] = number + 1
        if judge and number + 1 in epoch_ends and (score := judge()) >= state["score"]:
            state |= {"score": score, "best": [weight.detach().clone() for weight in weights]}
        if time.monotonic() - saved > _CHECKPOINT_SECONDS or number + 1 == len(steps):
            _save(checkpoint, state | {"weights": weights, "optimizer": optimizer.state_dict()})
            saved = time.monotonic()
        monitor.progress("Training", number + 1, len(steps), loss)
    if state["best"]:
        _assign(weights, state["best"])


def plan_epochs(lengths: Sequence[int], settings: TrainingSettings) -> list[list[Step]]:
    """Return each epoch's steps. A batch has like lengths, unless `batch_rows` is set; a step mixes batches."""
    generator = random.Random(settings.seed)
    # A small file gets smaller batches, or its few steps would teach nothing.
    budget = min(settings.batch_tokens, max(128, sum(lengths) // 256))
    epochs = []
    for _ in range(settings.epochs):
        order = generator.sample(range(len(lengths)), len(lengths))
        if settings.batch_rows:
            batches = _cut(order, settings.batch_rows)
        else:
            batches = [[order[at] for at in group] for group in group_by_length([lengths[at] for at in order], budget)]
        epochs.append(_cut(generator.sample(batches, len(batches)), settings.batches_per_step))
    return epochs


def _cut(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _backward(loss: Tensor, scaler: torch.amp.GradScaler) -> float:
    scaler.scale(loss).backward()
    return loss.item()


def _save(checkpoint: Path, state: dict[str, Any]) -> None:
    draft = checkpoint.with_suffix(".draft")
    torch.save(state, draft)
    draft.replace(checkpoint)


def _restore(checkpoint: Path, weights: list[Tensor], optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    if not checkpoint.exists():
        return {"done": 0, "score": -1.0, "best": []}
    state: dict[str, Any] = torch.load(checkpoint, map_location="cpu", weights_only=True)
    _assign(weights, state.pop("weights"))
    optimizer.load_state_dict(state.pop("optimizer"))
    return state


@torch.no_grad()
def _assign(weights: list[Tensor], values: list[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=True):
        weight.copy_(value)
