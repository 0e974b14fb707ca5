"""`stancekit train stance` and `stancekit train spans`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from rich.progress import Progress, TaskID

from stancekit.cli import options
from stancekit.cli.terminal import progress_bar, say
from stancekit.spans.task import Task
from stancekit.training.settings import Monitor, TrainingSettings


def add_commands(commands: Any) -> None:
    """Add the command and its two kinds."""
    train = options.add_command(commands, "train", "Fit a model folder that --model loads.")
    kinds = train.add_subparsers(title="kinds", metavar="KIND", required=True)
    stance = options.add_command(kinds, "stance", "Fit a stance model to a labelled file.")
    options.add_stance_labels(stance)
    stance.set_defaults(run=_stance)
    spans = options.add_command(kinds, "spans", "Fit a tagger to annotated texts.")
    options.add_span_labels(spans, "train")
    spans.set_defaults(run=_spans)
    for parser in (stance, spans):
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="the new model folder")
        parser.add_argument("--dev", type=Path, metavar="FILE", help="rows to score on (default: a share of FILE)")
        add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add the options of `TrainingSettings`."""
    group = parser.add_argument_group("training")
    group.add_argument("--base", metavar="NAME", help="a model folder or a hub encoder (default: the shipped model)")
    for name, kind, meaning in (
        ("epochs", int, "passes over the rows"),
        ("learning_rate", float, "the peak learning rate"),
        ("batch_tokens", int, "the most tokens in a batch; a step has two"),
        ("rank", int, "the rank of a new adapter"),
        ("frozen_layers", int, "lower layers that a new adapter leaves alone"),
        ("dev_share", float, "the share of texts held out"),
        ("seed", int, "for the split, the order and new weights"),
    ):
        default = getattr(TrainingSettings, name)
        group.add_argument(
            f"--{name.replace('_', '-')}", type=kind, default=default, metavar="N", help=f"{meaning} ({default})"
        )
    options.add_device(parser)


def settings_of(arguments: argparse.Namespace) -> TrainingSettings:
    """Return the settings that the options give."""
    return TrainingSettings(**{field.name: getattr(arguments, field.name) for field in fields(TrainingSettings)})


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
    settings, data = settings_of(arguments), options.stance_labels(arguments.file, arguments)
    dev = options.stance_labels(arguments.dev, arguments).examples if arguments.dev else None
    from stancekit.training import train_stance

    with shown_monitor() as monitor:
        train_stance(data.examples, arguments.output, dev=dev, settings=settings, monitor=monitor)
    say(f"Saved. Use it with: stancekit stance FILE --target T --model {arguments.output}")
    return 0


def _spans(arguments: argparse.Namespace) -> int:
    settings, task = settings_of(arguments), Task.load(arguments.task)
    data = options.span_labels(arguments.file, task, arguments.split, arguments)
    dev = options.span_labels(arguments.dev, task, "dev", arguments).examples if arguments.dev else None
    from stancekit.training import train_spans

    with shown_monitor() as monitor:
        train_spans(data.examples, task, arguments.output, dev=dev, settings=settings, monitor=monitor)
    say(f"Saved. Use it with: stancekit spans FILE --model {arguments.output}")
    return 0
