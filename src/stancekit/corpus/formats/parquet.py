"""Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stancekit.corpus.formats.values import as_cell, well_formed
from stancekit.corpus.source import Source
from stancekit.corpus.table import Row, Table
from stancekit.errors import InputError

_BATCH_ROWS = 2048
_GROUP_BYTES = 8_000_000
_SPAN = [("start", pa.int64()), ("end", pa.int64()), ("text", pa.string()), ("label", pa.string())]
_NAMED_TYPES = {
    "string": pa.string(),
    "number": pa.float64(),
    "count": pa.int64(),
    "steps": pa.list_(pa.struct([("name", pa.string()), ("text", pa.string())])),
    "spans": pa.list_(pa.struct([*_SPAN, ("score", pa.float64())])),
    "spans with polarity": pa.list_(pa.struct([*_SPAN, ("score", pa.float64()), ("polarity", pa.string())])),
    "pairs": pa.list_(pa.struct([("from", pa.int64()), ("to", pa.int64()), ("label", pa.string())])),
}
_UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def read(source: Source) -> Table:
    """Read a file in batches, keeping its types."""

    def opened(binary: Any) -> Any:
        return pq.ParquetFile(binary, buffer_size=1 << 16, pre_buffer=False)

    def batches() -> Iterator[Any]:
        with source.binary() as binary:
            try:
                yield from opened(binary).iter_batches(_BATCH_ROWS, use_threads=False)
            except pa.ArrowException as error:
                raise InputError(f"Cannot read {source.name} as Parquet ({error}). Export it again.") from error

    def rows() -> Iterator[Row]:
        for batch in batches():
            yield from batch.cast(pa.schema([(one.name, _carried(one.type)) for one in batch.schema])).to_pylist()

    count = sum(batch.num_rows for batch in batches())
    with source.binary() as binary:
        schema = opened(binary).schema_arrow
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{source.name} has two columns of one name. Rename one.")
    return Table(source.name, schema.names, rows, count, {one.name: one.type for one in schema})


def column_types(table: Table) -> dict[str, Any]:
    """Return each column's type. One whose format gave none gets the type that fits all its values, or else text."""
    found = {column: pa.null() for column in table.columns if column not in table.types}
    rows = table.rows() if found else iter(())
    large: set[str] = set()
    while batch := list(islice(rows, _BATCH_ROWS)):
        for column, so_far in found.items():
            if so_far != pa.string():
                values = [row.get(column) for row in batch]
                if any(type(value) is int and abs(value) > 2**53 for value in values):
                    large.add(column)
                found[column] = _widen(so_far, values)
    # A float would round a long id.
    rounded = {column: pa.string() for column in large if pa.types.is_floating(found[column])}
    return {**found, **rounded, **table.types}


def write(path: Path, columns: Sequence[str], chunks: Iterable[list[Row]], types: Mapping[str, Any]) -> None:
    """Write rows in groups of a few megabytes."""
    kinds = [_NAMED_TYPES[types[name]] if isinstance(types[name], str) else types[name] for name in columns]
    schema = pa.schema(zip(map(well_formed, columns), kinds, strict=True))
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        group: list[Any] = []
        size = 0
        for rows in chunks:
            arrays = [_array([row.get(name) for row in rows], kind) for name, kind in zip(columns, kinds, strict=True)]
            group.append(pa.record_batch(arrays, schema=schema))
            size += group[-1].nbytes
            if size > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _carried(kind: Any) -> Any:
    """Return the type in which a column passes through Python, whose times stop at microseconds."""
    if getattr(kind, "unit", None) == "ns":
        return pa.string() if pa.types.is_timestamp(kind) else pa.int64()
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _widen(so_far: Any, values: list[Any]) -> Any:
    try:
        if len({type(value) for value in values if value is not None} - {int}) > 1:
            return pa.string()  # Arrow would drop the time from a column of dates and times.
        schemas = [pa.schema([("column", kind)]) for kind in (so_far, pa.array(values).type)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _UNFIT:
        return pa.string()
    return pa.string() if "struct<>" in str(kind) else kind  # Parquet has no empty object.


def _array(values: list[Any], kind: Any) -> Any:
    try:
        return pa.array(values, _carried(kind)).cast(kind)
    except _UNFIT:
        if kind == pa.string():
            values = [None if value is None else as_cell(value) for value in values]
        return pa.array(_well_formed(values), kind)


def _well_formed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _well_formed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_well_formed(inner) for inner in value]
    return well_formed(value) if isinstance(value, str) else value
