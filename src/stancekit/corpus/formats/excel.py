"""Excel workbooks."""

import datetime
import math
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import xlsxwriter
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from stancekit.corpus.formats.grid import Cells, names_a_text, read_grid
from stancekit.corpus.formats.values import as_cell, well_formed
from stancekit.corpus.source import Source
from stancekit.corpus.table import ReadOptions, Row, Table, listing, plain
from stancekit.errors import InputError, StancekitError

MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
LONGEST_CELL = 32_767
LARGEST_UNPACKED = 2_000_000_000
_EXACT = 10**15  # Excel keeps fifteen digits
_INSTEAD = "Write .csv, .jsonl or .parquet instead."
_DATE_FORMATS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}


class _Failed:
    """A cell such as #NAME?. It is no text to label, and is written back as it read."""

    def __init__(self, value: str) -> None:
        self._value = value

    def __str__(self) -> str:
        return self._value

    def __len__(self) -> int:
        return 0


def read(source: Source, options: ReadOptions) -> Table:
    """Read the named sheet, or the only one that has texts."""
    try:
        with source.binary() as binary:
            if zipfile.is_zipfile(binary):
                size = sum(part.file_size for part in zipfile.ZipFile(binary).infolist())
                if size > LARGEST_UNPACKED:
                    raise InputError(
                        f"{source.name} unpacks to {size:,} bytes; the limit is {LARGEST_UNPACKED:,}. Save it as CSV."
                    )
            binary.seek(0)
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(binary), source, options)
    except CalamineError as error:
        raise InputError(f"Cannot read {source.name} as a workbook ({error}). Save it again as .xlsx.") from error
    return read_grid(source.name, lambda: _rows(sheet), options, "Row")


def check(table: Table, columns: Sequence[str], rows: int) -> None:
    """Refuse, before any work, what a sheet cannot hold."""
    if rows >= MOST_ROWS:
        raise InputError(f"The output has {rows:,} rows, and Excel holds {MOST_ROWS - 1:,}. {_INSTEAD}")
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"The output has {len(columns):,} columns, and Excel holds {MOST_COLUMNS:,}. {_INSTEAD}")
    for number, row in enumerate(table.rows(), 1):
        for column, value in row.items():
            _fitting(as_cell(value), number, column)


def write(path: Path, columns: Sequence[str], chunks: Iterable[list[Row]]) -> None:
    """Write rows, every string as text."""
    workbook = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    dates = {kind: workbook.add_format({"num_format": shape}) for kind, shape in _DATE_FORMATS.items()}
    sheet, normal = workbook.add_worksheet("results"), workbook.add_format()
    sheet.freeze_panes(1, 0)

    def put(number: int, position: int, value: Any) -> None:
        if isinstance(value, bool):
            sheet.write_boolean(number, position, value)
        elif isinstance(value, int | float) and math.isfinite(value) and abs(value) < _EXACT:
            sheet.write_number(number, position, value)
        elif type(value) in dates and not getattr(value, "tzinfo", None) and getattr(value, "year", 2000) > 1900:
            sheet.write_datetime(number, position, value, dates[type(value)])
        elif text := _fitting(as_cell(value), number, columns[position]):
            if text.startswith("<r>"):  # XlsxWriter would paste such a string into the sheet as markup.
                sheet.write_rich_string(number, position, text[:1], normal, text[1:])
            else:
                sheet.write_string(number, position, text)

    for position, column in enumerate(columns):
        put(0, position, column)
    for number, row in enumerate((row for rows in chunks for row in rows), 1):
        for position, column in enumerate(columns):
            put(number, position, row.get(column))
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise StancekitError(f"Could not write the workbook: {error}. Free some space and run this again.") from error


def _fitting(text: str, number: int, column: str) -> str:
    text = well_formed(text)
    if len(text) > LONGEST_CELL // 2 and (length := len(text.encode("utf-16-le")) // 2) > LONGEST_CELL:
        raise InputError(
            f"Row {number:,} has {length:,} characters in {column!r}, and an Excel cell holds {LONGEST_CELL:,}. "
            + _INSTEAD
        )
    return text


def _choose_sheet(workbook: CalamineWorkbook, source: Source, options: ReadOptions) -> CalamineSheet:
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is not None:
        named = [name for name in names if plain(name) == plain(options.sheet)]
        if not named:
            raise InputError(f"{source.name} has no sheet {options.sheet!r}. Give --sheet one of: {listing(names)}.")
        names = [options.sheet] if options.sheet in named else named[:1]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    with_text = [s for s in filled if any(names_a_text(cells, options) for _, cells in islice(_rows(s), 30))] or filled
    if len(with_text) != 1:
        raise InputError(f"{source.name} has several sheets. Give --sheet one of: {listing(names)}.")
    return with_text[0]


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, Cells]]:
    if sheet.height:
        for number, cells in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            yield number, [_value(cell) for cell in cells]


def _value(cell: object) -> object:
    if isinstance(cell, CellError):
        return _Failed(cell.value)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
