"""What a report or an audit counts, and how it is broken down."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from stancekit.analysis.dates import Order, Period
from stancekit.corpus.table import ReadOptions, plain
from stancekit.errors import InputError

Unit = Literal["posts", "texts", "authors"]


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The options that `stancekit report` and `stancekit audit` share. Each column goes by its name.

    With the `unit` texts or authors, the posts of one text or author share a single vote in each group.
    `only` keeps some of the targets and tasks.
    """

    by: str | Sequence[str] = ()
    time: str | None = None
    period: Period | None = None
    date_order: Order | None = None
    unit: Unit = "posts"
    author: str | None = None
    weight: str | None = None
    cluster: str | None = None
    only: str | Sequence[str] = ()
    text_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("period", Period), ("date_order", Order), ("unit", Unit)):
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(f"The {name} is {value!r}. Give one of {', '.join(get_args(choices))}.")
        if (self.unit == "authors") != (self.author is not None):
            raise InputError("Counting authors takes both --unit authors and --author COLUMN. Give both, or neither.")
        if self.time is None and (self.period or self.date_order):
            raise InputError("--period and --date-order are about a column of dates. Name it with --time.")

    @property
    def groups(self) -> list[str]:
        """The columns to break the shares down by."""
        return list(dict.fromkeys([self.by] if isinstance(self.by, str) else self.by))

    @property
    def reading(self) -> ReadOptions:
        """How to read the files."""
        named = (*self.groups, self.time, self.author, self.weight, self.cluster, self.text_column)
        return ReadOptions(self.format, self.encoding, self.sheet, [name for name in named if name])

    @property
    def noun(self) -> str:
        """What is counted, in words."""
        return "distinct texts" if self.unit == "texts" else self.unit

    @property
    def weighting(self) -> str:
        """What two scopes share when they weigh every row alike."""
        return ":".join((self.unit, plain(self.author or ""), plain(self.weight or "")))
