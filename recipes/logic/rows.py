"""The 4,500 VAST training rows of the paper's low-data point, and what was written about them."""

import json
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from stancekit.corpus import StanceExample, read_stance_labels
from stancekit.results import LABELS

WRITTEN = Path(__file__).parent / "written"


def choose(data: Path, size: int = 4500) -> dict[int, StanceExample]:
    """Draw as many rows of each label, by their place in `vast_train.csv` from 0. Disputed rows are left out."""
    examples = read_stance_labels(data / "vast" / "vast_train.zip").examples
    copies = defaultdict(list)
    for number, example in enumerate(examples):
        copies[example.text, example.target].append(number)
    agreed = [numbers[0] for numbers in copies.values() if len({examples[one].label for one in numbers}) == 1]
    random.Random(0).shuffle(agreed)
    by_label = [[number for number in agreed if examples[number].label == label][: size // 3] for label in LABELS]
    return {number: examples[number] for number in sorted(number for numbers in by_label for number in numbers)}


def with_rationales(rows: dict[int, StanceExample]) -> list[StanceExample]:
    """Add the model-written rationales to the rows that have them."""
    lines = [line for path in sorted(WRITTEN.glob("rationales-*.jsonl")) for line in path.read_bytes().splitlines()]
    written = {entry.pop("row"): entry for entry in map(json.loads, lines)}
    return [replace(example, **written.get(number, {})) for number, example in rows.items()]


def written_knowledge() -> dict[str, str]:
    """Return the model-written notes on the commonest training targets."""
    entries = map(json.loads, (WRITTEN / "knowledge.jsonl").read_bytes().splitlines())
    return {entry["target"]: entry["knowledge"] for entry in entries}
