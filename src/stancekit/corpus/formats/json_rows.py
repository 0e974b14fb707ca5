"""JSON and JSON Lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any

from stancekit.corpus.formats.values import as_json
from stancekit.corpus.source import Source
from stancekit.corpus.table import TEXT_NAMES, ReadOptions, Row, Table, listing, plain
from stancekit.errors import InputError

DEEPEST = 32
LARGEST_DOCUMENT = 1_000_000_000


def read(source: Source, options: ReadOptions) -> Table:
    """Read JSON Lines, or one JSON document that is or holds a list of rows, whichever the file is."""
    rows: Callable[[], Iterator[Row]]
    if _is_lines(source):

        def rows() -> Iterator[Row]:
            for number, line in enumerate(source.lines(), 1):
                if line.strip():
                    yield _row(_parse(line, source, number), source, f"Line {number:,}")
    else:
        rows = _document_rows(source, options).__iter__
    columns: dict[str, Any] = {}
    count = 0
    for row in rows():
        columns.update(row)
        count += 1
    return Table(source.name, list(columns) or ["text"], rows, count)


def write_lines(file: IO[str], chunks: Iterable[list[Row]]) -> None:
    """Write one object a line."""
    for rows in chunks:
        file.write("".join([as_json(row) + "\n" for row in rows]))
        file.flush()


def write_array(file: IO[str], chunks: Iterable[list[Row]]) -> None:
    """Write one array of objects."""
    file.write("[")
    for number, row in enumerate(row for rows in chunks for row in rows):
        file.write((",\n" if number else "\n") + as_json(row))
    file.write("\n]\n")


def _is_lines(source: Source) -> bool:
    """A document's first line is not a value of its own, unless it is the only one."""
    with source.binary() as binary:
        if binary.read(256).lstrip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe").startswith(b"["):
            return False
    top = list(islice((line for line in source.lines() if line.strip()), 2))
    if source.suffix in (".jsonl", ".ndjson"):
        return not top or top[0].strip() != "{"
    if not top:
        raise InputError(f"{source.name} is empty. Give a file with at least one row.")
    try:
        json.loads(top[0])
    except (ValueError, RecursionError):
        return False
    return len(top) > 1


def _document_rows(source: Source, options: ReadOptions) -> list[Row]:
    with source.binary() as binary:
        data = binary.read(LARGEST_DOCUMENT + 1)
    if len(data) > LARGEST_DOCUMENT:
        raise InputError(f"{source.name} is over JSON's limit of {LARGEST_DOCUMENT:,} bytes. Save it as JSON Lines.")
    try:
        document = _parse(data.decode(source.encoding).removeprefix("\ufeff"), source, 1)
    except UnicodeError:
        raise InputError(f"{source.name} is not {source.encoding} text. Name its encoding with --encoding.") from None
    if isinstance(document, dict):
        wanted = TEXT_NAMES | {plain(name.partition(".")[0]) for name in options.columns}
        lists = [key for key, value in document.items() if isinstance(value, list) and value]
        of_objects = [key for key in lists if isinstance(document[key][0], dict)] or lists
        if any(plain(key) in wanted and isinstance(value, str) for key, value in document.items()):
            document = [document]
        elif len(of_objects) == 1:
            document = document[of_objects[0]]
        elif len(lists) > 1 or any(isinstance(document[key], dict) for key in document if plain(key) in TEXT_NAMES):
            raise InputError(
                f"{source.name} has no single list of rows among {listing(list(document))}. "
                "Save it as an array of objects (in pandas, orient='records')."
            )
    items = document if isinstance(document, list) else [document]
    return [_row(item, source, f"Item {number:,}") for number, item in enumerate(items, 1)]


def _parse(text: str, source: Source, line: int) -> Any:
    try:
        value = json.loads(text)
        if text.count("{") + text.count("[") <= DEEPEST or _depth(value) <= DEEPEST:
            return value
    except RecursionError:
        pass
    except ValueError as error:
        where = line + text.rstrip().count("\n", 0, getattr(error, "pos", 0))
        cause = getattr(error, "msg", "a number is too long")
        raise InputError(f"Line {where:,} of {source.name} is not valid JSON ({cause}). Mend or remove it.") from None
    raise InputError(f"The JSON at line {line:,} of {source.name} nests over {DEEPEST} levels deep. Flatten it.")


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if isinstance(one, dict | list)]:
        depth += 1
        level = [inner for one in level for inner in (one.values() if isinstance(one, dict) else one)]
    return depth


def _row(value: Any, source: Source, where: str) -> Row:
    if isinstance(value, dict):
        return value
    if value is None or isinstance(value, str):
        return {"text": value}
    raise InputError(f"{where} of {source.name} is a {type(value).__name__}. Make each row an object or a string.")
