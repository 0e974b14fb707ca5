"""Rows of cells become a table. CSV and Excel share the hunt for the header and the check of each row's width."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import median_low
from typing import Any

from stancekit.corpus.table import TEXT_NAMES, ReadOptions, Row, Table, is_prose, plain, skipped
from stancekit.errors import InputError

Cells = Sequence[Any]
Grid = Callable[[], Iterator[tuple[int, Cells]]]

_SAMPLE = 200
_MOST_TITLE_ROWS = 30


def read_grid(name: str, grid: Grid, options: ReadOptions, unit: str) -> Table:
    """Check a grid, whose rows come with their line or row numbers, and return its table."""
    sample = list(islice(((number, cells) for number, cells in grid() if _extent(cells)), _SAMPLE))
    if not sample:
        raise InputError(f"{name} is empty. Give a file with a header and at least one row.")
    above = _header_index([cells for _, cells in sample], options)
    start, header = sample[above]
    named = _extent(header)
    width, count, empty = named, 0, 0
    for number, cells in grid():
        if number <= start:
            continue
        extent = _extent(cells)
        if _is_empty(cells, extent, named):
            empty += 1
        elif len(cells) < named or extent > len(header):
            raise InputError(
                f"{unit} {number:,} of {name} has {len(cells)} fields, and the header has {len(header)}. "
                "Put quotes around any text that holds the separator or a line break."
            )
        else:
            count, width = count + 1, max(width, extent)
    columns = _distinct(header[:width])

    def rows() -> Iterator[Row]:
        for number, cells in grid():
            if number > start and not _is_empty(cells, _extent(cells), named):
                yield dict(zip(columns, cells, strict=False))

    notes = skipped(above, f"{unit.lower()}{{s}} above the header") + skipped(empty, "empty row{s}")
    return Table(name, columns, rows, count, notes=notes)


def names_a_text(cells: Cells, options: ReadOptions) -> bool:
    """Say whether a row has the name of a column that is wanted, or that usually holds text."""
    wanted = {plain(name) for name in options.columns} | TEXT_NAMES
    return any(isinstance(cell, str) and plain(cell[:200]) in wanted for cell in cells)


def _header_index(rows: Sequence[Cells], options: ReadOptions) -> int:
    """Pass over titles and notes, which are narrower than the table below them."""
    top = rows[:_MOST_TITLE_ROWS]
    usual = max(median_low(_extent(cells) for cells in rows[len(rows) // 2 :]), 1)
    if usual == 1 and max(map(_extent, top)) == 1:
        return next((index for index, cells in enumerate(top[:10]) if names_a_text(cells, options)), 0)
    wide = [
        index
        for index, cells in enumerate(top)
        if _extent(cells) >= max(usual, 2) and sum(not _is_blank(cell) for cell in cells) > usual / 2
    ]
    first = wide[0] if wide else 0
    # A header may be narrower than faulty rows below it, and a title with commas as wide as the table. Below the
    # first wide row "text" or "comment" may be a value, so there a name must be the user's, or stand over prose.
    given = {plain(name) for name in options.columns}
    narrow = [index for index in reversed(range(first)) if _extent(top[index]) >= min(2, len(top[index]))]
    named = [index for index in (first, *narrow) if names_a_text(top[index], options)]
    named += [index for index, cells in enumerate(top) if given & {plain(str(cell)) for cell in cells}]
    named += [index for index in wide[:5] if _heads_prose(rows, index)]
    return named[0] if named else first


def _heads_prose(rows: Sequence[Cells], index: int) -> bool:
    cells = [str(cell) for cell in rows[index]]
    return not any(cell[:1].isdigit() for cell in cells) and any(
        plain(cell) in TEXT_NAMES and is_prose([row[at] for row in rows[index + 1 :] if at < len(row)])
        for at, cell in enumerate(cells)
    )


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _extent(cells: Cells) -> int:
    """Return how many cells there are up to the last that has something in it."""
    extent = len(cells)
    while extent and _is_blank(cells[extent - 1]):
        extent -= 1
    return extent


def _is_empty(cells: Cells, extent: int, width: int) -> bool:
    # In a table of one column, a line that reads "" is a row with an empty text.
    return not extent and not (width == 1 and list(cells) == [""])


def _distinct(header: Cells) -> list[str]:
    """Number a heading that repeats, so that no column is lost."""
    names = ["" if cell is None else str(cell) for cell in header]
    taken, columns = set(names), dict[str, None]()
    for position, name in enumerate(names, 1):
        if name in columns:
            while name in taken:
                name = f"{name}_{position}"
            taken.add(name)
        columns[name] = None
    return list(columns)
