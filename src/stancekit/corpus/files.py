"""Labelling a whole file: what `stancekit stance` and `stancekit spans` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stancekit.corpus.jobs import Labeller, Plan
from stancekit.corpus.reading import read_table
from stancekit.corpus.run import Executor, InProcess, Run, Summary
from stancekit.corpus.table import ReadOptions, Table
from stancekit.detectors import SpanFinder, StanceDetector, check_targets
from stancekit.errors import InputError


def label_file(
    path: str | Path,
    out: str | Path,
    detectors: StanceDetector | SpanFinder | Sequence[SpanFinder],
    *,
    targets: str | Sequence[str] | None = None,
    target_column: str | None = None,
    text_column: str | None = None,
    context_column: str | None = None,
    prefix: str = "",
    sheet: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    ray: str | None = None,
) -> Summary:
    """Write `out`: the file's rows with a detector's or some finders' results. Called again, it carries on.

    `ray` is `local` or a cluster's address.
    """
    if isinstance(detectors, StanceDetector) == (targets is None and target_column is None):
        raise InputError("A StanceDetector needs targets or target_column, and a SpanFinder takes neither.")
    named = [name for name in (text_column, target_column, context_column) if name]
    table = read_table(path, ReadOptions(format, encoding, sheet, named))
    listed = [targets] if isinstance(targets, str) else targets
    plan = make_plan(table, text_column, listed, target_column, prefix, context_column)
    labellers = [Labeller(one) for one in (detectors if isinstance(detectors, Sequence) else [detectors])]
    with executor_for(ray) as executor:
        return Run(plan, labellers, executor).save(Path(out))


def make_plan(
    table: Table,
    text_column: str | None,
    targets: Sequence[str] | None,
    target_column: str | None,
    prefix: str,
    context_column: str | None = None,
) -> Plan:
    """Find the columns and check the targets."""
    if targets is not None and target_column is not None:
        raise InputError("There are both targets and a target column. Give one or the other.")
    if context_column and targets is None and target_column is None:
        raise InputError("Spans are marked in the text alone. Leave out the context column.")
    context = table.column(context_column) if context_column else None
    text = table.text_column(text_column, besides=context)
    if target_column is not None:
        return Plan(table, text, table.column(target_column), prefix, context)
    return Plan(table, text, (None,) if targets is None else check_targets(targets), prefix, context)


@contextmanager
def executor_for(ray: str | None) -> Iterator[Executor]:
    """Compute on Ray if an address is given, and otherwise in this process."""
    if ray is None:
        yield InProcess()
    else:
        from stancekit.corpus.cluster import ray_executor

        with ray_executor(ray) as executor:
            yield executor
