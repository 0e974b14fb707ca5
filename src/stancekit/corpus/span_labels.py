"""Reading a file of span labels, in whichever layout it has."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from stancekit.corpus import span_benchmarks
from stancekit.corpus.audits import is_audit, span_examples
from stancekit.corpus.reading import read_table
from stancekit.corpus.span_exports import Annotation, add_offsets, add_quotes, explained, offset_columns
from stancekit.corpus.table import ReadOptions, Row, Table, listing, plain, skipped
from stancekit.errors import InputError
from stancekit.examples import Labelled, SpanExample
from stancekit.screening import as_text
from stancekit.spans.task import Task


def read_span_labels(
    path: str | Path,
    task: Task,
    *,
    text_column: str | None = None,
    split: str = "all",
    sheet: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
) -> Labelled[SpanExample]:
    """Read a task's examples. `split` picks a part of TBO, whose one public file has none of its own."""
    path, name = Path(path), Path(path).resolve().name
    if is_audit(path):
        return span_examples(path, task.name)
    options = ReadOptions(format, encoding, sheet, [text_column] if text_column else [])
    table = span_benchmarks.absa_table(path) or read_table(path, options)
    rows: Iterable[tuple[int, Row]] = enumerate(table.rows(), 1)
    read: Callable[[Row, Task], Annotation | None]
    if benchmark := span_benchmarks.recognise(table):
        layout, its_task, read = benchmark
        if set(task.labels) != set(Task.load(its_task).labels):
            raise InputError(f"{table.name} is laid out as {layout}, whose task is {its_task}. Give --task {its_task}.")
        if layout == "TBO":
            rows, name = islice(rows, *span_benchmarks.TBO_SPLITS[split]), f"{name}[{split}]"
    else:
        layout, read = _own_layout(table, task, text_column)
    annotations: dict[int, Annotation] = {}
    unused = 0
    for number, row in rows:
        with explained(table, number, layout):
            annotation = read(row, task)
        if annotation is None:
            unused += 1
        else:
            annotations[id(annotation)] = annotation
    if not annotations:
        raise InputError(f"{table.name} has no annotated rows. Export the finished annotations.")
    paired = any(annotation.pairs for annotation in annotations.values())
    examples = [annotation.example(paired=paired) for annotation in annotations.values()]
    spans, pairs = (sum(len(getattr(example, part) or ()) for example in examples) for part in ("spans", "pairs"))
    notes = [
        *table.notes,
        f"Read {name} as {layout}: {len(examples):,} texts, {spans:,} spans, {pairs:,} pairs.",
        *skipped(unused, "row{s} that no annotator accepted"),
        *skipped(sum(one.lost_quotes for one in annotations.values()), "quote{s} that the text does not hold"),
    ]
    return Labelled(name, examples, notes)


def _own_layout(
    table: Table, task: Task, text_column: str | None
) -> tuple[str, Callable[[Row, Task], Annotation | None]]:
    nested = text_column is None and {"data", "annotations"} <= set(table.columns)
    text_of = table.text_column("data.text" if nested else text_column).of
    quoted = {plain(label) for label in task.labels} <= {plain(column) for column in table.columns}
    columns = [name for name in offset_columns(task) if name in table.columns]
    by_text: dict[str, Annotation] = {}

    def read_offsets(row: Row, task: Task) -> Annotation | None:
        annotation = Annotation(as_text(text_of(row)) or "", task)
        column = next((name for name in columns if row.get(name)), columns[0])
        return annotation if add_offsets(annotation, row, column) else None

    def read_quotes(row: Row, task: Task) -> Annotation:
        text = as_text(text_of(row)) or ""
        annotation = by_text.setdefault(text, Annotation(text, task))
        add_quotes(annotation, {plain(column): value for column, value in row.items()})
        return annotation

    if quoted and f"{task.name}_spans" not in columns:
        return "quoted strings", read_quotes
    if columns:
        return "offsets", read_offsets
    raise InputError(
        f"{table.name} has no spans among {listing(table.columns)}. Give it a column of offsets named spans, "
        f"or a column of quotes for each of {listing(list(task.labels))}."
    )
