"""Time and size of a large report and audit: python benchmarks/report.py [--rows N] [--formats csv ...]."""

import argparse
import datetime
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from files import apart
from speed import command

from stancekit import Span, SpanResult, StanceResult
from stancekit.corpus.audits import Answer, AuditFile
from stancekit.corpus.columns import STANCE_COLUMNS, span_columns
from stancekit.corpus.table import Row, Table
from stancekit.corpus.writing import plan_writer
from stancekit.results import LABELS

COLUMNS = ["id", "date", "community", "author", "text"]
SCOPE = ("--by", "community", "--time", "date")


def rows(count: int) -> Iterator[list[Row]]:
    """Yield different posts from a year in 20 communities, each with a stance, and one in ten with a toxic span."""
    chance, start = random.Random(0), datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    for number in range(count):
        word, label = f"word{chance.randrange(5000):04}", chance.choice(LABELS)
        text = f'{word} Post {number}: the café says "yes" to the new tram line, and so do most of us who live here.'
        when = (start + datetime.timedelta(seconds=chance.randrange(365 * 86_400))).isoformat()
        own = number, when, f"community {chance.randrange(20)}", f"user{chance.randrange(count // 5)}", text
        shares = dict.fromkeys(LABELS, 0.093827) | {label: 0.812346}
        stance = StanceResult(text, "trams", label, shares, () if label == "none" else (Span(0, 8, word, label, 0.5),))
        spans = (Span(0, 8, word, "toxic", 0.9),) if number % 10 == 0 else ()
        toxic = SpanResult(text, "toxic", spans, 0.912345 if spans else 0.012345, ())
        yield [dict(zip(COLUMNS, own, strict=True)) | stance.to_dict() | toxic.to_dict()]


def make(path: Path, count: int) -> None:
    """Write a labelled file."""
    types = dict.fromkeys(COLUMNS, "string") | {"id": "number"}
    added, each = STANCE_COLUMNS | span_columns("toxic", polarity=False), rows(count)
    chunks = iter(lambda: [row for _, [row] in zip(range(2048), each, strict=False)], [])
    plan_writer(path, Table("posts", COLUMNS, lambda: iter(()), count, types), added, count)(path, chunks)


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", default=["csv", "jsonl", "parquet"])
    parser.add_argument("--folder", type=Path, help="keep the made-up files here, for the next run")
    arguments = parser.parse_args()
    for kind in arguments.formats:
        with tempfile.TemporaryDirectory() as scratch:
            labelled = (arguments.folder or Path(scratch)) / f"labelled-{arguments.rows}.{kind}"
            audit, page = Path(scratch, "audit"), Path(scratch, "report.html")
            if not labelled.exists():
                apart(make, labelled, arguments.rows)
            drawn = command("audit", labelled, *SCOPE, "-n", 1000, "-o", audit, "--export", Path(scratch, "sheet.csv"))
            file, chance = AuditFile(audit), random.Random(0)
            choices = {"stance": LABELS, "spans": ("yes", "no")}
            file.append(
                [Answer(item=one.id, coder="a", label=chance.choice(choices[one.kind])) for one in file.items.values()]
            )
            seconds, peak = command("report", labelled, *SCOPE, "--audit", audit, "-o", page)
            print(
                f"{kind:8} report {seconds:.1f} s, {peak:.2f} GB, {page.stat().st_size / 1e6:.1f} MB; "
                f"audit {drawn[0]:.1f} s, {drawn[1]:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
