"""Stance from LOGIC: the three label words are scored in one decoder pass, and a rationale is written on request."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field

from stancekit.errors import InputError
from stancekit.examples import target_key
from stancekit.llm.asking import Asker
from stancekit.metrics.calibration import softmax
from stancekit.models.batching import group_by_length
from stancekit.models.folder import ModelFolder, Record, WriterManifest
from stancekit.models.runtime import Device, choose_device
from stancekit.results import LABELS, Failure, StanceResult, rounded_shares
from stancekit.stance.encoder import combine_windows
from stancekit.stance.logic.network import LogicNetwork
from stancekit.stance.logic.rationale import Draft, quoted_evidence, write
from stancekit.stance.logic.template import Length

Encyclopedia = Callable[[Sequence[str]], Sequence[str | Failure]]


class LogicSettings(Record):
    """The `settings` of a LOGIC model's manifest. `longest` has the tokens of each kind of rationale that it learnt.

    A text of fewer tokens than `shortest` is judged without knowledge. A model that has seen only long texts takes the
    knowledge for a part of a short one, and finds a stance in it.
    """

    temperature: float = 1.0
    longest: dict[Length, int] = Field(default_factory=dict)
    shortest: int = 0
    knowledge: dict[str, str] = Field(default_factory=dict)


class LogicStance:
    """A target that the model has no knowledge of gets it from `encyclopedia`, or is judged without."""

    encyclopedia: Encyclopedia | None = None
    asker: Asker | None = None
    seen: frozenset[str] = frozenset()

    def __init__(self, network: LogicNetwork, settings: LogicSettings, explain: Length | None = None) -> None:
        if explain and explain not in settings.longest:
            kinds = f"--explain {' or '.join(settings.longest)}" if settings.longest else "it without --explain"
            raise InputError(f"The model was trained on no {explain} rationales. Use {kinds}.")
        self.network, self.settings, self._explain = network, settings, explain
        self.description: dict[str, Any] = {"method": "logic", "explain": explain, "precision": network.precision}
        self.chunk = 128 if explain else 512
        self._lock = threading.Lock()

    @classmethod
    def load(cls, folder: ModelFolder[WriterManifest], device: Device, explain: Length | None) -> Self:
        """Load a model folder."""
        network = LogicNetwork.from_folder(folder, choose_device(device))
        method = cls(network, LogicSettings(**folder.manifest.settings), explain)
        method.description |= folder.describe()
        method.seen = folder.trained_on
        return method

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[StanceResult]:
        """Judge each text on the target beside it."""
        template, knowledge = self.network.template, self._knowledge(targets)
        results: dict[int, StanceResult] = {}
        windows: dict[int, list[list[int]]] = {}
        for index, (passage, target) in enumerate(zip(template.splitter.passages(texts), targets, strict=True)):
            known = knowledge[target]
            if isinstance(known, Failure):
                results[index] = StanceResult(texts[index], target, error=known.error, retryable=known.retryable)
            else:
                known = known if len(passage.ids) >= self.settings.shortest else None
                windows[index] = [template.ask_stance(target, passage.ids[cut], known) for cut in passage.windows]
        with self._lock, torch.inference_mode():
            logits = iter(self._score([(ids, targets[index]) for index, some in windows.items() for ids in some]))
            drafts = {}
            for index, some in windows.items():
                by_window = softmax(np.stack([next(logits) for _ in some]) / self.settings.temperature)
                label, shares = rounded_shares(combine_windows(by_window).tolist())
                results[index] = StanceResult(texts[index], targets[index], label, shares)
                if self._explain:
                    opening = [*template.filled(targets[index], label), template.markers[self._explain]]
                    drafts[index] = Draft(
                        texts[index], targets[index], some[by_window[:, LABELS.index(label)].argmax()], opening
                    )
            if self._explain:
                rationales = write(self.network, list(drafts.values()), self.settings.longest[self._explain])
                for index, rationale in zip(drafts, rationales, strict=True):
                    evidence = quoted_evidence(results[index], rationale)
                    results[index] = replace(results[index], rationale=rationale, evidence=evidence)
        return [results[index] for index in range(len(texts))]

    def _knowledge(self, targets: Sequence[str]) -> dict[str, str | Failure | None]:
        found: dict[str, str | Failure | None] = {}
        for target in dict.fromkeys(targets):
            problem = self.network.template.target_problem(target)
            found[target] = Failure(problem) if problem else self.settings.knowledge.get(target_key(target))
        if self.encyclopedia and (new := [target for target, known in found.items() if known is None]):
            found.update(zip(new, self.encyclopedia(new), strict=True))
        return found

    def _score(self, asked: Sequence[tuple[list[int], str]]) -> np.ndarray:
        network, template = self.network, self.network.template
        logits = np.empty((len(asked), len(LABELS)))
        openings = {target: [template.start, *template.opening(target)] for target in {one for _, one in asked}}
        for group in group_by_length([len(ids) for ids, _ in asked], network.batch_tokens):
            written = [openings[asked[index][1]] for index in group]
            states = network.decode(network.encode([asked[index][0] for index in group]), written)
            last = states[range(len(group)), [len(one) - 1 for one in written]]
            logits[group] = network.logits(last, template.label_ids).cpu().numpy()
        return logits
