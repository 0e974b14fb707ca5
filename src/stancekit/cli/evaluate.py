"""`stancekit evaluate stance` and `stancekit evaluate spans`."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stancekit.cli import options
from stancekit.cli.terminal import console, grid, progress_bar, say, shown
from stancekit.cli.train import add_settings, settings_of, shown_monitor
from stancekit.corpus.examples import Example, SpanExample, StanceExample
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError
from stancekit.evaluation import Curve, Evaluation, evaluate_spans, evaluate_stance, learning_curve
from stancekit.evaluation.outsiders import instantiate
from stancekit.metrics.intervals import Estimate
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.spans.task import Task


def add_commands(commands: Any) -> None:
    """Add the command and its two kinds."""
    evaluate = options.add_command(commands, "evaluate", "Score any method on a benchmark or on your labelled file.")
    kinds = evaluate.add_subparsers(title="kinds", metavar="KIND", required=True)
    stance = options.add_command(kinds, "stance", "Score stance labels.")
    options.add_stance_labels(stance)
    stance.set_defaults(run=_stance)
    spans = options.add_command(kinds, "spans", "Score spans.")
    options.add_span_labels(spans, "test")
    options.add_threshold(spans)
    spans.set_defaults(run=_spans)
    for parser in (stance, spans):
        parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="save the scores and predictions here")
        method = parser.add_mutually_exclusive_group()
        options.add_model(method)
        method.add_argument("--method", metavar="FILE.py:CLASS", help="your own class, also as module:Class")
        method.add_argument("--predictions", type=Path, metavar="FILE", help="saved predictions, in the gold's order")
        method.add_argument(
            "--curve", type=Path, metavar="TRAIN", help="train on samples of this file, and plot the scores"
        )
        parser.add_argument(
            "--sizes", type=int, nargs="+", default=[200, 400, 600, 800, 1000], metavar="N", help="for --curve"
        )
        add_settings(parser)


def _stance(arguments: argparse.Namespace) -> int:
    data = options.stance_labels(arguments.file, arguments)
    load = partial(StanceDetector.load, device=arguments.device)
    if not arguments.curve:
        return _score(arguments, len(data.examples), load, partial(evaluate_stance, data=data))
    from stancekit.training import train_stance

    def fit_and_score(sample: Sequence[StanceExample], folder: Path) -> Evaluation:
        with shown_monitor() as monitor:
            train_stance(sample, folder, settings=settings_of(arguments), evidence_trials=0, monitor=monitor)
        return evaluate_stance(load(folder), data)

    return _curve(arguments, options.stance_labels(arguments.curve, arguments).examples, data.examples, fit_and_score)


def _spans(arguments: argparse.Namespace) -> int:
    task = Task.load(arguments.task)
    data = options.span_labels(arguments.file, task, arguments.split, arguments)
    load = partial(SpanFinder.load, arguments.task, threshold=arguments.threshold, device=arguments.device)
    if not arguments.curve:
        return _score(arguments, len(data.examples), load, partial(evaluate_spans, data=data, task=task))
    from stancekit.training import train_spans

    # A shipped tagger has seen its benchmark's whole training set, which would flatten the curve.
    arguments.base = arguments.base or DEFAULT_BACKBONE.name

    def fit_and_score(sample: Sequence[SpanExample], folder: Path) -> Evaluation:
        with shown_monitor() as monitor:
            train_spans(sample, task, folder, settings=settings_of(arguments), monitor=monitor)
        return evaluate_spans(load(folder), data, task)

    train = options.span_labels(arguments.curve, task, "train", arguments)
    return _curve(arguments, train.examples, data.examples, fit_and_score)


def _score(
    arguments: argparse.Namespace, rows: int, load: Callable[[str | None], Any], evaluate: Callable[..., Evaluation]
) -> int:
    _prepare(arguments, "scores.json", "predictions.jsonl")
    method = arguments.predictions or (instantiate(arguments.method) if arguments.method else load(arguments.model))
    with progress_bar() as bar:
        evaluation = evaluate(method, progress=partial(bar.advance, bar.add_task("Scoring", total=rows)))
    if arguments.output:
        evaluation.save(arguments.output)
    out, baselines = console(), evaluation.baselines
    lines = [
        [name, *_estimate(estimate), *(f"{100 * scores[name]:.1f}" for scores in baselines.values())]
        for name, estimate in evaluation.scores.items()
    ]
    out.print(grid(["Scores (%)", "score", "95% interval", *baselines], lines), "")
    for title, table in evaluation.tables.items():
        cells = [[name, *map(_figure, row.values())] for name, row in table.items()]
        out.print(grid([title, *next(iter(table.values()))], cells), "")
    for line in (*evaluation.rules, f"{evaluation.failed:,} of {rows:,} rows have no result.", evaluation.signature):
        out.print(shown(line), soft_wrap=True)
    return 0


def _curve(
    arguments: argparse.Namespace,
    train: Sequence[Example],
    test: Sequence[Example],
    fit_and_score: Callable[[Sequence[Example], Path], Evaluation],
) -> int:
    if not arguments.output:
        raise InputError("--curve writes a table and a plot. Give -o FOLDER.")
    _prepare(arguments, "curve.csv")
    _show_curve(learning_curve(train, test, arguments.sizes, fit_and_score, arguments.seed), arguments.output)
    return 0


def _show_curve(curve: Curve, folder: Path) -> None:
    curve.save(folder)
    points = list(curve.points.values())
    lines = [[name, *(_figure(point.scores[name].value) for point in points)] for name in points[0].scores]
    console().print(grid(["Scores (%) by rows", *map(str, curve.points)], lines))
    say(f"Wrote curve.csv and curve.png to {folder}.")


def _prepare(arguments: argparse.Namespace, *written: str) -> None:
    """Find out before the work whether the output folder can be made, and that no input would be written over."""
    if arguments.output:
        inputs = {path.resolve() for path in (arguments.file, arguments.predictions, arguments.curve) if path}
        if arguments.output.is_file() or inputs & {(arguments.output / name).resolve() for name in written}:
            raise InputError(f"{arguments.output} is a file, or holds an input. Name a new folder.")
        arguments.output.mkdir(parents=True, exist_ok=True)


def _estimate(estimate: Estimate) -> list[str]:
    return [_figure(estimate.value), f"{_figure(estimate.low)} to {_figure(estimate.high)}"]


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{100 * value:.1f}"
