"""Reading one column of a large table into numbers: groups, dates and weights."""

import math
import re
import unicodedata
from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stancekit.analysis.dates import UNDATED, Order, Period, Reading, choose_period, period_name, read_date, settle
from stancekit.corpus.formats.values import as_cell, well_formed
from stancekit.corpus.table import Column, Row
from stancekit.errors import InputError
from stancekit.metrics.calibration import Floats

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
BLANK = "(blank)"

_DIGITS = re.compile(r"(?<![\d.])\d+")
_THOUSANDS = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+(?:{re.escape(other)}\d*)?")
    for mark, other in (",.", ".,")
}


class Factor(NamedTuple):
    """A column as each row's number, and the name of each number. The names are in order."""

    codes: Ints
    names: list[str]


def cells_of(column: Column, rows: Sequence[Row]) -> list[Any]:
    """Return a column's values."""
    name, *inner = column.path
    return [column.of(row) for row in rows] if inner else [row.get(name) for row in rows]


def name_key(name: str) -> str:
    """Return what two spellings of a group or a target share, whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", well_formed(name)).casefold().split())


def as_numbers(digests: Sequence[str]) -> Ints:
    """Return texts' digests as an array."""
    return np.frombuffer(bytes.fromhex("".join(digests)), ">i8").astype(np.int64)


def as_digests(numbers: Ints) -> list[str]:
    """Undo `as_numbers`."""
    return numbers.astype(">i8").tobytes().hex(" ", 8).split()


def combined(*codes: Ints) -> tuple[Ints, Ints]:
    """Number the combinations of codes that occur, in order. Return each row's number, and a row with each."""
    numbers = firsts = np.zeros(len(codes[0]), np.int64)
    for more in codes:
        _, firsts, numbers = np.unique(numbers * (more.max(initial=0) + 1) + more, True, True)
    return numbers, firsts


class Codes:
    """Numbers the different values that it is given."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self._codes = array("q")

    def extend(self, values: Iterable[Hashable]) -> None:
        """Add a value for each of some more rows."""
        numbers = self.numbers
        self._codes.extend([numbers.setdefault(value, len(numbers)) for value in values])

    @property
    def codes(self) -> Ints:
        """Each row's number."""
        return np.array(self._codes, np.int64)

    def first_row(self, value: Hashable) -> int:
        """Return where a value first stands, from 1."""
        return self._codes.index(self.numbers[value]) + 1


class Names(Codes):
    """A column of names. Those that differ only in case or spacing are one, under the commonest spelling."""

    def add(self, cells: Sequence[Any]) -> None:
        """Add cells."""
        self.extend([cell if type(cell) is str else "" if cell != cell else as_cell(cell) for cell in cells])

    def factor(self) -> Factor:
        """Return the column, with its names in order: numbers by size, and blanks last."""
        codes, spellings = self.codes, list(self.numbers)
        keys = [name_key(spelling) for spelling in spellings]
        usual = {keys[at]: spellings[at] for at in np.bincount(codes).argsort(kind="stable").tolist()}
        order = sorted(usual, key=lambda key: (not key, _DIGITS.sub(lambda run: run[0].zfill(20), key), key))
        places = {key: place for place, key in enumerate(order)}
        names = [well_formed(usual[key].strip()) or BLANK for key in order]
        return Factor(np.array([places[key] for key in keys], np.int64)[codes], names)

    def identities(self) -> Ints:
        """Number authors or threads. A row that names none stands alone."""
        codes, keys = self.codes, Codes()
        keys.extend(name_key(spelling) for spelling in self.numbers)
        numbers = keys.codes[codes]
        nameless = np.isin(numbers, [keys.numbers.get(key, -1) for key in ("", "[deleted]")])
        return np.where(nameless, len(keys.numbers) + np.arange(len(codes)), numbers)


class Dates(Codes):
    """A column of dates."""

    def __init__(self, column: Column) -> None:
        super().__init__()
        self._column = str(column)
        self._shown: dict[Reading, str] = {}

    def add(self, cells: Sequence[Any]) -> None:
        """Add cells."""
        readings = []
        for cell in cells:
            try:
                readings.append(reading := read_date(cell))
            except (ValueError, OverflowError):
                raise InputError(
                    f"Row {len(self._codes) + len(readings) + 1:,} has {str(cell)[:60]!r} in {self._column!r}, "
                    "which cannot be read as a date. Write it as 2026-03-31, or leave it empty."
                ) from None
            if reading not in self._shown:
                self._shown[reading] = str(cell)
        self.extend(readings)

    def factor(self, period: Period | None, order: Order | None) -> tuple[Factor, Period]:
        """Return each row's period, and the length of a period."""
        days = settle(self._shown, order, self._column)
        period = choose_period(self._shown, days, period, self._column)
        names = [period_name(day, period) for day in days]
        places = {
            name: place for place, name in enumerate(sorted(set(names), key=lambda name: (name == UNDATED, name)))
        }
        return Factor(np.array([places[name] for name in names], np.int64)[self.codes], list(places)), period


class Weights(Codes):
    """A column of weights. Whether a comma or a point marks the decimals is settled by the whole column."""

    def add(self, cells: Sequence[Any]) -> None:
        """Add cells."""
        self.extend([cell if isinstance(cell, int | float) else "".join(as_cell(cell).split()) for cell in cells])

    def values(self, column: Column) -> Floats:
        """Return each row's weight."""
        cells = list(self.numbers)
        point, comma = (np.array([_weight(cell, marks) for cell in cells], float) for marks in (",.", ".,"))
        fits = [values for values in (point, comma) if not np.isnan(values).any()]

        def refusal(at: Any, problem: str) -> InputError:
            cell = cells[int(at)]
            return InputError(f"Row {self.first_row(cell):,} has {str(cell)[:40]!r} in {str(column)!r}, {problem}")

        if not fits:
            worst = np.isnan(point).astype(int) + np.isnan(comma)
            raise refusal(worst.argmax(), "which is no weight. Give each row a number from 0 up, all written alike.")
        # Survey weights are often saved with three decimals, and then some of them are under 1: 0.875 settles it.
        if len(fits) == 2 and (differing := np.flatnonzero(point != comma)).size:
            both = f"{point[differing[0]]:g} or {comma[differing[0]]:g}"
            raise refusal(differing[0], f"which could be {both}. Save it with no thousands mark, or four decimals.")
        return fits[0][self.codes]


def _weight(cell: str | float, marks: str) -> float:
    thousands, decimal = marks[0], marks[1]
    if isinstance(cell, str):
        if thousands in cell and not _THOUSANDS[thousands].fullmatch(cell):
            return math.nan
        cell = cell.replace(thousands, "").replace(decimal, ".")
    try:
        return float(cell) if 0 <= float(cell) < 1e100 else math.nan
    except (ValueError, OverflowError):
        return math.nan
