"""LOGIC's training step and its scoring, beside the plain ways: python benchmarks/logic_speed.py DATA."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.models.backbone import pin_backbone
from stancekit.models.writers import DTYPES
from stancekit.stance.logic.network import LogicNetwork
from stancekit.training import LogicLosses, Monitor
from stancekit.training.logic import DEFAULT_BASE, make_lessons
from stancekit.training.logic_losses import Lesson, LogicObjective

sys.path.insert(0, str(Path(__file__).parent.parent / "recipes" / "logic"))
from rows import choose, with_rationales, written_knowledge


def seconds(work: Callable[[object], object], batches: Sequence[object]) -> float:
    """Time all the batches but the first, which warms up."""
    work(batches[0])
    start = time.perf_counter()
    for batch in batches[1:]:
        work(batch)
    return time.perf_counter() - start


def five_passes(network: LogicNetwork, lessons: Sequence[Lesson]) -> None:
    """Run each task through the whole model, with its own encoder pass, as `transformers` computes a loss."""
    template, end = network.template, [network.template.end]
    asked = [template.ask_stance(one.example.target, one.post, one.knowledge) for one in lessons]
    filled = [template.filled(one.example.target, one.example.label) for one in lessons]
    tasks = [
        (asked, filled),
        (asked, filled),
        ([template.ask_target(one.example.label, one.post) for one in lessons], filled),
    ]
    tasks += [
        (asked, [a + b.reasons[kind] for a, b in zip(filled, lessons, strict=True)]) for kind in ("short", "long")
    ]
    for inputs, outputs in tasks:
        (ids, mask), (labels, real) = network._padded(inputs), network._padded([one + end for one in outputs])
        with network._autocast():
            network.model(
                input_ids=ids, attention_mask=mask, labels=labels.masked_fill(real == 0, -100)
            ).loss.backward()


def training(data: Path) -> None:
    """Time batches of eight rows that have both rationales, the paper's case."""
    network = LogicNetwork(pin_backbone(DEFAULT_BASE), 16).place("cpu", "auto")
    network.model.set_attn_implementation("eager")
    rows, losses = [row for row in with_rationales(choose(data)) if row.long][:32], LogicLosses(hide_knowledge=0)
    lessons = make_lessons(network.template, rows, written_knowledge(), losses, Monitor())
    objective, batches = LogicObjective(network, lessons, losses, False), [range(at, at + 8) for at in range(0, 32, 8)]
    ours = seconds(lambda batch: objective.loss(batch).backward(), batches)
    theirs = seconds(lambda batch: five_passes(network, [lessons[at] for at in batch]), batches)
    print(f"Training: {ours / 3:.2f} s a batch; five passes: {theirs / 3:.2f} s; {theirs / ours:.2f}x")


def scoring(data: Path, model: str) -> None:
    """Time labelling beside `generate`, which writes as many tokens as the template has, in sorted batches of 16."""
    detector = StanceDetector.load(model, device="cpu")
    template, precision = detector.method.network.template, detector.method.network.precision
    plain = AutoModelForSeq2SeqLM.from_pretrained(DEFAULT_BASE, dtype=DTYPES[precision])
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_BASE)
    for name, path in (("comments", "vast/dev.csv"), ("tweets", "semeval2016/trainingdata-all-annotations.txt")):
        rows = sorted(read_stance_labels(data / path).sample(96).examples, key=lambda row: len(row.text))
        ours = seconds(detector.predict_examples, [rows[:16], rows])
        for beams in (1, 4):

            def generate(batch: Sequence, beams: int = beams) -> None:
                known = detector.method.settings.knowledge
                questions = [f"Topic is {row.target}. Stance is <mask>." for row in batch]
                texts = [f"{row.text}</s></s>{known.get(row.target.lower(), '')}" for row in batch]
                length = max(len(template.filled(row.target, "none")) + 1 for row in batch)
                inputs = tokenizer(questions, texts, padding=True, return_tensors="pt")
                plain.generate(**inputs, num_beams=beams, min_new_tokens=length, max_new_tokens=length)

            with torch.inference_mode():
                theirs = seconds(generate, [rows[:16], *(rows[at : at + 16] for at in range(0, 96, 16))])
            print(f"{name}: {96 / ours:.1f} rows/s; {beams} beams: {96 / theirs:.1f}; {theirs / ours:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="logic")
    arguments = parser.parse_args()
    training(arguments.data)
    scoring(arguments.data, arguments.model)
