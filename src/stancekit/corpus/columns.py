"""The columns that a run adds, and giving them their types back when an output is read again."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stancekit.corpus.table import Row, Table
from stancekit.errors import InputError
from stancekit.results import LABELS

STANCE_COLUMNS = {
    "stance_target": "string",
    "stance_label": "string",
    **{f"stance_p_{label}": "number" for label in LABELS},
    "stance_evidence": "spans",
    "stance_rationale": "string",
    "stance_error": "string",
}


TEACH_COLUMNS = {
    f"teach_{name}": "string" for name in ("target", "label", "labelled_by", "knowledge", "short", "long", "error")
}
EXTRAS = {"steps": "steps", "answered_by": "string", "rationale": "string", "dropped": "count"}


def with_extras(columns: Mapping[str, str], extras: Iterable[str]) -> dict[str, str]:
    """Put the columns that only some methods have before the error, which is always last."""
    *first, (error, kind) = columns.items()
    return {**dict(first), **{error.removesuffix("error") + name: EXTRAS[name] for name in extras}, error: kind}


def span_columns(task: str, *, polarity: bool) -> dict[str, str]:
    """Return a task's columns and their types."""
    return {
        f"{task}_spans": "spans with polarity" if polarity else "spans",
        f"{task}_score": "number",
        f"{task}_pairs": "pairs",
        f"{task}_error": "string",
    }


def result_columns(columns: Sequence[str]) -> dict[str, str]:
    """Return the columns that earlier runs added. Only a whole set counts, under any one prefix."""
    prefixes = [name.removesuffix("stance_label") for name in columns if name.endswith("stance_label")]
    sets = [{prefix + name: kind for name, kind in STANCE_COLUMNS.items()} for prefix in prefixes]
    sets += [span_columns(name.removesuffix("_spans"), polarity=False) for name in columns if name.endswith("_spans")]
    whole = [with_extras(found, EXTRAS) for found in sets if found.keys() <= set(columns)]
    return {name: kind for found in whole for name, kind in found.items() if name in columns}


def with_result_types(table: Table) -> Table:
    """Turn earlier results that a CSV or a sheet holds as text back into nulls, numbers and lists."""
    kinds = result_columns(table.columns)
    kinds = {name: kind for name, kind in kinds.items() if isinstance(table.types.get(name, ""), str)}
    if not kinds:
        return table

    def rows() -> Iterator[Row]:
        for number, row in enumerate(table.rows(), 1):
            try:
                yield row | {name: _restore(row.get(name), kind) for name, kind in kinds.items()}
            except (ValueError, OverflowError, RecursionError):
                raise InputError(
                    f"Row {number:,} of {table.name} has an earlier result that is no longer a number or a JSON list. "
                    "Use the output as it was written, or delete its result columns."
                ) from None

    lists = [name for name, kind in kinds.items() if kind == "spans"]
    polar = {name for row in rows() for name in lists if any("polarity" in span for span in row[name] or ())}
    return replace(table, rows=rows, types={**table.types, **kinds, **dict.fromkeys(polar, "spans with polarity")})


def _restore(value: Any, kind: str) -> Any:
    if value is None or value == "":
        return None
    if kind == "string":
        return value
    if kind in ("number", "count"):  # A spreadsheet set to German or French saves 0.5 as 0,5.
        number = float(str(value).replace(",", "."))
        return number if kind == "number" else round(number)
    restored = json.loads(value) if isinstance(value, str) else value
    if not isinstance(restored, list) or not all(isinstance(item, dict) for item in restored):
        raise ValueError(kind)
    return restored
