"""Distil the default model on a corpus, and score both on its gold: python benchmarks/distilling.py DATA CORPUS OUT."""

import argparse
import random
import time
from pathlib import Path

from speed import in_new_process, warm_rate
from workloads import typical

from stancekit import StanceDetector
from stancekit.corpus import Labelled, StanceExample, read_stance_labels
from stancekit.evaluation import compare, evaluate_stance
from stancekit.examples import text_key
from stancekit.models.folder import ModelFolder

CORPORA = {
    "covid19": (["raw_train_all_onecol.csv", "raw_val_all_onecol.csv"], ["raw_test_all_onecol.csv"]),
    "pstance": tuple(
        [f"raw_{split}_{name}.csv" for name in ("bernie", "biden", "trump")] for split in ("train", "val")
    ),
}
_TIMED_ROWS = 2000


def peer_rate(rows: list[StanceExample]) -> float:
    """Time the tuned pipeline on texts of every length, all on one target so that its batches are full."""
    import peers

    peer, texts = peers.ZeroShot(), typical([row.text for row in rows], 128)
    return warm_rate(lambda some: peer.predict(some, [rows[0].target] * len(some)), texts)


def main() -> None:
    """The student sees the corpus's texts, and none of its labels or of the test's texts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("corpus", choices=list(CORPORA))
    parser.add_argument("out", type=Path, help="the student's folder; one that exists is only scored")
    options = parser.parse_args()
    folder = options.data / "more_stance" / options.corpus
    corpus, test = (
        [row for name in names for row in read_stance_labels(folder / name).examples]
        for names in CORPORA[options.corpus]
    )
    teacher, held = StanceDetector.load(), {text_key(row.text) for row in test}
    if not options.out.exists():
        from stancekit.training import distill

        done = distill(
            [(row.text, row.target) for row in corpus if text_key(row.text) not in held], teacher, options.out
        )
        print(f"{done}\nIt pays off from {done.pays_off_at} rows.", flush=True)
    peer, runs = in_new_process(peer_rate, test), {}
    print(f"The peer does {peer:.1f} rows/s.")
    # Rows that the student trained on would be handed back too seldom, so the test's are timed, over again if need be.
    again = [StanceExample(row.text + " ." * turn, row.target, row.label) for turn in range(3) for row in test]
    timed = random.Random(0).sample(again, _TIMED_ROWS)
    handovers = ModelFolder.open(options.out).manifest.training["handovers"][:2]
    for name, model, below in [("teacher", None, None), *((str(one), options.out, one["below"]) for one in handovers)]:
        detector = StanceDetector.load(model, escalate=below)
        runs[name] = run = evaluate_stance(detector, Labelled(options.corpus, test))
        some, start = timed if model else timed[: _TIMED_ROWS // 2], time.perf_counter()
        speed = len(detector.predict_examples(some)) / (time.perf_counter() - start)
        print(f"{name}: {speed:.0f} rows/s, {speed / peer:.1f}x the peer; macro-F1 {run.scores['macro-F1']}")
        print({target: round(100 * row["F_avg"], 1) for target, row in run.tables["F1 by target"].items()})
        if model:
            print("Minus the teacher:", compare(run, runs["teacher"]).tables["This run minus the other"]["macro-F1"])


if __name__ == "__main__":
    main()
