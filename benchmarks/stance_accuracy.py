"""The stance model's figures: python benchmarks/stance_accuracy.py DATA [--model FOLDER] [--dev] [--fp32]."""

import argparse
import csv
import os
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.evaluation import Evaluation, compare, evaluate_stance

SEEN_COVID_TARGETS = ("face masks", "fauci")
FILES = {
    "test": ("vast/test.csv", "semeval2016/testdata-taskA-all-annotations.txt", "raw_test_all_onecol.csv"),
    "dev": ("vast/dev.csv", "semeval2016/trainingdata-all-annotations.txt", "raw_val_all_onecol.csv"),
}


def deletion_test(detector: StanceDetector, predictions: Sequence[dict[str, Any]]) -> str:
    """Compare deleting the evidence with deleting as many random words, on 400 rows that have evidence."""
    generator = random.Random(0)
    sided = [row for row in predictions if row["stance_evidence"]]
    sided = generator.sample(sided, min(400, len(sided)))
    shares, without = [], defaultdict(list)
    for row in sided:
        words = list(re.finditer(r"\S+", row["text"]))
        spans = [(span["start"], span["end"]) for span in row["stance_evidence"]]
        marked = {at for at, word in enumerate(words) if any(a < word.end() and word.start() < b for a, b in spans)}
        shares.append(len(marked) / len(words))
        for name, gone in (("evidence", marked), ("random", set(generator.sample(range(len(words)), len(marked))))):
            without[name].append(" ".join(word[0] for at, word in enumerate(words) if at not in gone) or ".")
    drops = {}
    for name, texts in without.items():
        # The method itself is asked, so that what is left of a text is never refused as another language.
        after = detector.method.predict(texts, [row["stance_target"] for row in sided])
        drops[name] = mean(
            row[f"stance_p_{row['stance_label']}"] - result.probabilities[row["stance_label"]]
            for row, result in zip(sided, after, strict=True)
        )
    return (
        f"evidence is {mean(shares):.0%} of the words; deleting it costs {drops['evidence']:.3f}, "
        f"random words {drops['random']:.3f}: {drops['evidence'] / drops['random']:.1f}x"
    )


def beside_exact(ours: Evaluation, exact: Evaluation) -> str:
    """Say what the default precision changes."""
    pairs = zip(ours.predictions, exact.predictions, strict=True)
    changed = mean(one["stance_label"] != other["stance_label"] for one, other in pairs)
    difference = compare(ours, exact).tables["This run minus the other"]["macro-F1"]
    return f"beside fp32: {changed:.2%} of the labels differ; macro-F1 {difference}"


def behaviour(detector: StanceDetector, split: str) -> dict[str, float]:
    """Return the accuracy on each kind of the behaviour suite."""
    with (Path(__file__).parent / f"behaviour/{split}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    right = defaultdict(list)
    for row, result in zip(rows, detector.predict([r["text"] for r in rows], [r["target"] for r in rows]), strict=True):
        right[row["kind"]].append(result.label == row["label"])
    return {kind: round(100 * mean(marks), 1) for kind, marks in right.items()}


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--dev", dest="split", action="store_const", const="dev", default="test")
    parser.add_argument("--fp32", action="store_true", help="also compare with the model in fp32")
    arguments = parser.parse_args()
    detector, exact = StanceDetector.load(arguments.model), None
    if arguments.fp32:
        os.environ["STANCEKIT_PRECISION"] = "f32"
        exact = StanceDetector.load(arguments.model)
    vast, semeval, covid_file = FILES[arguments.split]
    covid = read_stance_labels(arguments.data / "more_stance/covid19" / covid_file)
    sets = {
        "VAST": read_stance_labels(arguments.data / vast),
        "SemEval-2016": read_stance_labels(arguments.data / semeval),
        "COVID-19": covid,
    }
    for name, seen in (("COVID-19, seen targets", True), ("COVID-19, unseen targets", False)):
        sets[name] = replace(
            covid, examples=[one for one in covid.examples if (one.target in SEEN_COVID_TARGETS) == seen]
        )
    for name, data in sets.items():
        evaluation = evaluate_stance(detector, data)
        print(f"\n{name}: {evaluation.failed} failed; {evaluation.signature}")
        for score, (value, low, high) in evaluation.scores.items():
            print(f"  {score}: {100 * value:.1f} ({100 * low:.1f} to {100 * high:.1f})")
        for title, table in evaluation.tables.items():
            for row, cells in table.items():
                print(f"  {title}, {row}:", {column: round(cell, 3) for column, cell in cells.items()})
        if "," not in name:
            print(" ", deletion_test(detector, evaluation.predictions), flush=True)
            if exact:
                print(" ", beside_exact(evaluation, evaluate_stance(exact, data)), flush=True)
    print("\nBehaviour suite:", behaviour(detector, arguments.split))


if __name__ == "__main__":
    main()
