"""LOGIC's losses. The four tasks that read the same input share one pass of the encoder."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from stancekit.examples import StanceExample
from stancekit.results import LABELS, Label
from stancekit.stance.logic.network import Encoded, LogicNetwork
from stancekit.stance.logic.template import LENGTHS, Length
from stancekit.training.settings import LogicLosses


@dataclass(frozen=True)
class Lesson:
    """One row in tokens. `reasons` has the kinds of rationale that it can teach."""

    example: StanceExample
    post: list[int]
    knowledge: str | None
    reasons: dict[Length, list[int]]


def likelihood(log_probabilities: Tensor) -> Tensor:
    """Equations 2, 3 and 5: the negative log-likelihood of an output, given each of its tokens' log-probability."""
    return -log_probabilities.sum()


def unlikelihood(log_probabilities: Tensor, wrong: int) -> Tensor:
    """Equation 4: the token at `wrong` should be unlikely, and all the others likely."""
    others = likelihood(log_probabilities) + log_probabilities[wrong]
    return others - torch.log(-torch.expm1(log_probabilities[wrong]).clamp(max=-1e-6))


class LogicObjective:
    """Equation 6. A row's knowledge is sometimes hidden, so that the model also works on a target that has none."""

    def __init__(self, network: LogicNetwork, lessons: Sequence[Lesson], weights: LogicLosses, dropout: bool) -> None:
        self._network, self._lessons, self._weights, self._dropout = network, lessons, weights, dropout
        # Knowledge is left out of the lengths, so that the runs of an ablation have the same batches.
        self.lengths = [len(network.template.ask_stance(one.example.target, one.post, None)) for one in lessons]

    def loss(self, indexes: Sequence[int]) -> Tensor:
        """Return the weighted sum of the losses."""
        lessons, generator = [self._lessons[index] for index in indexes], random.Random(str(indexes))
        hidden = [generator.random() < self._weights.hide_knowledge for _ in lessons]
        wrong = [generator.choice([label for label in LABELS if label != one.example.label]) for one in lessons]
        self._network.train(self._dropout)
        try:
            parts = self.parts(lessons, hidden, wrong)
        finally:
            self._network.eval()
        return torch.stack([getattr(self._weights, name) * part for name, part in parts.items()]).sum()

    def parts(self, lessons: Sequence[Lesson], hidden: Sequence[bool], wrong: Sequence[Label]) -> dict[str, Tensor]:
        """Return each loss that is switched on, summed over the rows. `wrong` has the labels to make unlikely."""
        network, template, weights = self._network, self._network.template, self._weights
        rows, end = [lesson.example for lesson in lessons], [template.end]
        filled = [template.filled(row.target, row.label) for row in rows]
        encoded = network.encode(
            [
                template.ask_stance(one.example.target, one.post, None if hide else one.knowledge)
                for one, hide in zip(lessons, hidden, strict=True)
            ]
        )
        # This first decoding also projects the encoder's states for every layer, which the later ones reuse.
        losses = {"stance": [likelihood(one) for one in self._rate(encoded, [tokens + end for tokens in filled])]}
        if weights.unlikelihood:
            outputs = [template.filled(row.target, label) + end for row, label in zip(rows, wrong, strict=True)]
            losses["unlikelihood"] = [
                unlikelihood(one, len(template.opening(row.target)))
                for row, one in zip(rows, self._rate(encoded, outputs), strict=True)
            ]
        for length in LENGTHS:
            taught = [number for number, lesson in enumerate(lessons) if length in lesson.reasons]
            if taught and getattr(weights, length):
                outputs = [[*filled[at], template.markers[length], *lessons[at].reasons[length], *end] for at in taught]
                losses[length] = [self._written(one) for one in self._rate(encoded.select(taught), outputs)]
        if weights.target:
            encoded = network.encode([template.ask_target(one.example.label, one.post) for one in lessons])
            losses["target"] = [self._written(one) for one in self._rate(encoded, [tokens + end for tokens in filled])]
        return {name: torch.stack(some).sum() for name, some in losses.items()}

    def _written(self, log_probabilities: Tensor) -> Tensor:
        return likelihood(log_probabilities) / (len(log_probabilities) if self._weights.per_token else 1)

    def _rate(self, encoded: Encoded, outputs: Sequence[list[int]]) -> Sequence[Tensor]:
        """Return the log-probability of each output's tokens, less the added ones: those are given, never written."""
        network, added = self._network, min(self._network.template.markers.values())
        states = network.decode(encoded, [[network.template.start, *output[:-1]] for output in outputs])
        places = [[at for at, token in enumerate(output) if token < added] for output in outputs]
        rows = [row for row, some in enumerate(places) for _ in some]
        tokens = [outputs[row][at] for row, some in enumerate(places) for at in some]
        logits = network.logits(states[rows, [at for some in places for at in some]])
        losses = torch.nn.functional.cross_entropy(logits, torch.tensor(tokens, device=logits.device), reduction="none")
        return torch.split(-losses, [len(some) for some in places])
