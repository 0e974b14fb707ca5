"""LOGIC beside its stance-only twin on VAST test: python benchmarks/logic_accuracy.py DATA TWIN [--model FOLDER].

It also prints the rationales of 50 random test rows, for a judge to read.
"""

import argparse
import json
import random
from pathlib import Path

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.evaluation import compare, evaluate_stance
from stancekit.evaluation.outcome import COMPARISON

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("twin", help="the folder from recipes/logic/make.py --stance-only")
    parser.add_argument("--model", default="logic")
    options = parser.parse_args()
    test = read_stance_labels(options.data / "vast" / "test.csv")
    rows = random.Random(2).sample(range(len(test.examples)), 50)
    explained = StanceDetector.load(options.model, explain="short").predict_examples([test.examples[at] for at in rows])
    for row, result in zip(rows, explained, strict=True):
        print(
            json.dumps(
                {
                    "row": row,
                    "post": result.text,
                    "target": result.target,
                    "label": result.label,
                    "rationale": result.rationale,
                }
            ),
            flush=True,
        )
    full, twin = (evaluate_stance(StanceDetector.load(model), test) for model in (options.model, options.twin))
    for name, gap in compare(full, twin).tables[COMPARISON].items():
        scores = ("{:.1f} ({:.1f} to {:.1f})".format(*(100 * one for one in run.scores[name])) for run in (full, twin))
        difference = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * gap[part] for part in ("difference", "low", "high")))
        print(name, *scores, difference, f"p = {gap['p']:.2f}", sep="\t")
