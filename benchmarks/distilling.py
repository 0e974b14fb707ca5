"""Distil the default model on a corpus, and score both on its gold: python benchmarks/distilling.py DATA CORPUS OUT."""

import argparse
import time
from functools import partial
from pathlib import Path

from speed import in_new_process

from stancekit import StanceDetector
from stancekit.corpus import Labelled, StanceExample, read_stance_labels
from stancekit.evaluation import compare, evaluate_stance
from stancekit.examples import text_key

CORPORA = {
    "covid19": (["raw_train_all_onecol.csv"], ["raw_test_all_onecol.csv"]),
    "pstance": tuple(
        [f"raw_{split}_{name}.csv" for name in ("bernie", "biden", "trump")] for split in ("train", "val")
    ),
}


def peer_rate(rows: list[StanceExample]) -> float:
    """Time the tuned pipeline on rows of one target."""
    import peers
    from speed import rate

    peer, texts = peers.ZeroShot(), [row.text for row in rows if row.target == rows[0].target][:96]
    return rate(lambda some: peer.predict(some, [rows[0].target] * len(some)), texts)


def main() -> None:
    """The student sees the training split's texts, and none of its labels or of the test's texts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("corpus", choices=list(CORPORA))
    parser.add_argument("out", type=Path)
    parser.add_argument("--agreement", type=float, default=0.9)
    parser.add_argument("--rows", type=int, default=6000)
    options = parser.parse_args()
    folder = options.data / "more_stance" / options.corpus
    corpus, test = (
        [row for name in names for row in read_stance_labels(folder / name).examples]
        for names in CORPORA[options.corpus]
    )
    peer, held, teacher = in_new_process(peer_rate, test), {text_key(row.text) for row in test}, StanceDetector.load()
    from stancekit.training import distill

    questions = [(row.text, row.target) for row in corpus if text_key(row.text) not in held]
    print(done := distill(questions, teacher, options.out, rows=options.rows, agreement=options.agreement))
    print(f"It pays off from {done.pays_off_at} rows. The peer does {peer:.1f} rows/s.")
    score, runs = partial(evaluate_stance, data=Labelled(options.corpus, test)), []
    for name, detector in (("teacher", teacher), ("student", StanceDetector.load(options.out))):
        clock = [time.perf_counter()]
        runs.append(score(detector, progress=lambda _, clock=clock: clock.append(time.perf_counter())))
        speed, f1 = len(test) / (clock[-1] - clock[0]), 100 * runs[-1].scores["macro-F1"].value
        print(f"{name}: {speed:.0f} rows/s, {speed / peer:.1f}x the peer; macro-F1 {f1:.1f}")
        print({target: round(100 * row["F_avg"], 1) for target, row in runs[-1].tables["F1 by target"].items()})
    print("Student minus teacher:", compare(runs[1], runs[0]).tables["This run minus the other"]["macro-F1"])


if __name__ == "__main__":
    main()
