"""CSV and TSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO, Any

from stancekit.corpus.formats.grid import Cells, names_a_text, read_grid
from stancekit.corpus.formats.values import as_cell, well_formed
from stancekit.corpus.source import LONGEST_LINE, Source
from stancekit.corpus.table import ReadOptions, Row, Table
from stancekit.errors import InputError

DELIMITERS = ",;\t|"

# What a spreadsheet would run: anything after =; anything but a number after + or -; and after @, a call or an
# operator, which leaves a plain mention alone. Apostrophes in front count too, so that guarding can be undone.
_FORMULA = re.compile(
    r"""'*\s*(?:
        [=\uff1d\uff0b\uff0d\uff20]
        | [+-](?![\d.,]*(?:[eE][+-]?\d+)?%?\s*\Z)
        | @(?:[\w.]*+\s*+[-+*/^&=<>(|]|.*?(?:\w\(|\|['"\s]*/|'!))
    )""",
    re.VERBOSE | re.DOTALL,
)
_FORMULA_STARTS = frozenset("'=+-@ \t\r\n\uff1d\uff0b\uff0d\uff20")


def read(source: Source, options: ReadOptions, delimiter: str) -> Table:
    """Read a delimited file. `delimiter` is the one that its name suggests."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    top = [line[:2000] for line in islice((line for line in source.lines() if line.strip()), 40)]
    delimiter = _delimiter(top, options, delimiter)
    # In a file typed by hand, every separator has a space after it that is no part of the value.
    bare = [re.sub('"[^"]*"', '""', line) for line in top]
    spaced = delimiter != "\t" and all(line.count(delimiter) == line.count(delimiter + " ") > 0 for line in bare)

    def table(quoting: Any) -> Table:
        grid = partial(_rows, source, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced)
        found = read_grid(source.name, grid, options, "Line")
        return replace(found, types=dict.fromkeys(found.columns, "string"))

    if delimiter != "\t":
        return table(csv.QUOTE_MINIMAL)
    # TSV comes both quoted and not. Read as quoted, a stray quote can swallow the rows after it.
    try:
        literal = table(csv.QUOTE_NONE)
    except InputError as unquoted_fault:
        if not any('"' in line for line in source.lines()):
            raise unquoted_fault
        return table(csv.QUOTE_MINIMAL)
    try:
        quoted = table(csv.QUOTE_MINIMAL)
    except InputError:
        return literal
    if len(quoted.columns) == 1 and quoted.count != literal.count:
        return quoted
    stray = any('"' in cell and cell[0] != '"' for row in literal.rows() for cell in row.values())
    return literal if stray or quoted.count != literal.count else quoted


def write(file: IO[str], columns: Sequence[str], chunks: Iterable[list[Row]], delimiter: str) -> None:
    """Write rows, with an apostrophe before each cell that a spreadsheet would run."""
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(map(guard, columns))
    for rows in chunks:
        writer.writerows([guard(as_cell(row.get(column))) for column in columns] for row in rows)


def guard(cell: str) -> str:
    """Make a cell text to a spreadsheet."""
    return well_formed("'" + cell if cell[:1] in _FORMULA_STARTS and _FORMULA.match(cell) else cell)


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def has_header(source: Source, options: ReadOptions, delimiters: str) -> bool:
    """Say whether a file that could be plain text begins like a table."""
    lines = islice((line for line in source.lines() if line.strip()), 10 if options.columns else 1)
    splits = [_split(line[:2000], delimiter) for line in lines for delimiter in delimiters]
    return any(names_a_text(cells, options) and (len(cells) > 1 or not source.suffix) for cells in splits)


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(delimiter)]


def _delimiter(top: Sequence[str], options: ReadOptions, usual: str) -> str:
    """Take the separator around the text column's name in the header; without such a name, ask CleverCSV."""
    naming = [(line, mark) for line in top for mark in usual + DELIMITERS if names_a_text(_split(line, mark), options)]
    # A name alone on its line is a title if a line below has one among others.
    if header := next((line for line, mark in naming if mark in line), None):
        return max((mark for line, mark in naming if line == header), key=header.count)
    if naming:
        return usual
    import clevercsv

    sample = "".join(top).replace("\0", "")  # CleverCSV raises on a NUL, which the csv module reads as text.
    dialect = clevercsv.Detector().detect(sample, delimiters=list(DELIMITERS))
    return (dialect.delimiter if dialect else None) or usual


def _rows(source: Source, **dialect: Any) -> Iterator[tuple[int, Cells]]:
    reader = csv.reader(source.lines(), strict=True, **dialect)
    number = 1
    try:
        for cells in reader:
            yield number, [unguard(cell) if "'" in cell else cell for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"The row at line {number:,} of {source.name} is malformed ({error}). "
            "Close its quotes, and double each quote inside them."
        ) from None
