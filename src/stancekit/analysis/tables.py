"""A table of findings, which becomes CSV or a data frame."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from stancekit.corpus.formats import delimited
from stancekit.corpus.table import Row


@dataclass(frozen=True)
class DataTable:
    """Rows under named columns. Shares run from 0 to 1, and a figure that cannot be given is None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> "DataTable":
        """Make a table with rounded figures. Of two columns with one name, the first is the user's and is marked."""
        names = [f"{name} (group)" if name in columns[at + 1 :] else name for at, name in enumerate(columns)]
        return cls(title, names, [[_rounded(cell) for cell in row] for row in rows])

    def to_dicts(self) -> list[Row]:
        """Return the rows as dictionaries."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_pandas(self) -> Any:
        """Return a pandas data frame."""
        import pandas

        return pandas.DataFrame(self.rows, columns=self.columns)

    def to_polars(self) -> Any:
        """Return a Polars data frame."""
        import polars

        return polars.DataFrame(self.rows, list(self.columns), orient="row", infer_schema_length=None)

    def to_csv(self) -> str:
        """Return the text of a CSV file."""
        file = io.StringIO(newline="")
        delimited.write(file, self.columns, [self.to_dicts()], ",")
        return file.getvalue()

    def __repr__(self) -> str:
        return f"DataTable({self.title!r}, {len(self.rows):,} rows of {', '.join(self.columns)})"


def _rounded(cell: Any) -> Any:
    if isinstance(cell, float):
        return round(float(cell), 6) if math.isfinite(cell) else None
    return cell
