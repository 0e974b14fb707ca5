"""Run `stancekit teach` on a sample of the low-data rows: python recipes/logic/teach.py DATA OUT.csv [--rows N]."""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from rows import choose

from stancekit.cli.main import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    arguments = parser.parse_args()
    sample = random.Random(0).sample(list(choose(arguments.data).items()), arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "rows.csv").open("w", encoding="utf-8", newline="") as file:
            lines = [(number, row.text, row.target, row.label) for number, row in sample]
            csv.writer(file).writerows(
                [("row", "text", "target", "label"), *sorted(lines, key=lambda line: len(line[1]))]
            )
        raise SystemExit(main(["teach", str(Path(folder, "rows.csv")), "--llm", arguments.llm, "-o", arguments.out]))
