"""Stance from one pass of an encoder over the text and a short statement about the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stancekit.metrics.calibration import Floats, softmax
from stancekit.models.encoder import Encoder
from stancekit.models.folder import Record
from stancekit.models.runtime import Outputs
from stancekit.models.tokens import LONGEST_INPUT, Frame, Passage
from stancekit.results import LABELS, StanceResult, rounded_shares
from stancekit.stance.evidence import select_evidence


class StanceSettings(Record):
    """The `settings` of a stance model's manifest."""

    hypothesis: str = "The author supports {target}."
    temperature: float = 1.0


class EncoderStance:
    """The default stance method."""

    def __init__(
        self,
        encoder: Encoder,
        settings: StanceSettings,
        description: dict[str, Any] | None = None,
        seen: frozenset[str] = frozenset(),
    ) -> None:
        self.encoder, self.settings, self.seen = encoder, settings, seen
        self.description = {"method": "encoder", "prompt": settings.hypothesis, **(description or {})}

    def frames(self, targets: Sequence[str]) -> list[Frame]:
        """Return what surrounds the text for each target."""
        frames = {
            target: self.encoder.splitter.frame(self.settings.hypothesis.format(target=target.strip().rstrip(".")))
            for target in set(targets)
        }
        return [frames[target] for target in targets]

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[StanceResult]:
        """Judge each text on the target beside it."""
        passages, frames = self.encoder.splitter.passages(texts), self.frames(targets)
        room = LONGEST_INPUT - self.encoder.splitter.window
        usable = [index for index, frame in enumerate(frames) if len(frame) <= room]
        outputs = self.encoder.read([passages[index] for index in usable], [frames[index] for index in usable])
        by_index = dict(zip(usable, outputs, strict=True))
        return [
            self._result(passages[index], target, by_index[index])
            if index in by_index
            else StanceResult(
                texts[index], target, error=f"The target takes {len(frames[index])} tokens of {room}. Shorten it."
            )
            for index, target in enumerate(targets)
        ]

    def _result(self, passage: Passage, target: str, windows: list[Outputs]) -> StanceResult:
        by_window = softmax(np.stack([window.row for window in windows]) / self.settings.temperature)
        label, by_label = rounded_shares(combine_windows(by_window).tolist())
        support = by_window[:, LABELS.index(label)]
        evidence = () if label == "none" else select_evidence(passage, target, windows, support, label)
        return StanceResult(passage.reading.text, target, label, by_label, evidence)


def combine_windows(by_window: Floats) -> Floats:
    """Give a text one set of probabilities.

    An author who takes a side anywhere has taken one, so `none` is as likely as in the most committed window. The
    windows then vote on which side, each weighted steeply by how committed it is, so that many neutral ones cannot
    outvote the one that speaks.
    """
    sided = by_window[:, :2].sum(axis=1)
    votes = (sided / sided.max()) ** 4 @ by_window[:, :2]
    return np.append(votes / votes.sum() * sided.max(), by_window[:, 2].min())
