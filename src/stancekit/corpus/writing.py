"""Rows go to a file in the format that its extension names."""

import gzip
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from stancekit.corpus.formats import delimited, json_rows
from stancekit.corpus.source import format_suffix
from stancekit.corpus.table import Row, Table
from stancekit.errors import InputError

Writer = Callable[[Path, Iterable[list[Row]]], None]

_TEXT_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def output_format(out: Path) -> str:
    """Return an output's extension, or refuse a path that cannot be written."""
    suffix = format_suffix(out)
    if suffix not in _TEXT_FORMATS and not out.name.lower().endswith((".xlsx", ".parquet")):
        raise InputError(f"{out} names no format. End it in .csv, .tsv, .xlsx, .json, .jsonl or .parquet.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not an ordinary file. Name another output.")
    return suffix


def plan_writer(out: Path, table: Table, added: Mapping[str, str], rows: int) -> Writer:
    """Check that the format can hold the table with its added columns, and return what writes it."""
    suffix, columns = output_format(out), [*table.columns, *added]
    if suffix == ".xlsx":
        from stancekit.corpus.formats import excel

        excel.check(table, columns, rows)
        return lambda path, chunks: excel.write(path, columns, chunks)
    if suffix == ".parquet":
        from stancekit.corpus.formats import parquet

        types = parquet.column_types(table) | dict(added)
        return lambda path, chunks: parquet.write(path, columns, chunks, types)
    return partial(_write_text, suffix, out.name.lower().endswith(".gz"), columns)


def publish(draft: Path, out: Path) -> None:
    """Put a finished file in its place, so that it is there whole or not at all, even after a power cut."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    if out.exists():
        draft.chmod(out.stat().st_mode)
    draft.replace(out)


def _write_text(suffix: str, packed: bool, columns: Sequence[str], path: Path, chunks: Iterable[list[Row]]) -> None:
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("wb"))
        binary = stack.enter_context(gzip.GzipFile("", "wb", 6, raw, mtime=0)) if packed else raw
        # Half of a broken emoji becomes its JSON escape.
        file = stack.enter_context(io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline=""))
        if suffix in (".csv", ".tsv"):
            delimited.write(file, columns, chunks, "," if suffix == ".csv" else "\t")
        elif suffix == ".json":
            json_rows.write_array(file, chunks)
        else:
            json_rows.write_lines(file, chunks)
