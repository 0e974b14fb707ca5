"""The run record beside each output: enough to write a methods section, and none of the texts."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stancekit.corpus.columns import result_columns
from stancekit.corpus.table import Table
from stancekit.errors import InputError

FORMAT = 1
RECORD_SUFFIX = ".run.json"


def record_path(out: Path) -> Path:
    """Return where an output's record is."""
    return out.with_name(out.name + RECORD_SUFFIX)


def earlier_runs(table: Table) -> list[dict[str, Any]]:
    """Return the runs that made the results which a table already holds."""
    paths = [record_path(source.path) for source in table.sources] if result_columns(table.columns) else []
    runs = []
    for path in filter(Path.is_file, paths):
        try:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {record['format']}; this version reads {FORMAT}. Upgrade stancekit."
                )
            runs += record["runs"]
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise InputError(f"The run record {path} is damaged. Restore it, or remove it.") from None
    return runs


def as_record(earlier: list[dict[str, Any]], table: Table, **run: Any) -> str:
    """Return the text of a record that has this run after the earlier ones."""
    this = {
        "stancekit": version("stancekit"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": [{"name": source.path.name, "sha256": source.sha256} for source in table.sources],
        "notes": list(table.notes),
        **run,
    }
    return json.dumps({"format": FORMAT, "runs": [*earlier, this]}, indent=1, default=str) + "\n"
