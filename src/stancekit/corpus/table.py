"""A checked table of any format, and finding its columns by name."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from stancekit.corpus.source import Source
from stancekit.errors import InputError

Row = dict[str, Any]

TEXT_NAMES = frozenset(
    "text texts tweet tweets post comment body content review message sentence response selftext fulltext "  # noqa: SIM905
    "tweettext posttext commenttext reviewtext messagetext commentbody reviewbody rawcontent textoriginal".split()
)


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file. `columns` are the ones they named, which help to find the header."""

    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Column:
    """A column, or a field nested inside one."""

    path: tuple[str, ...]

    def of(self, row: Row) -> Any:
        """Return the row's value, or None where it has none."""
        value: Any = row
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def __str__(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Table:
    """Rows that have all been read once without fault. `rows()` reads them again.

    `types` has the Arrow type of each column whose format fixes one. `notes` says what was passed over.
    """

    name: str
    columns: Sequence[str]
    rows: Callable[[], Iterator[Row]]
    count: int
    types: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    sources: Sequence[Source] = ()

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Table":
        """Make a table of one column."""
        return cls("the given text", ["text"], lambda: ({"text": text} for text in texts), len(texts))

    def column(self, name: str) -> Column:
        """Find a column, whatever its case and spacing. `data.text` is the field `text` inside the column `data`."""
        if found := _match(name, self.columns):
            return Column((found,))
        head, *inner = name.split(".")
        if inner and (outer := _match(head, self.columns)):
            for row in self.rows():
                if path := _nested(row.get(outer), inner):
                    return Column((outer, *path))
        raise InputError(f"{self.name} has no column {name!r}. Name one of: {listing(self.columns)}.")

    def named(self, names: Iterable[str], what: str, option: str) -> Column:
        """Find the one column that has any of the usual `names` for `what`."""
        found = [column for column in self.columns if plain(column) in names]
        if len(found) != 1:
            raise self._unclear(found, what, option)
        return Column((found[0],))

    def text_column(self, name: str | None = None, besides: Column | None = None) -> Column:
        """Find the named column, or else the only one that has a text's name, or else the only one full of prose."""
        if name is not None:
            return self.column(name)
        columns = [column for column in self.columns if Column((column,)) != besides]
        found = [column for column in columns if plain(column) in TEXT_NAMES]
        if not found:
            sample = list(islice(self.rows(), 200))
            found = [column for column in columns if is_prose([row.get(column) for row in sample])]
            # A long heading is likely a text itself, in a file without a header.
            if len(found) == 1 and len(found[0].split()) > 3:
                found = []
        if len(found) != 1:
            raise self._unclear(found, "text", "--text-column")
        return Column((found[0],))

    def _unclear(self, found: Sequence[str], what: str, option: str) -> InputError:
        cause = f"could be in {' or '.join(map(repr, found[:5]))}" if found else "has no evident column"
        return InputError(f"In {self.name}, the {what} {cause}. Give {option} one of: {listing(self.columns)}.")


def plain(name: str) -> str:
    """Return a name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def listing(names: Sequence[object], most: int = 40) -> str:
    """List names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)[:60]) for name in names[:most]) + more


def skipped(count: int, what: str) -> list[str]:
    """Return the note for lines or rows that were passed over, if there were any."""
    return [f"Skipped {count:,} {what.format(s='' if count == 1 else 's')}."] if count else []


def _match(name: str, names: Iterable[str]) -> str | None:
    close = [other for other in names if plain(other) == plain(name)]
    return name if name in close else close[0] if len(close) == 1 else None


def _nested(value: object, names: Sequence[str]) -> list[str]:
    path = []
    for name in names:
        if not isinstance(value, dict) or not (key := _match(name, value)):
            return []
        path.append(key)
        value = value[key]
    return path


def is_prose(values: Sequence[object]) -> bool:
    """Say whether a column's values are sentences, and not mostly repeats."""
    texts = [value for value in values if isinstance(value, str) and value.strip() and value[0] not in "[{"]
    words = sum(word[0].isalpha() for text in texts for word in text[:200].split())
    return bool(texts) and words >= 4 * len(texts) and len(set(texts)) > len(texts) / 4
