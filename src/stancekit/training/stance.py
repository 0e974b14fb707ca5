"""Fitting a stance model."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stancekit.detectors import StanceDetector
from stancekit.errors import InputError
from stancekit.examples import StanceExample
from stancekit.metrics.calibration import Floats, softmax
from stancekit.models.batching import pad
from stancekit.models.folder import SHIPPED
from stancekit.models.tokens import LONGEST_INPUT, Ids
from stancekit.results import LABELS
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.training.apprentice import Apprentice
from stancekit.training.evidence import fit_evidence
from stancekit.training.loop import fit
from stancekit.training.settings import Monitor, Trained, TrainingSettings
from stancekit.training.stance_dev import calibrate, predict, score, split_stances
from stancekit.training.workshop import check_destination, work_folder

Goals = dict[tuple[str, str], Floats]

_NEUTRAL_SHARE = 0.2
_NEUTRAL_OPENINGS = ("", "", "", "Breaking: ", "Update: ", "Quick question. ", "@newsdesk ", "New post: ", "fyi ")
_NEUTRAL_FORMS = (
    "What do people here think about {}?",
    "Does anyone know where I can read more about {}?",
    "A new poll finds the public split on {}.",
    "Tonight's programme looks at {}. Starts at 8.",
    "Supporters and critics of {} both spoke at the hearing.",
    "Five things to know about {} this week",
    "Officials are expected to comment on {} on Tuesday.",
    "I have to write an essay on {} and haven't picked a side yet",
    "The report on {} will be published next month.",
    "just saw {} trending, what happened?",
    "Live coverage of the debate over {} continues on our site",
    "Some call it a triumph and others a disaster: the argument over {}, explained",
)


def train_stance(
    examples: Sequence[StanceExample],
    out: str | Path,
    *,
    dev: Sequence[StanceExample] | None = None,
    settings: TrainingSettings | None = None,
    evidence_trials: int | None = None,
    monitor: Monitor | None = None,
) -> Trained:
    """Fit a model folder at `out`. Called again after an interruption, it carries on.

    Without `dev`, some texts are held out to set the temperature and to score on. `evidence_trials` is how many
    deletion experiments teach the evidence head; by default, a number that suits the data.
    """
    settings, monitor, out = settings or TrainingSettings(), monitor or Monitor(), Path(out)
    check_destination(out)
    train, dev = split_stances(examples, dev, settings, monitor)
    apprentice = Apprentice.start(settings.base or str(SHIPPED / "stance"), "stance", settings, len(LABELS), 2)
    apprentice.borrow_entailment_head()
    parent = apprentice.parent
    method = EncoderStance(apprentice.encoder, StanceSettings(**(parent.manifest.settings if parent else {})))
    job = train, replace(settings, base=apprentice.origin)
    with work_folder(out, job, train + dev, apprentice.trained_on) as (checkpoint, draft):
        before = score(predict(method, dev), dev)
        monitor.say(f"Before: {Trained.headline(before)}")
        goals = _tally(train)
        if all(example.label != "none" for example in train):
            monitor.say("No row is labelled none, so the model is taught to keep that label for neutral text.")
            goals = _keep_none(goals, method if parent else None, settings.seed)
        objective = _StanceObjective(apprentice, method, goals)
        fit(apprentice.groups(head_factor=1), objective, settings, checkpoint, monitor)
        temperature, results = calibrate(predict(method, dev), dev, method.settings.temperature)
        method.settings = method.settings.model_copy(update={"temperature": temperature})
        if evidence_trials is None:
            evidence_trials = min(len(goals) * (1 if parent else 4), 20_000)
        fit_evidence(apprentice, method, list(goals), evidence_trials, settings.seed, monitor)
        trained = Trained(out, before, score(results, dev))
        monitor.say(f"After: {Trained.headline(trained.after)}")
        apprentice.save(draft, "stance", method.settings, asdict(settings), len(train), trained)
    return trained


class _StanceObjective:
    """Cross-entropy against each row's share of votes. Of a long text, the most committed window learns."""

    def __init__(self, apprentice: Apprentice, method: EncoderStance, goals: Goals) -> None:
        self._apprentice = apprentice
        passages = apprentice.encoder.splitter.passages([text for text, _ in goals])
        frames = method.frames([target for _, target in goals])
        self._windows = [
            [frame.around(passage.ids[cut]) for cut in passage.windows]
            for passage, frame in zip(passages, frames, strict=True)
        ]
        self._goals = np.array(list(goals.values()), dtype=np.float32)
        self.lengths = [len(windows[0]) for windows in self._windows]
        if max(self.lengths) >= LONGEST_INPUT:
            target = list(goals)[int(np.argmax(self.lengths))][1]
            raise InputError(f"The target {target[:40]!r} leaves no room in {LONGEST_INPUT} tokens. Shorten it.")

    def loss(self, indexes: Sequence[int]) -> Tensor:
        runtime = self._apprentice.runtime
        logits, _ = runtime.forward(*pad([self._most_committed(self._windows[index]) for index in indexes]))
        return torch.nn.functional.cross_entropy(logits, runtime.tensor(self._goals[list(indexes)]), reduction="sum")

    def _most_committed(self, windows: list[Ids]) -> Ids:
        if len(windows) == 1:
            return windows[0]
        return windows[np.argmin([softmax(outputs.row)[2] for outputs in self._apprentice.encoder.run(windows)])]


def _tally(examples: Sequence[StanceExample]) -> Goals:
    votes: Goals = defaultdict(lambda: np.zeros(len(LABELS)))
    for example in examples:
        votes[example.text, example.target][LABELS.index(example.label)] += 1
    return {pair: counts / counts.sum() for pair, counts in votes.items()}


def _keep_none(goals: Goals, teacher: EncoderStance | None, seed: int) -> Goals:
    """Add neutral sentences about the file's targets, and leave each row half the doubt that the first model had."""
    generator, pairs = random.Random(seed), list(goals)
    neutral = [
        (generator.choice(_NEUTRAL_OPENINGS) + generator.choice(_NEUTRAL_FORMS).format(target), target)
        for _, target in generator.choices(pairs, k=round(_NEUTRAL_SHARE * len(pairs)))
    ]
    none = np.eye(len(LABELS))[2]
    if teacher:
        for pair, result in zip(pairs, StanceDetector(teacher).predict(*zip(*pairs, strict=True)), strict=True):
            doubt = result.probabilities["none"] / 2 if result.probabilities else 0
            goals[pair] = (1 - doubt) * goals[pair] + doubt * none
    return dict.fromkeys(neutral, none) | goals
