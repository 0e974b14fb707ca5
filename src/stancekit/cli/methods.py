"""The options that choose a method, and loading what they name."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from stancekit.cli import options
from stancekit.cli.terminal import console, say, shown
from stancekit.corpus.jobs import Plan
from stancekit.corpus.notes import read_target_notes
from stancekit.corpus.span_labels import read_span_labels
from stancekit.corpus.stance_labels import read_stance_labels
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError
from stancekit.examples import target_key
from stancekit.llm import LLM, Asker
from stancekit.spans.task import Task

METHODS = {"stance": "chain (default), chain-brief or direct", "spans": "direct (default) or cot"}


def add_llm(parser: argparse.ArgumentParser, *, required: bool = False) -> Any:
    """Add the options that name an LLM, and return their group."""
    group = parser.add_argument_group("LLMs")
    group.add_argument("--llm", metavar="NAME", required=required, help="a hub or local model, or one of the server's")
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server, as http://localhost:11434/v1")
    group.add_argument("--concurrency", type=int, default=8, metavar="N", help="requests to the server at once (8)")
    group.add_argument(
        "--llm-option", action="append", default=[], metavar="KEY=VALUE", help="a field for each request"
    )
    group.add_argument("--precision", choices=("auto", "f32", "bf16", "f16"), default="auto", help="in this process")
    group.add_argument("--load-4bit", action="store_true", help="load the weights in 4 bits")
    group.add_argument("--several-gpus", action="store_true", help="spread the layers over every GPU")
    group.add_argument("--no-cache", action="store_true", help="neither read nor keep cached replies")
    group.add_argument("--prompts", metavar="FILE", help="your own prompts, or span-paper; see `stancekit prompts`")
    return group


def add_asking(group: Any, kind: str, also: str = "") -> None:
    """Add the options for what an LLM is asked."""
    group.add_argument("--method", metavar="M", help=f"with --llm, {METHODS[kind]}{also}")
    if kind == "stance":
        group.add_argument(
            "--describe", action="append", default=[], metavar="D", help="a codebook file, a definition, or TARGET=one"
        )
    else:
        group.add_argument("--apart", action="store_true", help="ask for each label in a call of its own")


def add_method(parser: argparse.ArgumentParser, kind: str, also: str = "") -> None:
    """Add all the options that choose a method."""
    parser.add_argument("--model", metavar="FOLDER", help="a model folder or, for stance, `small` or `logic`")
    group = add_llm(parser)
    add_asking(group, kind, also)
    group.add_argument("--examples", type=Path, metavar="FILE", help="labelled rows to show in the prompt")
    group.add_argument("--shots", type=int, metavar="K", help="how many of them (4 for stance, 5 for spans)")
    add_dry_run(group)
    if kind == "stance":
        group.add_argument("--escalate", type=float, metavar="P", help="ask the LLM only below this confidence")
        parser.add_argument("--explain", choices=("short", "long"), help="have a LOGIC model write a rationale")


def add_dry_run(group: Any) -> None:
    """Add the option to count in place of asking."""
    group.add_argument("--dry-run", action="store_true", help="show a prompt and count the calls, and make none")


def llm_of(arguments: argparse.Namespace) -> LLM | None:
    """Return the LLM that the options describe, if they say anything."""
    extra = {}
    for key, sign, value in (option.partition("=") for option in arguments.llm_option):
        if not sign:
            raise InputError(f"--llm-option is {key!r}. Write it as KEY=VALUE, such as reasoning_effort=high.")
        try:
            extra[key] = json.loads(value)
        except ValueError:
            extra[key] = value
    llm = LLM(
        arguments.llm or "",
        arguments.base_url,
        arguments.concurrency,
        extra,
        arguments.precision,
        arguments.load_4bit,
        arguments.several_gpus,
        cache=not arguments.no_cache,
        dry_run=getattr(arguments, "dry_run", False),
    )
    return None if llm == LLM() else llm


def definitions(arguments: argparse.Namespace, targets: Iterable[str | None] | None) -> dict[str, str] | None:
    """Return the definitions that `--describe` gives for the run's targets or, where any may come, a codebook's."""
    if not arguments.describe:
        return None
    if targets is None:
        return {target: text for path in arguments.describe for target, text in read_target_notes(path).items()}
    known, found = {target_key(target) for target in targets if target}, {}
    for given in arguments.describe:
        name, sign, definition = given.partition("=")
        if sign and target_key(name) in known:
            found[target_key(name)] = definition.strip()
        elif len(given.encode(errors="replace")) < 240 and (
            Path(given).is_file() or (Path(given).suffix[1:] and " " not in given)
        ):
            found |= read_target_notes(given)
        elif len(known) == 1:
            found[min(known)] = given
        else:
            raise InputError(f"There are {len(known):,} targets, and --describe names none of them. Write TARGET=...")
    found = {target: definition for target, definition in found.items() if target in known}
    if not found:
        raise InputError("The codebook defines none of this run's targets. Spell them as it does.")
    say(f"{len(found):,} of {len(known):,} targets have a definition.")
    return found


def stance_detector(
    arguments: argparse.Namespace, targets: Iterable[str | None] | None, lone: str | None
) -> StanceDetector:
    """Load the stance method. Examples that name no target are on the `lone` one."""
    examples = None
    if arguments.examples:
        examples = read_stance_labels(arguments.examples, labels=options.label_map(arguments), default_target=lone)
        say(*examples.notes)
    return StanceDetector.load(
        arguments.model,
        llm=llm_of(arguments),
        examples=examples or (),
        describe=definitions(arguments, targets),
        **_given(arguments, "device", "method", "shots", "prompts", "escalate", "explain"),
    )


def planned_detector(arguments: argparse.Namespace, plan: Plan) -> StanceDetector:
    """Load the stance method for an unlabelled file."""
    lone = arguments.target[0] if arguments.target and len(arguments.target) == 1 else None
    return stance_detector(arguments, arguments.target or (question.target for _, question in plan.questions()), lone)


def span_finders(arguments: argparse.Namespace, tasks: Sequence[str | None]) -> list[SpanFinder]:
    """Load each task's method. They share one LLM."""
    llm = llm_of(arguments)
    shared = Asker.load(llm, arguments.device) if llm and llm.name else llm
    finders = []
    for task in tasks:
        examples = None
        if arguments.examples:
            if task is None or Path(task).is_dir():
                raise InputError("--examples needs to know their task. Give --task, and the folder as --model.")
            examples = read_span_labels(arguments.examples, Task.load(task), split="train")
            say(*examples.notes)
        given = _given(arguments, "model", "threshold", "device", "method", "shots", "prompts", "apart")
        finders.append(SpanFinder.load(task, llm=shared, examples=examples or (), **given))
    return finders


def show_usage(askers: Iterable[Asker | None]) -> None:
    """Say what the LLM was asked; for a dry run, with its first prompt."""
    for asker in filter(None, dict.fromkeys(askers)):
        usage, out = asker.usage, console()
        if not asker.dry_run:
            say(*[f"LLM: {usage}."] * bool(usage.calls or usage.cached))
            continue
        for message in usage.first_prompt:
            for line in (f"--- {message['role']}", *message["content"].split("\n")):
                out.print(shown(line), soft_wrap=True)
        out.print(f"\nA real run would make {usage}.", soft_wrap=True)
        out.print("Replies' lengths are a guess, and a server's tokens are taken to be four bytes each.")


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}
