"""Dates as people and platforms spell them. Whether 01/02 is in January is settled by a whole column, or refused."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from stancekit.errors import InputError

Period = Literal["day", "week", "month"]
Order = Literal["dmy", "mdy", "ymd"]
NO_DATE = 0
UNDATED = "(no date)"

_MONTH_NAMES = (
    "january januar janvier enero, february februar février febrero, march märz mars marzo, april avril abril, "
    "may mai mayo, june juni juin junio, july juli juillet julio, august août agosto, "
    "september septembre septiembre, october oktober octobre octubre, november novembre noviembre, "
    "december dezember décembre diciembre"
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split(", "), 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_FILLER = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|er|of|at|de|the|t|uhr|[年月日]")
_MISSING = frozenset(("", "na", "n/a", "nan", "nat", "null", "none", "-"))
_ZONES = {"cet": 1, "cest": 2, "bst": 1, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)?\s*(?:([ap])\.?m\b\.?)?"
    rf"\s*(?:(z|utc|gmt|{'|'.join(_ZONES)})\b)?\s*(?:([+-])([01]?\d):?([03]0|45)?(?![\d/.-]))?(?:\s*\([a-z ]+\))?"
)
_NUMBER = re.compile(r"(\d+)(?:[.,]\d+)?")
_TOKEN = re.compile(r"\d+|[^\W\d]+")
_UNIX_DAY, _EXCEL_DAY = date(1970, 1, 1).toordinal(), date(1899, 12, 30).toordinal()


class Unordered(NamedTuple):
    """Three numbers whose order is not yet known, and the days that its time zone adds."""

    numbers: tuple[int, int, int]
    shift: int = 0


class Month(NamedTuple):
    """A month without a day, by its first."""

    first: int


Reading = int | Unordered | Month


def read_date(value: object) -> Reading:
    """Return a cell's day as an ordinal, in UTC if it names a zone. What is no date raises `ValueError`."""
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).toordinal()
    if isinstance(value, date):
        return value.toordinal()
    text = "" if value is None else str(value).strip()
    if len(text) > 80:
        raise ValueError(text)
    if text[4:5] == "-":
        try:
            return read_date(datetime.fromisoformat(text))
        except ValueError:
            pass
    if number := _NUMBER.fullmatch(text):
        return _from_number(number[1])
    text = text.lower()
    if not (clock := _CLOCK.search(text)):
        return _from_words(text, 0)
    hour, minute, half, zone, sign, hours, minutes = clock.groups()
    offset = 60 * _ZONES.get(zone, 0) + (int(sign + "1") * (60 * int(hours) + int(minutes or 0)) if sign else 0)
    since_midnight = 60 * (int(hour) % 12 + 12 * (half == "p") if half else int(hour)) + int(minute)
    return _from_words(f"{text[: clock.start()]} {text[clock.end() :]}", (since_midnight - offset) // 1440)


def settle(readings: Mapping[Reading, str], order: Order | None, column: str) -> list[int]:
    """Return the day of each of a column's different readings, which come with a cell that shows them."""
    unordered = [reading for reading in readings if isinstance(reading, Unordered)]
    orders: Sequence[Order] = [order] if order else ["dmy", "mdy", "ymd"]
    tries = {one: [_ordered(reading, one) for reading in unordered] for one in orders}
    fits = {one: days for one, days in tries.items() if NO_DATE not in days}
    if not fits:
        misfits = {readings[unordered[days.index(NO_DATE)]] for one, days in tries.items() if one != "ymd" or order}
        cause = f"is no date in the order {order}" if order else "fit no one order of day and month"
        raise InputError(
            f"In the column {column!r}, {' and '.join(map(repr, sorted(misfits)))} {cause}. "
            "Write every date the same way, best as 2026-03-31."
        )
    # Nearly every 31/01/26 is also a day in 2031. Taking days for years spreads them over decades, which gives it away.
    if unordered and "ymd" in fits and any(_extent(days) <= _extent(fits["ymd"]) for days in _others(fits)):
        del fits["ymd"]
    first, *rest = fits.values()
    for other in rest:
        for reading, one, another in zip(unordered, first, other, strict=True):
            if one != another:
                raise InputError(
                    f"In the column {column!r}, {readings[reading]!r} could be {_spelt(one)} or {_spelt(another)}, "
                    f"and no other row settles it. Give --date-order {' or '.join(fits)}."
                )
    days = dict(zip(unordered, first, strict=True))
    return [
        days[one] if isinstance(one, Unordered) else one.first if isinstance(one, Month) else one for one in readings
    ]


def choose_period(readings: Mapping[Reading, str], days: Sequence[int], period: Period | None, column: str) -> Period:
    """Return the period asked for, or else one that gives a readable number of steps."""
    if month := next((one for one in readings if isinstance(one, Month)), None):
        if period not in (None, "month"):
            raise InputError(f"In the column {column!r}, {readings[month]!r} has no day. Give --period month.")
        return "month"
    extent = _extent([day for day in days if day != NO_DATE] or [NO_DATE])
    return period or ("day" if extent <= 21 else "week" if extent <= 112 else "month")


def period_name(day: int, period: Period) -> str:
    """Name a day's period so that names sort by time. A week goes by its Monday."""
    if day == NO_DATE:
        return UNDATED
    when = date.fromordinal(day)
    return when.isoformat()[:7] if period == "month" else str(when - timedelta(when.weekday() * (period == "week")))


def _from_number(digits: str) -> int:
    if len(digits) in (8, 14):
        return _day(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
    if len(digits) == 5 and "1" <= digits < "8":
        return _EXCEL_DAY + int(digits)
    if per_second := {9: 1, 10: 1, 13: 1000, 16: 1_000_000}.get(len(digits)):
        return _UNIX_DAY + int(digits) // (86_400 * per_second)
    raise ValueError(digits)


@lru_cache(maxsize=20_000)
def _from_words(text: str, shift: int) -> Reading:
    if text in _MISSING:
        return NO_DATE
    tokens = [token for token in _TOKEN.findall(text) if not _FILLER.fullmatch(token)]
    words, numbers = [one for one in tokens if not one.isdigit()], [one for one in tokens if one.isdigit()]
    years = [one for one in numbers if len(one) == 4]
    small = [int(one) for one in numbers if len(one) <= 2]
    month = _MONTHS.get(words[0]) if len(words) == 1 else None
    if len(years) + len(small) == len(numbers) and (month or not words):
        match month, len(years), small:
            case int(), 1, [day]:
                return _day(int(years[0]), month, day) + shift
            case int(), 0, [day, year]:
                return _day(_century(year), month, day) + shift
            case int(), 1, []:
                return Month(_day(int(years[0]), month, 1))
            case None, 1, [number]:
                return Month(_day(int(years[0]), number, 1))
            case None, 1, [first, second] if numbers[0] == years[0]:
                return _day(int(years[0]), first, second) + shift
            case None, 1, [first, second] if numbers[2] == years[0]:
                return Unordered((first, second, int(years[0])), shift)
            case None, 0, [first, second, third]:
                return Unordered((first, second, third), shift)
    raise ValueError(text)


def _ordered(reading: Unordered, order: Order) -> int:
    parts = dict(zip(order, reading.numbers, strict=True))
    try:
        return _day(_century(parts["y"]), parts["m"], parts["d"]) + reading.shift
    except ValueError:
        return NO_DATE


def _day(year: int, month: int, day: int) -> int:
    if not 1000 < year < 2200:
        raise ValueError(year)
    return date(year, month, day).toordinal()


def _century(year: int) -> int:
    return year if year > 99 else year + (1900 if year > 68 else 2000)


def _others(fits: Mapping[Order, list[int]]) -> list[list[int]]:
    return [days for order, days in fits.items() if order != "ymd"]


def _extent(days: Sequence[int]) -> int:
    return max(days) - min(days)


def _spelt(day: int) -> str:
    return f"{date.fromordinal(day):%d %B %Y}".lstrip("0")
