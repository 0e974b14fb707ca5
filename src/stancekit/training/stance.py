"""Fitting a stance model."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stancekit.corpus.examples import StanceExample
from stancekit.detectors import StanceDetector
from stancekit.errors import InputError
from stancekit.metrics.calibration import Floats, fit_temperature, softmax
from stancekit.metrics.stance import StanceScorer
from stancekit.models.batching import pad
from stancekit.models.folder import SHIPPED
from stancekit.models.tokens import LONGEST_INPUT, Ids
from stancekit.results import LABELS, StanceResult
from stancekit.screening import target_problem
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.training.evidence import fit_evidence
from stancekit.training.loop import fit
from stancekit.training.settings import Monitor, Trained, TrainingSettings
from stancekit.training.workshop import Apprentice, check_destination, split_dev, usable, work_folder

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
    train, dev = split_dev(_usable(examples, monitor), dev and _usable(dev, monitor), settings)
    if len({example.label for example in train}) < 2:
        raise InputError(f"Every training row is labelled {train[0].label}. Add rows of another label.")
    monitor.say(f"Training on {len(train):,} rows; scoring on {len(dev):,} rows of other texts.")
    apprentice = Apprentice.start(settings.base or str(SHIPPED / "stance"), "stance", settings, len(LABELS), 2)
    apprentice.borrow_entailment_head()
    parent = apprentice.parent
    method = EncoderStance(apprentice.encoder, StanceSettings(**(parent.manifest.settings if parent else {})))
    with work_folder(out, (train, replace(settings, base=apprentice.origin))) as (checkpoint, draft):
        dev_pairs = [(example.text, example.target) for example in dev]
        before = _score(_predict(method, dev_pairs), dev)
        monitor.say(f"Before: {Trained.headline(before)}")
        goals = _tally(train)
        if all(example.label != "none" for example in train):
            monitor.say("No row is labelled none, so the model is taught to keep that label for neutral text.")
            goals = _keep_none(goals, method if parent else None, settings.seed)
        objective = _StanceObjective(apprentice, method, goals)
        fit(apprentice.groups(head_factor=1), objective, settings, checkpoint, monitor)
        temperature, results = _calibrate(_predict(method, dev_pairs), dev, method.settings.temperature)
        method.settings = method.settings.model_copy(update={"temperature": temperature})
        if evidence_trials is None:
            evidence_trials = min(len(goals) * (1 if parent else 4), 20_000)
        fit_evidence(apprentice, method, list(goals), evidence_trials, settings.seed, monitor)
        trained = Trained(out, before, _score(results, dev))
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


def _usable(examples: Sequence[StanceExample], monitor: Monitor) -> list[StanceExample]:
    return usable(examples, monitor, lambda example: target_problem(example.target))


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
        for pair, result in zip(pairs, _predict(teacher, pairs), strict=True):
            doubt = result.probabilities["none"] / 2 if result.probabilities else 0
            goals[pair] = (1 - doubt) * goals[pair] + doubt * none
    return dict.fromkeys(neutral, none) | goals


def _predict(method: EncoderStance, pairs: Sequence[tuple[str, str]]) -> Sequence[StanceResult]:
    return StanceDetector(method).predict([text for text, _ in pairs], [target for _, target in pairs])


def _score(results: Sequence[StanceResult], dev: Sequence[StanceExample]) -> dict[str, float]:
    return StanceScorer([example.label for example in dev], results)(np.ones(len(dev)))


def _calibrate(
    results: Sequence[StanceResult], dev: Sequence[StanceExample], used: float
) -> tuple[float, list[StanceResult]]:
    """Return the best temperature, and the results as it would have made them."""
    logits = used * np.log([list(one.probabilities.values()) if one.probabilities else [1, 1, 1] for one in results])
    temperature = fit_temperature(logits, np.array([LABELS.index(example.label) for example in dev]))
    return temperature, [
        replace(result, probabilities=dict(zip(LABELS, row, strict=True))) if result.probabilities else result
        for result, row in zip(results, softmax(logits / temperature).tolist(), strict=True)
    ]
