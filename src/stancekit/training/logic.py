"""Fitting a LOGIC model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from stancekit.errors import InputError
from stancekit.examples import StanceExample, target_key
from stancekit.models.backbone import pin_backbone
from stancekit.models.folder import WriterManifest
from stancekit.models.lora import trainable
from stancekit.models.runtime import choose_device
from stancekit.models.writers import save_trained
from stancekit.stance.logic.method import LogicSettings, LogicStance
from stancekit.stance.logic.network import LogicNetwork
from stancekit.stance.logic.template import KNOWLEDGE_TOKENS, LENGTHS, RATIONALE_TOKENS, WINDOW, Template
from stancekit.training.logic_losses import Lesson, LogicObjective
from stancekit.training.loop import fit
from stancekit.training.settings import LogicLosses, Monitor, Trained, TrainingSettings
from stancekit.training.stance_dev import calibrate, predict, score, split_stances
from stancekit.training.workshop import check_destination, work_folder

DEFAULT_BASE = "facebook/bart-base"
_LONGEST_POST = 3 * WINDOW  # with a target and knowledge, within BART's 1,024 positions


def train_logic(
    examples: Sequence[StanceExample],
    out: str | Path,
    *,
    dev: Sequence[StanceExample] | None = None,
    knowledge: Mapping[str, str] | None = None,
    losses: LogicLosses | None = None,
    settings: TrainingSettings | None = None,
    monitor: Monitor | None = None,
) -> Trained:
    """Fit a model folder at `out`, keeping the epoch that is best on dev. Called again, it carries on.

    `knowledge` has a text for each target. Without it, the examples' own is used; an empty one means none.
    """
    settings, losses = settings or TrainingSettings.preset("logic-lora"), losses or LogicLosses()
    monitor, out = monitor or Monitor(), Path(out)
    check_destination(out)
    train, dev = split_stances(examples, dev, settings, monitor)
    if knowledge is None:
        knowledge = {example.target: example.knowledge for example in train + dev if example.knowledge}
    known = {target_key(target): text for target, text in knowledge.items() if text.strip()}
    torch.manual_seed(settings.seed)
    backbone = pin_backbone(settings.base or DEFAULT_BASE)
    network = LogicNetwork(backbone, settings.rank, settings.scale, settings.dropout)
    network.place(choose_device(settings.device), settings.precision)
    if network.device == "cpu":  # The fused kernel's backward pass is slow there.
        network.model.set_attn_implementation("eager")
    lessons = make_lessons(network.template, train, known, losses, monitor)
    longest = {length: max(len(lesson.reasons.get(length, ())) for lesson in lessons) for length in LENGTHS}
    learnt = {length: tokens for length, tokens in longest.items() if tokens}
    shortest = sorted(len(lesson.post) for lesson in lessons)[len(lessons) // 100]
    method = LogicStance(network, LogicSettings(longest=learnt, shortest=shortest, knowledge=known))

    def judge() -> float:
        scores = score(predict(method, dev), dev)
        monitor.say(f"Dev: {Trained.headline(scores)}")
        return scores["macro-F1"]

    how = asdict(replace(settings, base=backbone.public_name)) | {"losses": asdict(losses)}
    with work_folder(out, (train, dev, known, how), train + dev) as (checkpoint, draft):
        before = score(predict(method, dev), dev)
        monitor.say(f"Before: {Trained.headline(before)}")
        objective = LogicObjective(network, lessons, losses, settings.dropout > 0)
        groups = [(trainable(network).values(), 1.0)]
        fit(groups, objective, settings, checkpoint, monitor, judge=judge, half=network.precision == "f16")
        temperature, results = calibrate(predict(method, dev), dev, 1.0)
        trained = Trained(out, before, score(results, dev))
        monitor.say(f"After: {Trained.headline(trained.after)}")
        manifest = WriterManifest(
            kind="stance",
            writer="logic",
            backbone=backbone,
            rank=settings.rank,
            scale=settings.scale,
            english_only=backbone.name == DEFAULT_BASE,
            settings=method.settings.model_copy(update={"temperature": temperature}).model_dump(),
            training=trained.record(how, len(lessons)),
        )
        save_trained(network, draft, manifest)
    return trained


def make_lessons(
    template: Template, rows: Sequence[StanceExample], known: Mapping[str, str], losses: LogicLosses, monitor: Monitor
) -> list[Lesson]:
    """Tokenize the rows, and say what they hold and what does not fit."""
    lessons, overlong = [], 0
    for row in rows:
        post = template.splitter.encode(row.text)
        if len(post) <= _LONGEST_POST and not template.target_problem(row.target):
            reasons = {
                one: template.words(text) for one in LENGTHS if getattr(losses, one) and (text := getattr(row, one))
            }
            fitting = {length: tokens for length, tokens in reasons.items() if len(tokens) <= RATIONALE_TOKENS}
            overlong += len(reasons) - len(fitting)
            lessons.append(Lesson(row, post, known.get(target_key(row.target)), fitting))
    if not lessons:
        raise InputError(f"Every text is over the limit of {_LONGEST_POST} tokens. Label shorter passages.")
    if len(lessons) < len(rows):
        monitor.say(
            f"Left out {len(rows) - len(lessons):,} rows over {_LONGEST_POST} tokens or with too long a target."
        )
    if overlong:
        monitor.say(f"Left out {overlong:,} rationales of more than {RATIONALE_TOKENS} tokens.")
    counts = [sum(length in lesson.reasons for lesson in lessons) for length in LENGTHS]
    monitor.say(
        f"{sum(lesson.knowledge is not None for lesson in lessons):,} of {len(lessons):,} rows have knowledge, "
        f"{counts[0]:,} a short rationale and {counts[1]:,} a long one."
    )
    used = {lesson.knowledge for lesson in lessons if lesson.knowledge}
    if cut := sum(len(template.words(text)) > KNOWLEDGE_TOKENS for text in used):
        monitor.say(f"{cut:,} knowledge texts are longer than {KNOWLEDGE_TOKENS} tokens: the model reads that many.")
    return lessons
