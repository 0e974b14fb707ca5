"""The span benchmarks' own file layouts: Toxic Spans, X-CLAIM, TBO, ASTE and ABSA."""

import ast
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from stancekit.corpus.source import Source
from stancekit.corpus.span_exports import Annotation, as_list
from stancekit.corpus.table import Row, Table
from stancekit.spans.task import Task

TBO_SPLITS = {"train": (0, 3200), "dev": (3200, 3400), "test": (3400, 4000), "all": (0, None)}
_ASTE_LABELS = {"POS": "positive", "NEG": "negative", "NEU": "neutral"}
_ABSA_POLARITIES = {"1": "positive", "2": "negative", "3": "neutral"}  # 4, conflict, is read as unknown
_ABSA_FILES = ("sentence", "target", "opinion", "target_polarity")


def toxic_spans(row: Row, task: Task) -> Annotation:
    """Read a row that lists every toxic character's offset."""
    annotation = Annotation(row["text"], task)
    for _, run in groupby(enumerate(sorted(set(as_list(row["spans"])))), lambda pair: pair[1] - pair[0]):
        offsets = [offset for _, offset in run]
        annotation.add(offsets[0], offsets[-1] + 1, "toxic")
    return annotation


def xclaim(row: Row, task: Task) -> Annotation:
    """Read a row of tokens, with the first and last token of each claim."""
    annotation, add = _from_tokens(ast.literal_eval(row["tokens"]), task)
    for first, last in zip(as_list(row["span_start_index"]), as_list(row["span_end_index"]), strict=True):
        add(first, last, "claim", None)
    return annotation


def tbo(row: Row, task: Task) -> Annotation:
    """Read a row of up to six quoted pairs."""
    annotation = Annotation(row["text"], task)
    for number in range(1, 7):
        target, argument, harmful = (row.get(f"T{number} {part}") for part in ("Target", "Argument", "Harmful"))
        if argument:
            label = "harmful" if str(harmful).strip().upper() == "YES" else "harmless"
            annotation.quote_pair(None if target in (None, "", "NULL") else str(target), str(argument), label)
    return annotation


def aste(row: Row, task: Task) -> Annotation:
    """Read a line of the form `tokens####[([aspect tokens], [opinion tokens], 'POS')]`."""
    sentence, triplets = row["text"].split("####")
    annotation, add = _from_tokens(sentence.split(), task)
    polarities: dict[tuple[int, ...], str] = {}
    for aspect, opinion, code in ast.literal_eval(triplets):
        polarity = polarities.setdefault(tuple(aspect), _ASTE_LABELS[code])
        source = add(aspect[0], aspect[-1], "aspect", polarity)
        annotation.link(source, add(opinion[0], opinion[-1], "opinion", None), _ASTE_LABELS[code])
    return annotation


def absa(row: Row, task: Task) -> Annotation:
    """Read a sentence with its lines of tags: 0 outside, 1 begin, 2 inside."""
    annotation, add = _from_tokens(row["sentence"].split(), task)
    polarities = row["target_polarity"].split()
    for label, tags in (("aspect", row["target"].split()), ("opinion", row["opinion"].split())):
        for first in (at for at, tag in enumerate(tags) if tag == "1"):
            last = first
            while tags[last + 1 : last + 2] == ["2"]:
                last += 1
            add(first, last, label, _ABSA_POLARITIES.get(polarities[first]))
    return annotation


def absa_table(folder: Path) -> Table | None:
    """Return the four line-aligned files of an ABSA split as one table, if the folder is one."""
    if not all((folder / f"{name}.txt").is_file() for name in _ABSA_FILES):
        return None
    files = [list(Source(folder / f"{name}.txt").lines()) for name in _ABSA_FILES]

    def rows() -> Iterator[Row]:
        return (dict(zip(_ABSA_FILES, lines, strict=True)) for lines in zip(*files, strict=True))

    return Table(str(folder), _ABSA_FILES, rows, len(files[0]))


def recognise(table: Table) -> tuple[str, str, Callable[[Row, Task], Annotation]] | None:
    """Return the benchmark that a table is laid out as, its task and its row reader."""
    columns = set(table.columns)
    if columns == set(_ABSA_FILES):
        return "ABSA", "aspects", absa
    if {"tokens", "span_start_index", "span_end_index"} <= columns:
        return "X-CLAIM", "claims", xclaim
    if {"text", "T1 Target", "T1 Argument", "T1 Harmful"} <= columns:
        return "TBO", "offensive", tbo
    if columns == {"text"} and "####[" in str(next(table.rows(), {}).get("text")):
        return "ASTE", "aspects", aste
    if {"spans", "text"} <= columns:
        first = next(
            (str(row.get("spans")) for row in table.rows() if row.get("spans") not in (None, "", "[]", [])), ""
        )
        if first[1:2].isdigit():
            return "Toxic Spans", "toxic", toxic_spans
    return None


def _from_tokens(tokens: Sequence[str], task: Task) -> tuple[Annotation, Callable[[int, int, str, str | None], int]]:
    """Join tokens by spaces. The function adds a span by its first and last token."""
    annotation = Annotation(" ".join(tokens), task)
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]

    def add(first: int, last: int, label: str, polarity: str | None) -> int:
        return annotation.add(starts[first], starts[min(last + 1, len(tokens))] - 1, label, polarity)

    return annotation, add
