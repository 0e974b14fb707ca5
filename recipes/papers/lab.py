"""What the papers' experiments share: their options, runs that are kept once done, and tables and figures."""

import argparse
import csv
import json
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from stancekit import LLM
from stancekit.cli.terminal import console, grid, say
from stancekit.cli.train import shown_monitor
from stancekit.corpus import Labelled
from stancekit.evaluation import Evaluation
from stancekit.llm import Asker, Usage
from stancekit.training import TrainingSettings

SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
Line = dict[str, Any]


def parser_for(summary: str, experiments: Sequence[str], models: Sequence[str], seeds: int) -> argparse.ArgumentParser:
    """Return the options that every paper's recipe has."""
    parser = argparse.ArgumentParser(description=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("data", type=Path, help="the folder of benchmarks; docs/papers.md shows its layout")
    parser.add_argument("out", type=Path, help="for results, and for runs and models, which are never made twice")
    parser.add_argument("--models", nargs="+", help=f"LLMs (default: {', '.join(models)})")
    parser.add_argument("--seeds", type=int, nargs="+", help=f"default: {seeds} of them")
    parser.add_argument("--base-url", help="a server for the untuned LLMs")
    parser.add_argument("--load-4bit", action="store_true")
    parser.add_argument("--several-gpus", action="store_true")
    parser.add_argument("--rows", type=int, help="score on a fixed sample of so many rows")
    parser.add_argument("--train-rows", type=int, help="train on a fixed sample of so many rows")
    parser.add_argument("--preset", choices=("paper", "lora"), default="paper", help="the training settings")
    parser.add_argument("--epochs", type=int, help="in place of the preset's")
    parser.add_argument("--tiny", action="store_true", help="a few rows and a small model, to check that it runs")
    parser.set_defaults(usual_models=models, usual_seeds=range(seeds))
    return parser


class Lab:
    """One command's options, and its output folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, tiny = options, options.tiny
        self.models = options.models or ([SMALL_LLM] if tiny else options.usual_models)
        self.seeds = options.seeds or ([0] if tiny else options.usual_seeds)
        self._rows, self._train_rows = (
            options.rows or (2 if tiny else None),
            options.train_rows or (12 if tiny else None),
        )
        self._epochs = options.epochs or (1 if tiny else None)
        self._asker: tuple[str, Asker] | None = None
        options.out.mkdir(parents=True, exist_ok=True)

    def test_rows(self, data: Labelled[Any], rows: int | None = None) -> Labelled[Any]:
        """Return the rows to score on."""
        rows = self._rows or rows
        return data.sample(rows) if rows and rows < len(data.examples) else data

    def train_rows(self, examples: Sequence[Any], seed: int = 0, rows: int | None = None) -> list[Any]:
        """Return shuffled rows to train on. A smaller sample of one seed is a part of a larger."""
        return random.Random(seed).sample(list(examples), len(examples))[: rows or self._train_rows]

    def settings(self, paper: str, ours: str, seed: int, **changes: Any) -> TrainingSettings:
        """Return the training settings."""
        changes |= {"epochs": self._epochs} if self._epochs else {}
        if self.options.tiny:  # The papers' f16 is for GPUs.
            changes["precision"] = "auto"
        return TrainingSettings.preset(paper if self.options.preset == "paper" else ours, seed=seed, **changes)

    def llm(self, name: str = "") -> LLM:
        """Return an LLM for this process, whose place in memory the last one gives up."""
        self._asker = None
        return LLM(name, load_4bit=self.options.load_4bit, several_gpus=self.options.several_gpus)

    def asker(self, name: str) -> Asker:
        """Return an untuned LLM. It stays loaded until another is wanted."""
        if not self._asker or self._asker[0] != name:
            self._asker = (
                name,
                Asker.load(LLM(name, self.options.base_url) if self.options.base_url else self.llm(name)),
            )
        return self._asker[1]

    def model(self, name: Sequence[object], train: Callable[..., object]) -> Path:
        """Return a model's folder, first training it if need be."""
        folder = self._place("models", *name, self.options.preset, self._train_rows, self._epochs)
        if not folder.exists():
            with shown_monitor() as monitor:
                train(out=folder, monitor=monitor)
        return folder

    def run(
        self, name: Sequence[object], load: Callable[[], Any], score: Callable[..., Evaluation]
    ) -> tuple[Evaluation, Line]:
        """Return a run's scores and what a row cost. `score` is an `evaluate_` function that lacks only the method."""
        data = score.keywords["data"] if isinstance(score, partial) else None
        folder = self._place("runs", *name, self.options.preset, self._train_rows, self._epochs, data and data.name)
        if not (folder / "cost.json").exists():
            say(f"Running {' '.join(map(str, name))}")
            method, usage = load(), Usage()
            if method.asker:
                getattr(method.asker.chat, "vocabulary", None)  # This loads the weights, before the clock starts.
                method.asker.usage = usage
            start = time.perf_counter()
            evaluation = score(method)
            rows, seconds = len(evaluation.predictions), time.perf_counter() - start
            evaluation.save(folder)
            if any(result.retryable for result in evaluation.results):
                raise SystemExit("Some rows failed in a way that a rerun can mend. Run this again.")
            cost = {"usable": 1 - evaluation.failed / rows}
            if not usage.cached:
                cost |= {"prompt tokens": usage.prompt_tokens / rows, "reply tokens": usage.reply_tokens / rows}
                cost |= {"seconds": seconds / rows}
            (folder / "cost.json").write_text(json.dumps(cost))
        return score(folder / "predictions.jsonl"), json.loads((folder / "cost.json").read_text())

    def table(self, lines: Sequence[Line], *keys: str) -> list[Line]:
        """Save every line, and print and return their means over the seeds, by `keys`."""
        columns = list(dict.fromkeys(column for line in lines for column in line))
        with (self.options.out / f"{self.options.experiment}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(lines)
        groups = defaultdict(list)
        for line in lines:
            groups[tuple(line[key] for key in keys)].append(line)
        figures = [column for column in columns if column not in (*keys, "seed")]
        means = [
            dict(zip(keys, group, strict=True))
            | {name: fmean(line[name] for line in some) for name in figures if all(name in line for line in some)}
            for group, some in groups.items()
        ]
        cells = [
            [*(mean[key] for key in keys), *(f"{mean[n]:.2f}" if n in mean else "" for n in figures)] for mean in means
        ]
        console().print(grid([*keys, *figures], cells))
        return means

    def figure(self, lines: Sequence[Line], x: str, y: str, series: Sequence[str]) -> None:
        """Draw a line for each value of the `series` columns."""
        figure = Figure(figsize=(8, 4.8), layout="constrained")
        axes, groups = figure.subplots(), defaultdict(list)
        for line in lines:
            groups[", ".join(str(line[name]) for name in series)].append(line)
        for number, (name, some) in enumerate(groups.items()):
            axes.plot([line[x] for line in some], [line[y] for line in some], marker="os^Dv"[number % 5], label=name)
        axes.set(xlabel=x, ylabel=y)
        axes.legend(frameon=False, fontsize="small")
        figure.savefig(self.options.out / f"{self.options.experiment}.png", dpi=160)

    def _place(self, kind: str, *name: object) -> Path:
        return (
            self.options.out / kind / re.sub(r"[^\w.]+", "-", " ".join(str(part) for part in name if part is not None))
        )


def with_interval(evaluation: Evaluation, scores: Mapping[str, str]) -> Line:
    """Return some scores in percent under new names, each with the ends of its interval."""
    return {
        f"{name}{part}": 100 * value
        for name, score in scores.items()
        for part, value in zip(("", " low", " high"), evaluation.scores[score], strict=True)
    }
