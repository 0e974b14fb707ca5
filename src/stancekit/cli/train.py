"""`stancekit train stance` and `stancekit train spans`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.progress import Progress, TaskID

from stancekit import training
from stancekit.cli import methods, options
from stancekit.cli.terminal import progress_bar, say
from stancekit.corpus.notes import read_target_notes
from stancekit.errors import InputError
from stancekit.examples import SpanExample, StanceExample
from stancekit.spans.task import Task
from stancekit.training.settings import LogicLosses, Monitor, TrainingSettings

_LOSSES = ("stance", "target", "unlikelihood", "short", "long")
_SETTINGS = {
    "epochs": (int, "passes over the rows"),
    "learning_rate": (float, "the peak learning rate"),
    "warm_up": (float, "the share of steps before that peak"),
    "batch_tokens": (int, "the most tokens in a batch"),
    "batch_rows": (int, "the rows in a batch, in place of that"),
    "batches_per_step": (int, "batches whose gradients make one step"),
    "rank": (int, "the rank of a new adapter; 0 tunes all of LOGIC"),
    "alpha": (float, "for LOGIC or an LLM, LoRA's alpha"),
    "dropout": (float, "for LOGIC or an LLM, the adapter's dropout"),
    "frozen_layers": (int, "an encoder's lower layers that a new adapter leaves alone"),
    "dev_share": (float, "the share of texts held out"),
    "seed": (int, "for the split, the order and new weights"),
}


def add_commands(commands: Any) -> None:
    """Add the command and its two kinds."""
    train = options.add_command(commands, "train", "Fit a model folder that --model loads.")
    kinds = train.add_subparsers(title="kinds", metavar="KIND", required=True)
    stance = options.add_command(kinds, "stance", "Fit a stance model to a labelled file.")
    options.add_stance_labels(stance)
    options.add_context(stance)
    stance.set_defaults(run=_stance)
    spans = options.add_command(kinds, "spans", "Fit a tagger, or an LLM, to annotated texts.")
    options.add_span_labels(spans, "train")
    spans.set_defaults(run=_spans)
    for kind, parser in (("stance", stance), ("spans", spans)):
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="the new model folder")
        parser.add_argument("--dev", type=Path, metavar="FILE", help="rows to score on (default: a share of FILE)")
        add_settings(parser)
        methods.add_asking(methods.add_llm(parser), kind, "; without it, logic" * (kind == "stance"))


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add the options of `TrainingSettings` and, for stance, those of LOGIC."""
    group = parser.add_argument_group("training (docs/training.md has the defaults)")
    group.add_argument("--base", metavar="NAME", help="a model folder or a hub model (default: the method's own)")
    group.add_argument(
        "--preset", choices=("lora", "paper"), help="for LOGIC or an LLM: ours (default), or the paper's"
    )
    for name, (kind, meaning) in _SETTINGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=meaning)
    options.add_device(parser)
    if parser.prog.endswith("stance"):
        group = parser.add_argument_group("training with --method logic")
        group.add_argument("--knowledge", metavar="FILE", help="a text for each target, none, or teacher (default)")
        for name in _LOSSES:
            meaning = f"the weight of this loss; 0 switches it off ({getattr(LogicLosses, name):g})"
            group.add_argument(f"--{name}-weight", type=float, metavar="W", help=meaning)


def fit_stance(
    arguments: argparse.Namespace,
    examples: Sequence[StanceExample],
    dev: Sequence[StanceExample] | None,
    out: Path,
    evidence_trials: int | None = None,
) -> None:
    """Train the stance method that the options name."""
    weights = {name: weight for name in _LOSSES if (weight := getattr(arguments, f"{name}_weight")) is not None}
    if arguments.method != "logic" and (weights or arguments.knowledge):
        raise InputError("--knowledge and the losses' weights are LOGIC's. Give --method logic, or leave them out.")
    with shown_monitor() as monitor:
        common: dict[str, Any] = {"dev": dev, "monitor": monitor}
        if arguments.method == "logic":
            if arguments.llm:
                raise InputError("LOGIC learns from a file, not from an LLM. Run `stancekit teach` with --llm first.")
            _refuse_llm_options(arguments, "method", "precision")
            source = arguments.knowledge or "teacher"
            knowledge = None if source == "teacher" else {} if source == "none" else read_target_notes(source)
            losses = LogicLosses(**weights, per_token=arguments.preset != "paper")
            settings = _settings(arguments, "logic-lora", "logic-paper")
            training.train_logic(examples, out, knowledge=knowledge, losses=losses, settings=settings, **common)
        elif arguments.llm:
            common |= {"prompts": arguments.prompts, "settings": _settings(arguments, "llm-lora", "chain-paper")}
            describe = methods.definitions(arguments, (example.target for example in examples))
            llm, method = methods.llm_of(arguments) or "", arguments.method or "chain"
            training.tune_stance(examples, llm, out, method=method, describe=describe, **common)
        else:
            _refuse_llm_options(arguments)
            training.train_stance(
                examples, out, settings=_settings(arguments), evidence_trials=evidence_trials, **common
            )


def fit_spans(
    arguments: argparse.Namespace,
    task: Task,
    examples: Sequence[SpanExample],
    dev: Sequence[SpanExample] | None,
    out: Path,
) -> None:
    """Train the span method that the options name."""
    with shown_monitor() as monitor:
        if not arguments.llm:
            _refuse_llm_options(arguments)
            training.train_spans(examples, task, out, dev=dev, settings=_settings(arguments), monitor=monitor)
        elif arguments.method not in (None, "direct"):
            raise InputError(f"The rows have no reasoning to tune {arguments.method} on. Use the method direct.")
        else:
            asking = {"prompts": arguments.prompts, "apart": arguments.apart}
            llm, settings = methods.llm_of(arguments) or "", _settings(arguments, "llm-lora", "spans-paper")
            training.tune_spans(examples, task, llm, out, dev=dev, settings=settings, monitor=monitor, **asking)


def _settings(arguments: argparse.Namespace, ours: str | None = None, papers: str | None = None) -> TrainingSettings:
    given = {name: value for name in (*_SETTINGS, "base", "device") if (value := getattr(arguments, name)) is not None}
    given |= {} if arguments.precision == "auto" else {"precision": arguments.precision}
    if arguments.llm and arguments.base:
        raise InputError("There are both --base and --llm. The LLM is the base: leave out --base.")
    preset = papers if arguments.preset == "paper" else ours
    return TrainingSettings.preset(preset, **given) if preset else TrainingSettings(**given)


def _refuse_llm_options(arguments: argparse.Namespace, *allowed: str) -> None:
    names = ["method", "base_url", "load_4bit", "several_gpus", "prompts", "describe", "apart", "context_column"]
    names += [] if allowed else ["preset", "alpha", "dropout"]
    given = [name for name in names if getattr(arguments, name, None)] + ["precision"] * (arguments.precision != "auto")
    if unused := [name for name in given if name not in allowed]:
        raise InputError(
            f"--{unused[0].replace('_', '-')} means nothing to the model being trained. "
            "Give --llm NAME or --method logic, or leave it out."
        )


class _Shown(Monitor):
    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._stages: dict[str, TaskID] = {}
        self._tenth = 0

    def say(self, message: str) -> None:
        say(message)

    def progress(self, stage: str, done: int, total: int, loss: float | None = None) -> None:
        if stage not in self._stages:
            self._stages[stage] = self._bar.add_task(stage)
        self._bar.update(self._stages[stage], completed=done, total=total)
        if not sys.stderr.isatty() and self._tenth != 10 * done // total:  # A log has no bar, and gets ten lines.
            self._tenth = 10 * done // total
            say(f"{stage}: {done:,} of {total:,}" + ("" if loss is None else f", loss {loss:.3f}"))


@contextmanager
def shown_monitor() -> Iterator[Monitor]:
    """Yield a monitor that prints on standard error."""
    with progress_bar() as bar:
        yield _Shown(bar)


def _stance(arguments: argparse.Namespace) -> int:
    data = options.stance_labels(arguments.file, arguments)
    dev = options.stance_labels(arguments.dev, arguments).examples if arguments.dev else None
    fit_stance(arguments, data.examples, dev, arguments.output)
    say(f"Saved. Use it with: stancekit stance FILE --target T --model {arguments.output}")
    return 0


def _spans(arguments: argparse.Namespace) -> int:
    task = Task.load(arguments.task)
    data = options.span_labels(arguments.file, task, arguments.split, arguments)
    dev = options.span_labels(arguments.dev, task, "dev", arguments).examples if arguments.dev else None
    fit_spans(arguments, task, data.examples, dev, arguments.output)
    say(f"Saved. Use it with: stancekit spans FILE --model {arguments.output}")
    return 0
