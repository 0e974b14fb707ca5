"""Options that several commands share, and reading the labelled files that they name."""

import argparse
from pathlib import Path
from typing import Any

from stancekit.cli.terminal import say
from stancekit.corpus.span_benchmarks import TBO_SPLITS
from stancekit.corpus.span_labels import read_span_labels
from stancekit.corpus.stance_labels import read_stance_labels
from stancekit.errors import InputError
from stancekit.examples import Labelled, SpanExample, StanceExample
from stancekit.spans.task import BUILT_IN, Task

TASKS = f"{', '.join(BUILT_IN)}, or a TOML file"


def add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    """Add a subcommand."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    return parser


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add the options for reading a file."""
    group = parser.add_argument_group("reading the file")
    group.add_argument("--text-column", metavar="C", help="the texts' column, or a nested field such as data.text")
    group.add_argument("--sheet", metavar="NAME", help="the Excel sheet")
    group.add_argument("--encoding", metavar="NAME", help="for a file that is not UTF-8, UTF-16 or Windows-1252")
    group.add_argument("--format", metavar="NAME", help="csv, tsv, xlsx, json, jsonl, parquet or txt")


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add the choice of a device."""
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: a GPU if usable")


def add_context(parser: argparse.ArgumentParser) -> None:
    """Add the column of parent posts."""
    parser.add_argument("--context-column", metavar="C", help="for an LLM, the post that each text replies to")


def add_threshold(parser: argparse.ArgumentParser) -> None:
    """Add the cut on a row's score."""
    parser.add_argument("--threshold", type=float, default=0.5, metavar="P", help="a row's least score for spans (0.5)")


def add_stance_labels(parser: argparse.ArgumentParser) -> None:
    """Add a labelled stance file and the options for reading it."""
    parser.add_argument("file", type=Path, metavar="FILE", help="your labelled file, or one of VAST or SemEval-2016")
    parser.add_argument("--label-column", metavar="C", help="the gold labels' column")
    parser.add_argument("--labels", metavar="MAP", help="what the file's labels mean: 0=against,1=favor,2=none")
    targets = parser.add_mutually_exclusive_group()
    targets.add_argument("--target", metavar="T", help="the target of every row")
    targets.add_argument("--target-column", metavar="C", help="the column with each row's target")
    add_reading(parser)


def add_span_labels(parser: argparse.ArgumentParser, split: str) -> None:
    """Add a labelled span file and the options for reading it."""
    parser.add_argument("file", type=Path, metavar="FILE", help="your annotations, or a benchmark's file")
    parser.add_argument("--task", required=True, help=TASKS)
    parser.add_argument("--split", choices=TBO_SPLITS, default=split, help=f"the part of TBO's one file ({split})")
    add_reading(parser)


def label_map(arguments: argparse.Namespace) -> dict[str, str]:
    """Return what `--labels` says."""
    entries = [entry.partition("=") for entry in arguments.labels.split(",")] if arguments.labels else []
    if not all(sign for _, sign, _ in entries):
        raise InputError(f"--labels is {arguments.labels!r}. Write it as 0=against,1=favor,2=none.")
    return {value: label for value, _, label in entries}


def stance_reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options for reading a stance file."""
    named = {
        name: getattr(arguments, name, None) for name in ("label_column", "target_column", "context_column", "target")
    }
    return {"labels": label_map(arguments), **named, **_reading(arguments)}


def stance_labels(path: Path, arguments: argparse.Namespace) -> Labelled[StanceExample]:
    """Read a stance file, and say how."""
    data = read_stance_labels(path, **stance_reading(arguments))
    say(*data.notes)
    return data


def span_labels(path: Path, task: Task, split: str, arguments: argparse.Namespace) -> Labelled[SpanExample]:
    """Read a span file, and say how."""
    data = read_span_labels(path, task, split=split, **_reading(arguments))
    say(*data.notes)
    return data


def _reading(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("text_column", "sheet", "encoding", "format")}
