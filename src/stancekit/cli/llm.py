"""`stancekit teach`, `stancekit prompts` and `stancekit cache`."""

import argparse
import sys
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

from stancekit.cli import methods, options
from stancekit.cli.terminal import console, grid, progress_bar, say
from stancekit.cli.view import show_failures
from stancekit.corpus.run import Run, check_output
from stancekit.corpus.stance_labels import open_stance_file
from stancekit.errors import InputError
from stancekit.llm import Asker, clear_cache
from stancekit.llm.asking import cache_folder
from stancekit.llm.wording import PRESETS
from stancekit.training.teaching import PARTS, make_teacher, plan_teaching


def add_commands(commands: Any) -> None:
    """Add the three commands."""
    teach = options.add_command(commands, "teach", "Have an LLM write target knowledge and rationales for LOGIC.")
    options.add_stance_labels(teach)
    teach.add_argument("-o", "--output", type=Path, metavar="OUT", help="its extension picks the format")
    teach.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to write (default: all)")
    teach.add_argument("--label-missing", action="store_true", help="give rows without a label the teacher's")
    options.add_device(teach)
    group = methods.add_llm(teach, required=True)
    group.add_argument("--method", metavar="M", help=f"for --label-missing, {methods.METHODS['stance']}")
    methods.add_dry_run(group)
    teach.set_defaults(run=_teach)

    prompts = options.add_command(commands, "prompts", "Print the prompts, as a file to edit for --prompts.")
    prompts.add_argument("preset", nargs="?", choices=list(PRESETS), default="default")
    prompts.set_defaults(run=_prompts)

    cache = options.add_command(commands, "cache", "Say where LLM replies are kept, or delete them.")
    cache.add_argument("action", nargs="?", choices=["clear"])
    cache.set_defaults(run=_cache)


def _teach(arguments: argparse.Namespace) -> int:
    if not arguments.output and not arguments.dry_run:
        raise InputError("teach writes a file. Give -o OUT, such as taught.csv.")
    file = open_stance_file(arguments.file, unlabelled=arguments.label_missing, **options.stance_reading(arguments))
    say(*file.notes)
    plan = plan_teaching(file, arguments.label_missing)
    if arguments.output:
        check_output(arguments.output, plan)
    asker = Asker.load(methods.llm_of(arguments) or "", arguments.device)
    teacher = make_teacher(asker, arguments.prompts, arguments.parts, arguments.label_missing, arguments.method)
    with progress_bar() as bar:
        run = Run(plan, [teacher], progress=partial(bar.advance, bar.add_task("Teaching", total=plan.count)))
        if arguments.dry_run:
            deque(run.stream(), maxlen=0)
        else:
            run.save(arguments.output)
    methods.show_usage([asker])
    if arguments.dry_run:
        return 0
    kept = ("both", "short", "long", "neither")
    lines = [[label, *(f"{counts[one]:,}" for one in kept)] for label, counts in run.summary.counts.items()]
    console(stderr=True).print(grid(["rationales kept", *kept], lines))
    show_failures(run.summary, "rows")
    say(f"Wrote {arguments.output}. Next: stancekit train stance {arguments.output} --method logic -o FOLDER")
    return 1 if run.summary.failed else 0


def _prompts(arguments: argparse.Namespace) -> int:
    sys.stdout.write(PRESETS[arguments.preset].read_text(encoding="utf-8"))
    return 0


def _cache(arguments: argparse.Namespace) -> int:
    size = sum(path.stat().st_size for path in cache_folder().glob("*")) / 1e6
    if arguments.action:
        clear_cache()
    say(f"{'Deleted' if arguments.action else 'There are'} {size:,.1f} MB of LLM replies in {cache_folder()}.")
    return 0
