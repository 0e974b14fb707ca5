"""Plain text, one text a line."""

from collections import Counter
from collections.abc import Iterator

from stancekit.corpus.source import Source
from stancekit.corpus.table import Row, Table, skipped


def read(source: Source) -> Table:
    """Read each line that is not blank into the column `text`."""

    def rows() -> Iterator[Row]:
        return ({"text": line.rstrip("\r\n")} for line in source.lines() if line.strip())

    blank = Counter(not line.strip() for line in source.lines())
    return Table(source.name, ["text"], rows, blank[False], {"text": "string"}, skipped(blank[True], "empty line{s}"))
