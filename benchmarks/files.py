"""File handling alone, with a method that costs nothing: python benchmarks/files.py [ROWS ...]."""

import csv
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from stancekit import Span, StanceDetector, StanceResult
from stancekit.corpus import label_file


class Instant:
    """Gives every text a result of the usual size."""

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[StanceResult]:
        """Answer at once."""
        shares = {"favor": 0.812345, "against": 0.087655, "none": 0.1}
        return [
            StanceResult(text, target, "favor", shares, (Span(0, 11, text[:11], "favor", 0.5),))
            for text, target in zip(texts, targets, strict=True)
        ]


def make(folder: Path, count: int) -> None:
    """Write the same different rows in each format."""
    import pyarrow.csv
    import pyarrow.parquet

    with (folder / "in.csv").open("w", encoding="utf-8", newline="") as table, (folder / "in.jsonl").open("w") as lines:
        writer = csv.writer(table)
        writer.writerow(("id", "date", "text"))
        for number in range(count):
            text = f'Post {number}: the café says "yes" to the new tram line, and so do most of us who live here.'
            writer.writerow((number, "2026-03-01", text))
            lines.write(json.dumps({"id": number, "date": "2026-03-01", "text": text}) + "\n")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(folder / "in.csv"), folder / "in.parquet")


def measure(folder: Path, suffix: str) -> None:
    """Label one file into its own format."""
    start = time.perf_counter()
    rows = label_file(
        folder / f"in.{suffix}", folder / f"out.{suffix}", StanceDetector(Instant()), targets="trams"
    ).rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{suffix:8}{rows:>10,} rows {rows / (time.perf_counter() - start):>8,.0f} rows/s {peak:>5.0f} MB", flush=True
    )


def apart(function: Callable[..., None], *arguments: object) -> None:
    """Call a function in a new process, so that each peak is its own."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as scratch:
            apart(make, Path(scratch), size)
            for kind in ("csv", "jsonl", "parquet"):
                apart(measure, Path(scratch), kind)
