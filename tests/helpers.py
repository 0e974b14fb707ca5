import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from stancekit import Span, StanceResult

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples" / "posts.csv"
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Keywords:
    """A real, if naive, method. Tests of file handling use it where the model is beside the point."""

    def __init__(self, name="keywords"):
        self.description = {"method": name}
        self.asked = []

    def predict(self, texts, targets):
        self.asked += texts
        return [self.judge(text, target) for text, target in zip(texts, targets, strict=True)]

    def judge(self, text, target):
        for word, label in (("love", "favor"), ("hate", "against")):
            if (start := text.find(word)) >= 0:
                shares = {"favor": 0.125, "against": 0.125, "none": 0.125} | {label: 0.75}
                return StanceResult(text, target, label, shares, (Span(start, start + 4, word, label, 0.5),))
        return StanceResult(text, target, "none", {"favor": 0.25, "against": 0.25, "none": 0.5}, ())


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def python(*arguments, env=None, **options):
    """Run Python in a new process, in which this module can be imported."""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **(env or {})}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={name: value for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
