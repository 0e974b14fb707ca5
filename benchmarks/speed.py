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
from stancekit.models.backbone import DEFAULT_BACKBONE, backbone_file
from stancekit.spans.task import BUILT_IN

TARGET = "feminism"
HYPOTHESES = [f"{verb} {TARGET}" for verb in ("supports", "opposes", "is neutral about")]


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


def peers(tweets: Sequence[str], device: str) -> tuple[float, float]:
    """Return the rates of the two pipelines on our backbone, in bf16 with sorted batches of 32."""
    import torch
    from transformers import AutoModelForTokenClassification, logging, pipeline

    logging.set_verbosity_error()
    folder = str(backbone_file(DEFAULT_BACKBONE, "config.json").parent)
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        backbone_file(DEFAULT_BACKBONE, name)
    zero_shot = pipeline("zero-shot-classification", folder, dtype=torch.bfloat16, device=device)
    # Its head is untrained, which costs no more time. It is set to mark nothing, which spares it the grouping.
    model = AutoModelForTokenClassification.from_pretrained(folder, dtype=torch.bfloat16, id2label={0: "O", 1: "B-x"})
    model.classifier.bias.data[0] = 50
    tagging = pipeline("token-classification", model, tokenizer=zero_shot.tokenizer, device=device)
    template = "The author of this text {}."
    return (
        rate(
            lambda some: zero_shot(sorted(some, key=len), HYPOTHESES, hypothesis_template=template, batch_size=32),
            tweets,
        ),
        rate(lambda some: tagging(sorted(some, key=len), aggregation_strategy="simple", batch_size=32), tweets),
    )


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
    zero_shot, tagging = peers(tweets, device)
    detector = StanceDetector.load(device=device)
    ours = rate(lambda some: detector.predict(some, TARGET), tweets)
    print(f"Stance: {ours:.1f} tweets/s; zero-shot pipeline {zero_shot:.1f}; {ours / zero_shot:.1f}x")
    print(f"Stance: {rate(lambda some: detector.predict(some, TARGET), comments):.1f} comments/s")
    for task in BUILT_IN:
        ours = rate(SpanFinder.load(task, device=device).predict, tweets)
        print(f"{task}: {ours:.1f} tweets/s; token-classification pipeline {tagging:.1f}; {ours / tagging:.1f}x")


if __name__ == "__main__":
    main()
