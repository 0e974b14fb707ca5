"""Printing. Everything passes through `shown`, so that no text can drive the terminal or pass for markup."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

# Control characters, the overrides that reorder a line, and halves of broken emoji.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup. One that is not a terminal is wide, so that no figure is cut."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else 200)


def shown(text: object) -> str:
    """Return a text with each unsafe character replaced by one safe one, so that offsets still hold."""
    return _UNSAFE.sub(lambda match: " " if match[0] in "\t\r\n" else "\ufffd", str(text))


def say(*lines: str, style: str = "") -> None:
    """Print lines on standard error."""
    for line in lines:
        console(stderr=True).print(Text(shown(line), style), soft_wrap=True)


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Return a table with names in its first column and figures in the others."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(Text(shown(heading)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(shown(cell)) for cell in row))
    return table


def progress_bar(*, hidden: bool = False) -> Progress:
    """Return a bar on standard error, which shows only in a terminal and clears when done."""
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=hidden or not sys.stderr.isatty(),
        refresh_per_second=2,
    )
