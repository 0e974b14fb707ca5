"""`stancekit evaluate stance` and `stancekit evaluate spans`."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stancekit.cli import methods, options
from stancekit.cli.terminal import console, grid, progress_bar, say, shown
from stancekit.cli.train import add_settings, fit_spans, fit_stance
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError, require_extra
from stancekit.evaluation import (
    Curve,
    Evaluation,
    chart_mistakes,
    compare,
    evaluate_spans,
    evaluate_stance,
    learning_curve,
    sort_mistakes,
)
from stancekit.evaluation.outsiders import instantiate
from stancekit.examples import Example, Labelled, SpanExample, StanceExample
from stancekit.llm import LLM, Asker
from stancekit.metrics.intervals import Estimate
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.spans.task import Task


def add_commands(commands: Any) -> None:
    """Add the command and its two kinds."""
    evaluate = options.add_command(commands, "evaluate", "Score any method on a benchmark or on your labelled file.")
    kinds = evaluate.add_subparsers(title="kinds", metavar="KIND", required=True)
    stance = options.add_command(kinds, "stance", "Score stance labels.")
    options.add_stance_labels(stance)
    options.add_context(stance)
    stance.add_argument("--judge", metavar="NAME", help="an LLM that sorts the mistakes into four kinds")
    stance.add_argument("--judge-url", metavar="URL", help="the judge's server")
    stance.set_defaults(run=_stance)
    spans = options.add_command(kinds, "spans", "Score spans.")
    options.add_span_labels(spans, "test")
    options.add_threshold(spans)
    spans.set_defaults(run=_spans, judge=None)
    for kind, parser in (("stance", stance), ("spans", spans)):
        parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="save the scores and predictions here")
        parser.add_argument("--sample", type=int, metavar="N", help="score only so many rows, drawn with --seed")
        parser.add_argument("--predictions", type=Path, metavar="FILE", help="saved predictions, in the gold's order")
        parser.add_argument("--against", type=Path, metavar="FILE", help="saved predictions for a paired test")
        parser.add_argument("--curve", type=Path, metavar="TRAIN", help="train on samples of this, and plot the scores")
        parser.add_argument(
            "--sizes", type=int, nargs="+", default=[200, 400, 600, 800, 1000], metavar="N", help="for --curve"
        )
        methods.add_method(parser, kind, "; or your own class, as FILE.py:Class or module:Class")
        add_settings(parser)


def _stance(arguments: argparse.Namespace) -> int:
    data = _sampled(options.stance_labels(arguments.file, arguments), arguments)
    if not arguments.curve:
        # With a judge and no other LLM, these options are the judge's alone.
        judges = {"prompts": None, "no_cache": False, "concurrency": LLM.concurrency, "dry_run": False}
        own = argparse.Namespace(**vars(arguments) | judges) if arguments.judge and not arguments.llm else arguments
        load = partial(methods.stance_detector, own, {one.target for one in data.examples}, arguments.target)
        return _score(arguments, len(data.examples), load, partial(evaluate_stance, data=data))

    def fit_and_score(sample: Sequence[StanceExample], folder: Path) -> Evaluation:
        fit_stance(arguments, sample, None, folder, evidence_trials=0)
        return evaluate_stance(StanceDetector.load(folder, device=arguments.device, llm=_tuned(arguments)), data)

    return _curve(arguments, options.stance_labels(arguments.curve, arguments).examples, data.examples, fit_and_score)


def _spans(arguments: argparse.Namespace) -> int:
    task = Task.load(arguments.task)
    data = _sampled(options.span_labels(arguments.file, task, arguments.split, arguments), arguments)
    if not arguments.curve:
        evaluate = partial(evaluate_spans, data=data, task=task)
        return _score(
            arguments, len(data.examples), lambda: methods.span_finders(arguments, [arguments.task])[0], evaluate
        )
    if (
        not arguments.llm
    ):  # A shipped tagger has seen its benchmark's whole training set, which would flatten the curve.
        arguments.base = arguments.base or DEFAULT_BACKBONE.name

    def fit_and_score(sample: Sequence[SpanExample], folder: Path) -> Evaluation:
        fit_spans(arguments, task, sample, None, folder)
        finder = SpanFinder.load(folder, threshold=arguments.threshold, device=arguments.device, llm=_tuned(arguments))
        return evaluate_spans(finder, data, task)

    train = options.span_labels(arguments.curve, task, "train", arguments)
    return _curve(arguments, train.examples, data.examples, fit_and_score)


def _tuned(arguments: argparse.Namespace) -> LLM | None:
    llm = methods.llm_of(arguments)
    return replace(llm, name="") if llm and llm.name else None


def _sampled(data: Labelled[Example], arguments: argparse.Namespace) -> Labelled[Example]:
    own = ":" in (arguments.method or "")
    given = [arguments.predictions, own, arguments.model or (arguments.llm and not arguments.curve), arguments.curve]
    if sum(map(bool, given)) > 1:
        raise InputError("There are several things to score. Give one of --predictions, a class, a model or --curve.")
    return data if arguments.sample is None else data.sample(arguments.sample, arguments.seed or 0)


def _score(
    arguments: argparse.Namespace, rows: int, load: Callable[[], Any], evaluate: Callable[..., Evaluation]
) -> int:
    _prepare(arguments, "scores.json", "predictions.jsonl")
    other = evaluate(arguments.against) if arguments.against else None
    judge = _judge(arguments)
    method = arguments.predictions or (instantiate(arguments.method) if ":" in (arguments.method or "") else load())
    with progress_bar() as bar:
        evaluation = evaluate(method, progress=partial(bar.advance, bar.add_task("Scoring", total=rows)))
    evaluation = sort_mistakes(evaluation, judge, arguments.prompts) if judge else evaluation
    methods.show_usage([getattr(method, "asker", None), judge])
    if arguments.dry_run:
        return 0
    evaluation = compare(evaluation, other) if other else evaluation
    if arguments.output:
        evaluation.save(arguments.output)
        if judge:
            chart_mistakes({"": evaluation}, arguments.output / "mistakes.png")
    out, baselines = console(), evaluation.baselines
    lines = [
        [name, *_estimate(estimate), *(f"{100 * scores[name]:.1f}" for scores in baselines.values())]
        for name, estimate in evaluation.scores.items()
    ]
    out.print(grid(["Scores (%)", "score", "95% interval", *baselines], lines), "")
    for title, table in evaluation.tables.items():
        cells = [
            [name, *(f"{value:.3f}" if column == "p" else _figure(value) for column, value in row.items())]
            for name, row in table.items()
        ]
        out.print(grid([title, *next(iter(table.values()))], cells), "")
    for line in (*evaluation.rules, f"{evaluation.failed:,} of {rows:,} rows have no result.", evaluation.signature):
        out.print(shown(line), soft_wrap=True)
    return 1 if any(result.retryable for result in evaluation.results) and getattr(method, "asker", None) else 0


def _judge(arguments: argparse.Namespace) -> Asker | None:
    if not arguments.judge:
        return None
    if arguments.output:
        require_extra("llm", "The chart of mistakes", "matplotlib")
    llm = LLM(arguments.judge, arguments.judge_url, arguments.concurrency, cache=not arguments.no_cache)
    return Asker.load(replace(llm, dry_run=arguments.dry_run), arguments.device)


def _curve(
    arguments: argparse.Namespace,
    train: Sequence[Example],
    test: Sequence[Example],
    fit_and_score: Callable[[Sequence[Example], Path], Evaluation],
) -> int:
    if not arguments.output:
        raise InputError("--curve writes a table and a plot. Give -o FOLDER.")
    if arguments.dry_run or arguments.against or arguments.judge or arguments.examples:
        raise InputError("--curve only trains and scores. Leave out --dry-run, --against, --judge and --examples.")
    _prepare(arguments, "curve.csv")
    _show_curve(learning_curve(train, test, arguments.sizes, fit_and_score, arguments.seed or 0), arguments.output)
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
        inputs = {
            path.resolve()
            for path in (arguments.file, arguments.predictions, arguments.against, arguments.curve)
            if path
        }
        if arguments.output.is_file() or inputs & {(arguments.output / name).resolve() for name in written}:
            raise InputError(f"{arguments.output} is a file, or holds an input. Name a new folder.")
        arguments.output.mkdir(parents=True, exist_ok=True)


def _estimate(estimate: Estimate) -> list[str]:
    return [_figure(estimate.value), f"{_figure(estimate.low)} to {_figure(estimate.high)}"]


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{100 * value:.1f}"
