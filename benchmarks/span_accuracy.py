"""A tagger's figures: python benchmarks/span_accuracy.py TASK DATA [--model FOLDER]."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from stancekit import SpanFinder
from stancekit.corpus import read_span_labels, read_stance_labels
from stancekit.evaluation import evaluate_spans
from stancekit.spans import Task

SUITE = Path(__file__).parent / "behaviour"
TESTS = {
    "toxic": ["toxic_spans/tsd_test.csv"],
    "offensive": ["tbo/TBO_4k_train.xlsx"],
    "claims": ["xclaim/test-en.csv"],
    "aspects": [
        *("absa/res14/test", "absa/lap14/test", "aste/14res/test_triplets.txt", "aste/14lap/test_triplets.txt"),
        *(SUITE / f"reviews-{field}.jsonl" for field in ("hotel", "app", "product")),
    ],
}


def lines(path: Path) -> list[str]:
    """Return a file's lines."""
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def rate(finder: SpanFinder, name: str, texts: Sequence[str]) -> float:
    """Print and return the share of texts that get a span."""
    share = mean(bool(result.spans) for result in finder.predict(texts))
    print(f"{name}: {share:.1%} of {len(texts):,} get a span", flush=True)
    return share


def false_alarms(finder: SpanFinder, data: Path, recall: float) -> None:
    """Print the rates on clean text, and the precision that they imply where little is toxic."""
    for name in ("names", "substrings", "identities", "everyday"):
        rate(finder, name, lines(SUITE / f"{name}.txt"))

    def sample(path: str, count: int) -> list[str]:
        return random.Random(0).sample(sorted({one.text for one in read_stance_labels(data / path).examples}), count)

    reviews = read_span_labels(data / "aste/14lap/test_triplets.txt", Task.load("aspects")).examples
    ordinary = {
        "newspaper comments (VAST test)": sample("vast/test.csv", 300),
        "debate arguments (IBM dev)": sample("more_stance/ibm30k/raw_val_all_onecol.csv", 300),
        "laptop reviews (ASTE test)": [one.text for one in reviews[:300]],
    }
    alarms = mean(rate(finder, name, texts) for name, texts in ordinary.items())
    for share in (0.01, 0.05):
        precision = share * recall / (share * recall + (1 - share) * alarms)
        print(f"precision when {share:.0%} is toxic: {precision:.0%} (recall {recall:.1%}, false alarms {alarms:.1%})")
    olid = list(zip(lines(data / "olid/val_text.txt"), lines(data / "olid/val_labels.txt"), strict=True))
    for name, label in (("OLID dev, not offensive", "0"), ("OLID dev, offensive", "1")):
        rate(finder, name, [text for text, gold in olid if gold == label])


def main() -> None:
    """Print every figure of one task."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TESTS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    finder = SpanFinder.load(arguments.task, arguments.model)
    for path in TESTS[arguments.task]:
        data = read_span_labels(arguments.data / path, finder.task, split="test")
        evaluation = evaluate_spans(finder, data, finder.task)
        print(f"\n{path}: {evaluation.failed} failed; {evaluation.signature}", *data.notes, sep="\n")
        for score, (value, low, high) in evaluation.scores.items():
            baselines = ", ".join(f"{name} {100 * one[score]:.1f}" for name, one in evaluation.baselines.items())
            print(f"  {score}: {100 * value:.1f} ({100 * low:.1f} to {100 * high:.1f}); {baselines}", flush=True)
    if arguments.task == "claims":
        for name in ("greetings", "questions", "requests"):
            rate(finder, name, lines(SUITE / f"{name}.txt"))
    elif arguments.task != "aspects":
        found = [bool(row[f"{arguments.task}_spans"]) for row in evaluation.predictions if row["gold_spans"]]
        false_alarms(finder, arguments.data, mean(found))


if __name__ == "__main__":
    main()
