"""`stancekit stance` and `stancekit spans`."""

import argparse
import io
import sys
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stancekit.cli import methods, options
from stancekit.cli.terminal import progress_bar, say
from stancekit.cli.view import show_rows, show_summary
from stancekit.corpus.columns import STANCE_COLUMNS
from stancekit.corpus.files import executor_for, make_plan
from stancekit.corpus.formats.json_rows import write_lines
from stancekit.corpus.jobs import Labeller, Plan
from stancekit.corpus.reading import read_table
from stancekit.corpus.run import Run, check_output
from stancekit.corpus.table import ReadOptions, Table
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError


def add_commands(commands: Any) -> None:
    """Add the two commands."""
    stance = options.add_command(commands, "stance", "Say where each author stands on a target, and why.")
    targets = stance.add_mutually_exclusive_group(required=True)
    targets.add_argument(
        "--target", nargs="+", action="extend", metavar="T", help="things, people or claims, each quoted"
    )
    targets.add_argument("--target-column", metavar="C", help="the column with each row's own target")
    options.add_context(stance)
    stance.add_argument("--labels", metavar="MAP", help="what the labels of --examples mean: 0=against,1=favor,2=none")
    stance.set_defaults(run=_stance)
    spans = options.add_command(commands, "spans", "Mark toxic, offensive, aspect or claim spans.")
    spans.add_argument("--task", nargs="+", action="extend", help=options.TASKS)
    options.add_threshold(spans)
    spans.set_defaults(run=_spans, context_column=None)
    for parser in (stance, spans):
        parser.add_argument("file", nargs="?", metavar="FILE", help="a table, a text file, a folder, a pattern, or -")
        parser.add_argument("--text", action="append", help="a text to label, in place of FILE")
        parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="its extension picks the format")
        parser.add_argument("--prefix", default="", help="put this before the names of the added columns")
        parser.add_argument(
            "--ray", nargs="?", const="local", metavar="ADDRESS", help="run on Ray, local or at ADDRESS"
        )
        options.add_device(parser)
        options.add_reading(parser)
        methods.add_method(parser, "stance" if parser is stance else "spans")


def _stance(arguments: argparse.Namespace) -> int:
    table = _table(arguments, arguments.target, arguments.target_column)
    plan = _plan(arguments, table, arguments.target, arguments.target_column)
    plan.added([STANCE_COLUMNS])
    lone = arguments.target[0] if arguments.target and len(arguments.target) == 1 else None
    targets = arguments.target or (question.target for _, question in plan.questions())
    return _run(arguments, plan, [methods.stance_detector(arguments, targets, lone)])


def _spans(arguments: argparse.Namespace) -> int:
    table = _table(arguments, arguments.task, None)
    tasks = list(dict.fromkeys(arguments.task or [None]))
    if tasks == [None] and not arguments.model:
        raise InputError(f"There is no task. Give --task: {options.TASKS}.")
    if len(tasks) > 1 and arguments.model:
        raise InputError(f"There are {len(tasks)} tasks and one --model. Give the model's folder as one of the tasks.")
    plan = _plan(arguments, table, None, None)
    return _run(arguments, plan, methods.span_finders(arguments, tasks))


def _table(arguments: argparse.Namespace, listed: list[str] | None, target_column: str | None) -> Table:
    file = arguments.file
    if (
        file is None
        and not arguments.text
        and listed
        and listed[1:]
        and (listed[-1] == "-" or Path(listed[-1]).exists())
    ):
        file = listed.pop()  # FILE came last, where the list of targets or tasks took it in.
    if (file is None) == (not arguments.text):
        raise InputError('Give either FILE (- for standard input) or --text "...".')
    if file is None:
        return Table.of_texts(arguments.text)
    named = [name for name in (arguments.text_column, target_column, arguments.context_column) if name]
    return read_table(file, ReadOptions(arguments.format, arguments.encoding, arguments.sheet, named))


def _plan(arguments: argparse.Namespace, table: Table, targets: list[str] | None, target_column: str | None) -> Plan:
    plan = make_plan(table, arguments.text_column, targets, target_column, arguments.prefix, arguments.context_column)
    if arguments.output:
        check_output(arguments.output, plan)
    return plan


def _run(arguments: argparse.Namespace, plan: Plan, detectors: Sequence[StanceDetector | SpanFinder]) -> int:
    viewing = arguments.output is None and sys.stdout.isatty()
    with executor_for(None if arguments.dry_run else arguments.ray) as executor, progress_bar(hidden=viewing) as bar:
        advance = partial(bar.advance, bar.add_task("Labelling", total=plan.count))
        run = Run(plan, [Labeller(detector) for detector in detectors], executor, advance)
        if arguments.dry_run:
            deque(run.stream(), maxlen=0)
        elif arguments.output:
            run.save(arguments.output)
        elif viewing:
            for rows in run.stream():
                show_rows(run, rows)
        else:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
            write_lines(sys.stdout, run.stream())
    say(*run.summary.notes)
    methods.show_usage(detector.asker for detector in detectors)
    if arguments.dry_run:
        return 0
    show_summary(run.summary, stance=isinstance(detectors[0], StanceDetector))
    if arguments.output:
        say(f"Wrote {run.summary.rows:,} rows to {arguments.output}.")
    return 1 if run.summary.failed else 0
