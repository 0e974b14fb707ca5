"""Distilling: a much smaller student learns a teacher's answers on one corpus, and hands back the rows it doubts."""

import heapq
import math
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from stancekit.detectors import StanceDetector, chunks
from stancekit.errors import InputError
from stancekit.examples import StanceExample, target_key, text_digest
from stancekit.loading import load_encoder
from stancekit.metrics.calibration import Floats
from stancekit.models.folder import SHIPPED, TEACHER, Manifest, ModelFolder, Teacher
from stancekit.results import LABELS
from stancekit.screening import as_text
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.training.apprentice import Apprentice
from stancekit.training.evidence import fit_evidence
from stancekit.training.loop import fit
from stancekit.training.settings import AGREEMENT, DISTILLED_ROWS, Monitor, Trained, TrainingSettings
from stancekit.training.stance import Goals, StanceObjective
from stancekit.training.stance_dev import calibrate, predict, score
from stancekit.training.workshop import check_destination, split_dev, work_folder

FEWEST_ROWS = 50  # on a target, for the student to answer on it
_CLOSER = 0.9, 0.95  # agreements that a user may turn to without training again
_MARGIN = 1.28  # standard errors, so that nine corpora in ten get the agreement that was asked for


@dataclass(frozen=True)
class Handover:
    """With the share `escalated` of rows, those `below` a confidence, left to the teacher, so many labels agree."""

    below: float
    escalated: float
    agreement: float

    @classmethod
    def reaching(cls, confidence: Floats, agrees: np.ndarray, agreement: float) -> Self:
        """Return the one that should give this agreement on other rows."""
        handed = confidence < (below := threshold_for(confidence, agrees, agreement))
        return cls(below, float(handed.mean()), float((agrees | handed).mean()))


@dataclass(frozen=True)
class Distilled:
    """A student's folder, and how it did on `rows` that it did not train on, which set its threshold.

    `alone` is the share of the teacher's labels that it gives by itself. The folder uses `handover`, and `closer` has
    others for more agreement. Rates are rows a second, and `seconds` is the whole set-up.
    """

    folder: Path
    rows: int
    alone: float
    handover: Handover
    closer: tuple[Handover, ...]
    teacher_rate: float
    student_rate: float
    seconds: float

    def rate(self, handover: Handover | None = None) -> float:
        """Return the rows a second of the student with its teacher behind it."""
        return 1 / (1 / self.student_rate + (handover or self.handover).escalated / self.teacher_rate)

    @property
    def pays_off_at(self) -> int | None:
        """The rows from which the set-up saves time, if it ever does."""
        saved = 1 / self.teacher_rate - 1 / self.rate()
        return round(self.seconds / saved) if saved > 0 else None


def distill(
    questions: Iterable[tuple[object, str | None]],
    teacher: StanceDetector,
    out: str | Path,
    *,
    rows: int = DISTILLED_ROWS,
    agreement: float = AGREEMENT,
    settings: TrainingSettings | None = None,
    monitor: Monitor | None = None,
) -> Distilled:
    """Fit a model folder at `out` to a sample of so many `rows` of a corpus's texts and targets.

    With the teacher behind it, it should give the share `agreement` of the teacher's labels.
    """
    settings, monitor, out = settings or TrainingSettings.preset("student"), monitor or Monitor(), Path(out)
    if not 0 <= agreement <= 1 or rows < FEWEST_ROWS:
        raise InputError(f"The agreement is {agreement} and the rows {rows}. Give 0 to 1, and {FEWEST_ROWS} or more.")
    recipe, started = _recipe(teacher), time.perf_counter()
    check_destination(out)
    sample = _draw(questions, rows, settings.seed)
    apprentice = Apprentice.start(settings.base or str(SHIPPED / "small"), "stance", settings, len(LABELS), 2)
    apprentice.borrow_entailment_head()
    examples, goals, teacher_rate = _ask(teacher, sample, monitor)
    train, dev = split_dev(examples, None, settings)
    student, how = EncoderStance(apprentice.encoder, StanceSettings(hypothesis="Supports {target}")), asdict(settings)
    # The student has seen only its teacher's labels, so it adds no text to those that it inherits.
    inherited = teacher.seen | apprentice.trained_on
    with work_folder(out, (train, how, teacher.description), [], inherited) as (checkpoint, draft):
        taught = {(one.text, one.target): goals[one.text, one.target] for one in train}
        fit(
            apprentice.groups(head_factor=1),
            StanceObjective(apprentice, student, taught),
            settings,
            checkpoint,
            monitor,
        )
        temperature, results = calibrate(predict(student, dev), dev, 1.0)
        student.settings = student.settings.model_copy(update={"temperature": temperature})
        fit_evidence(apprentice, student, list(taught), len(taught), settings.seed, monitor)
        apprentice.save(draft, "stance", student.settings, how, len(train), Trained(out, {}, score(results, dev)))
        # The threshold is set on the saved model, whose rounding differs from that of training.
        folder: ModelFolder[Manifest] = ModelFolder.open(draft)
        saved = StanceDetector(load_encoder(folder, settings.device))
        confidence, agrees = _agreeing(saved, dev)
        handover = Handover.reaching(confidence, agrees, agreement)
        others = dict.fromkeys(Handover.reaching(confidence, agrees, more) for more in _CLOSER)
        closer, clock = tuple(one for one in others if one.below > handover.below), time.perf_counter()
        saved.predict_examples(dev)  # The first pass was slowed by compiling for each length.
        student_rate, alone = len(dev) / (time.perf_counter() - clock), float(agrees.mean())
        if teacher.folder:
            shutil.copytree(teacher.folder, draft / TEACHER, dirs_exist_ok=True)
        targets = sorted({target_key(one.target) for one in train})
        recipe = recipe.model_copy(update={"below": handover.below, "targets": targets})
        how = folder.manifest.training | {"alone": alone, "handovers": list(map(asdict, (handover, *closer)))}
        replace(folder, manifest=folder.manifest.model_copy(update={"teacher": recipe, "training": how})).save()
    return Distilled(out, len(dev), alone, handover, closer, teacher_rate, student_rate, time.perf_counter() - started)


def threshold_for(confidence: Floats, agrees: np.ndarray, agreement: float) -> float:
    """Return the lowest confidence to escalate below at which other rows should agree with the teacher that often."""
    expected = (1 - agreement) * len(agrees)
    allowed = max(0, int(expected - _MARGIN * math.sqrt(expected * agreement) + 1e-9))
    misses = np.sort(confidence[~agrees])[::-1]
    return 0.0 if len(misses) <= allowed else min(1.0, float(misses[allowed]) + 1e-6)


def _recipe(teacher: StanceDetector) -> Teacher:
    """Return how to load the teacher again. An address, examples and own wording are left for the user to give."""
    about = teacher.description
    if teacher.folder:
        return Teacher()
    if "llm" not in about or "fingerprint" in about or (teacher.asker and teacher.asker.dry_run):
        raise InputError(f"The method {about['method']} cannot be a teacher here. Name one model, or one LLM.")
    plain = not {"base_url", "examples", "definitions"} & set(about) and teacher.default_prompts
    return Teacher(llm=about["llm"], method=about["method"], self_contained=plain and "/" in about["llm"])


def _draw(questions: Iterable[tuple[object, str | None]], rows: int, seed: int) -> list[tuple[str, str]]:
    """Draw different questions in one pass: those with the lowest hashes, so that a repeat has no second chance."""
    kept: set[tuple[str, str, str]] = set()
    for value, target in questions:
        if (text := as_text(value)) and target:
            kept.add((text_digest(f"{seed} {target} {text}"), text, target))
            kept = set(heapq.nsmallest(rows, kept)) if len(kept) > 2 * rows else kept
    sample = [(text, target) for _, text, target in heapq.nsmallest(rows, kept)]
    counts = Counter(target_key(target) for _, target in sample)
    if max(counts.values(), default=0) < FEWEST_ROWS:
        raise InputError(
            f"The sample has at most {max(counts.values(), default=0)} different texts on a target, and a student "
            f"needs {FEWEST_ROWS}. Give a larger corpus, more --rows, or fewer targets."
        )
    return [(text, target) for text, target in sample if counts[target_key(target)] >= FEWEST_ROWS]


def _ask(
    teacher: StanceDetector, sample: Sequence[tuple[str, str]], monitor: Monitor
) -> tuple[list[StanceExample], Goals, float]:
    """Return the teacher's labels, its probabilities where it has them, and its rows a second."""
    examples, goals, done, started = [], {}, 0, time.perf_counter()
    for some in chunks(sample, lambda question: question[0], teacher.chunk):
        for (text, target), result in zip(some, teacher.predict(*zip(*some, strict=True)), strict=True):
            if result.label:
                examples.append(StanceExample(text, target, result.label))
                shares = result.probabilities or {label: float(label == result.label) for label in LABELS}
                goals[text, target] = np.array([shares[label] for label in LABELS])
        done += len(some)
        monitor.progress("Asking the teacher", done, len(sample))
    monitor.say(f"The teacher labelled {len(examples):,} of {len(sample):,} rows.")
    return examples, goals, len(sample) / (time.perf_counter() - started)


def _agreeing(student: StanceDetector, examples: Sequence[StanceExample]) -> tuple[Floats, np.ndarray]:
    results = student.predict_examples(examples)
    confidence = np.array([max(result.probabilities.values()) if result.probabilities else 0.0 for result in results])
    return confidence, np.array([result.label == one.label for result, one in zip(results, examples, strict=True)])
