"""A path, a folder, a pattern or a pipe becomes one checked table."""

import codecs
import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stancekit.corpus.columns import with_result_types
from stancekit.corpus.formats import delimited, json_rows, lines
from stancekit.corpus.record import RECORD_SUFFIX
from stancekit.corpus.source import Source, format_suffix
from stancekit.corpus.table import ReadOptions, Row, Table, plain
from stancekit.errors import InputError

FORMATS = {
    **{f".{name}": name for name in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "txt")},
    **{".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".text": "txt"},
    **dict.fromkeys((".xls", ".xlsm", ".xlsb", ".ods"), "xlsx"),
}
_CHOICES = ", ".join(dict.fromkeys(FORMATS.values()))


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """Read and check every row. The files of a folder or a pattern follow each other in order of name."""
    return with_result_types(read_cells([path], options or ReadOptions()))


def read_cells(paths: Sequence[str | Path], options: ReadOptions) -> Table:
    """Read several paths as one table, and leave earlier results as the files hold them, which is faster."""
    if options.format is not None and options.format not in FORMATS.values():
        raise InputError(f"There is no format {options.format!r}. Name one of {_CHOICES}.")
    try:
        codecs.getincrementaldecoder(options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {options.encoding!r}. Name one such as utf-8 or cp1251.") from None
    files = {one.resolve(): one for path in paths for one in _paths(Path(path))}
    tables = [_read(Source(one, options.encoding), options) for one in files.values()]
    return tables[0] if len(tables) == 1 else _joined(", ".join(map(str, paths)), tables)


def _paths(path: Path) -> list[Path]:
    if path.is_dir():
        found = [one for one in path.iterdir() if format_suffix(one) in FORMATS]
    elif not path.exists() and any(mark in str(path) for mark in "*?["):
        found = [Path(one) for one in glob.glob(str(path), recursive=True)]  # noqa: PTH207  It may be absolute.
    else:
        return [path]
    found = [one for one in found if one.is_file() and one.name[0] not in ".~" and not one.name.endswith(RECORD_SUFFIX)]
    if not found:
        raise InputError(f"{path} has no files to read. Check the path; the formats are {_CHOICES}.")
    return sorted(found)


def _read(source: Source, options: ReadOptions) -> Table:
    kind = options.format or _format(source, options)
    if options.sheet is not None and kind != "xlsx":
        raise InputError(f"{source.name} is {kind}, which has no sheets. Leave out --sheet.")
    if kind == "parquet":
        from stancekit.corpus.formats import parquet

        table = parquet.read(source)
    elif kind == "xlsx":
        from stancekit.corpus.formats import excel

        table = excel.read(source, options)
    elif kind in ("json", "jsonl"):
        table = json_rows.read(source, options)
    elif kind == "txt":
        table = lines.read(source)
    else:
        table = delimited.read(source, options, "\t" if kind == "tsv" else ",")
    return replace(table, sources=[source])


def _format(source: Source, options: ReadOptions) -> str:
    """Go by the extension. A pipe has none, and spreadsheets save tables as .txt, so those go by how they begin."""
    if source.suffix and source.suffix not in FORMATS:
        raise InputError(f"The format of {source.name} is unknown. Give --format one of {_CHOICES}.")
    if source.suffix and FORMATS[source.suffix] != "txt":
        return FORMATS[source.suffix]
    if not source.suffix:
        with source.binary() as binary:
            start = binary.read(256)
        if start.startswith((b"PAR1", b"PK\x03\x04")):
            return "parquet" if start.startswith(b"PAR1") else "xlsx"
        if b"".join(start.removeprefix(codecs.BOM_UTF8).split()).startswith((b'{"', b"[{", b'["')):
            return "json"
    marks = delimited.DELIMITERS if options.columns or not source.suffix else "\t"
    return "csv" if delimited.has_header(source, options, marks) else "txt"


def _joined(name: str, tables: Sequence[Table]) -> Table:
    """Join files, matching their columns whatever the case or spacing."""
    columns = {plain(column): column for column in tables[0].columns}
    renames = []
    for table in tables:
        clear = len({plain(column) for column in table.columns}) == len(table.columns)
        renames.append({one: columns.setdefault(plain(one), one) if clear else one for one in table.columns})

    def rows() -> Iterator[Row]:
        for table, rename in zip(tables, renames, strict=True):
            yield from ({rename[column]: value for column, value in row.items()} for row in table.rows())

    return Table(
        name,
        list(dict.fromkeys(column for rename in renames for column in rename.values())),
        rows,
        sum(table.count for table in tables),
        tables[0].types if all(table.types == tables[0].types for table in tables) else {},
        [f"{table.name}: {note}" for table in tables for note in table.notes],
        [source for table in tables for source in table.sources],
    )
