"""`stancekit distill`."""

import argparse
from pathlib import Path
from typing import Any

from stancekit import training
from stancekit.cli import methods, options
from stancekit.cli.terminal import say
from stancekit.cli.train import shown_monitor
from stancekit.corpus.files import make_plan
from stancekit.corpus.reading import read_table
from stancekit.corpus.table import ReadOptions
from stancekit.errors import InputError
from stancekit.training.settings import AGREEMENT, DISTILLED_ROWS, TrainingSettings


def add_commands(commands: Any) -> None:
    """Add the command."""
    parser = options.add_command(commands, "distill", "Fit a much faster student to any stance method, on your corpus.")
    parser.add_argument("file", metavar="FILE", help="the corpus, which needs no labels")
    options.add_targets(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="the new model folder")
    parser.add_argument(
        "--rows", type=int, default=DISTILLED_ROWS, metavar="N", help="how many the teacher labels (%(default)s)"
    )
    parser.add_argument(
        "--agreement", type=float, default=AGREEMENT, metavar="P", help="with the teacher's labels (%(default)s)"
    )
    parser.add_argument("--base", metavar="NAME", help="what the student starts from (the shipped small)")
    parser.add_argument("--epochs", type=int, metavar="N", help="passes over the rows")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the sample and the training")
    options.add_device(parser)
    options.add_reading(parser)
    methods.add_method(parser, "stance")
    parser.set_defaults(run=_distill)


def _distill(arguments: argparse.Namespace) -> int:
    if arguments.dry_run or arguments.escalate is not None or arguments.explain:
        raise InputError("A student learns one method's labels. Leave out --dry-run, --escalate and --explain.")
    named = [name for name in (arguments.text_column, arguments.target_column) if name]
    table = read_table(arguments.file, ReadOptions(arguments.format, arguments.encoding, arguments.sheet, named))
    plan = make_plan(table, arguments.text_column, arguments.target, arguments.target_column, "")
    given = {
        name: value for name in ("base", "epochs", "seed", "device") if (value := getattr(arguments, name)) is not None
    }
    settings, distill = TrainingSettings.preset("student", **given), training.distill
    teacher = methods.planned_detector(arguments, plan)
    with shown_monitor() as monitor:
        questions = ((question.text, question.target) for _, question in plan.questions())
        wanted = {"rows": arguments.rows, "agreement": arguments.agreement}
        done = distill(questions, teacher, arguments.output, settings=settings, monitor=monitor, **wanted)
    methods.show_usage([teacher.asker])
    used = done.handover
    say(
        f"On {done.rows:,} held-out rows, the student alone gives {done.alone:.1%} of the teacher's labels.",
        f"With the teacher on the {used.escalated:.1%} below {used.below:.2f}, it gives {used.agreement:.1%}.",
        f"That makes about {done.rate():,.0f} rows a second, to the teacher's {done.teacher_rate:,.1f}.",
        *(
            f"--escalate {one.below:.3f} would give {one.agreement:.1%}, at about {done.rate(one):,.0f} rows a second."
            for one in done.closer
        ),
        f"The {done.seconds:,.0f} s of set-up pay off from {done.pays_off_at:,} rows; FILE has {plan.count:,}."
        if done.pays_off_at
        else "That is no faster than the teacher. Ask for less --agreement, or give more --rows.",
        f"Saved. Use it with: stancekit stance FILE --target T --model {arguments.output}",
    )
    return 0
