"""Speed beside the `transformers` pipelines, in one run: python benchmarks/speed.py DATA [--rows N] [--device D]."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from stancekit import SpanFinder, StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.spans.task import BUILT_IN

TARGET = "feminism"


def rate(label: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    """Return texts per second, after a warm-up."""
    label(texts[:16])
    start = time.perf_counter()
    label(texts)
    return len(texts) / (time.perf_counter() - start)


def command(*arguments: object) -> tuple[float, float]:
    """Return a command's seconds and peak gigabytes."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, "-m", "stancekit", *map(str, arguments)], **quiet).pid, 0
    )
    if status:
        raise SystemExit(f"stancekit {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    """Print every timing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()
    device = arguments.device

    def sample(path: str, count: int) -> list[str]:
        texts = sorted({one.text for one in read_stance_labels(arguments.data / path).examples})
        return random.Random(0).sample(texts, min(count, len(texts)))

    tweets, comments = (
        sample("semeval2016/testdata-taskA-all-annotations.txt", arguments.rows),
        sample("vast/test.csv", 200),
    )
    stance = ("stance", "--target", TARGET, "--device", device)
    starts = [command(*stance, "--text", "I think that this is the best idea.") for _ in range(5)]
    print(f"Start to first result: {median(seconds for seconds, _ in starts):.1f} s, {starts[0][1]:.2f} GB")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tweets.txt").write_text("\n".join(tweets), encoding="utf-8")
        Path(folder, "long.txt").write_text(" ".join(" ".join(comments).split()), encoding="utf-8")
        for name in ("tweets", "long"):
            seconds, peak = command(*stance, "-o", Path(folder, "out.csv"), Path(folder, f"{name}.txt"))
            words = len(Path(folder, f"{name}.txt").read_bytes().split())
            print(f"Command, {name} ({words:,} words): {seconds:.1f} s, {peak:.2f} GB")
    import peers  # Only now: a child process's peak memory would otherwise start from PyTorch's.

    peer = peers.ZeroShot(device)
    zero_shot = rate(lambda some: peer.predict(some, [TARGET] * len(some)), tweets)
    tagging = rate(peers.TokenClassification(device).predict, tweets)
    detector = StanceDetector.load(device=device)
    ours = rate(lambda some: detector.predict(some, TARGET), tweets)
    print(f"Stance: {ours:.1f} tweets/s; zero-shot pipeline {zero_shot:.1f}; {ours / zero_shot:.1f}x")
    print(f"Stance: {rate(lambda some: detector.predict(some, TARGET), comments):.1f} comments/s")
    for task in BUILT_IN:
        ours = rate(SpanFinder.load(task, device=device).predict, tweets)
        print(f"{task}: {ours:.1f} tweets/s; token-classification pipeline {tagging:.1f}; {ours / tagging:.1f}x")


if __name__ == "__main__":
    main()
