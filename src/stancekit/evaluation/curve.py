"""Learning curves: how a trainable method's scores grow with its training set."""

import csv
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stancekit.errors import InputError, require_extra
from stancekit.evaluation.outcome import Evaluation
from stancekit.examples import Example, text_key

_PLOTTED = ("macro-F1", "F_avg, pooled", "token F1", "span F1", "pair F1")


@dataclass(frozen=True)
class Curve:
    """An evaluation for each training size."""

    points: dict[int, Evaluation]

    def save(self, folder: str | Path) -> None:
        """Write `curve.csv` and `curve.png`."""
        from matplotlib.figure import Figure

        Path(folder).mkdir(parents=True, exist_ok=True)
        with Path(folder, "curve.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["size", "score", "value", "low", "high"])
            writer.writerows(
                [size, name, *estimate]
                for size, point in self.points.items()
                for name, estimate in point.scores.items()
            )
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes = figure.subplots()
        names = [name for name in next(iter(self.points.values())).scores if name.startswith(_PLOTTED)]
        for number, name in enumerate(names):
            value, low, high = zip(*(point.scores[name] for point in self.points.values()), strict=True)
            axes.plot(list(self.points), value, marker="os^Dv"[number % 5], label=name.replace("$", r"\$"))
            axes.fill_between(list(self.points), low, high, alpha=0.12)
        axes.set(xlabel="Labelled rows", ylabel="Score, with 95% interval", xticks=list(self.points))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(Path(folder, "curve.png"), dpi=160)


def learning_curve(
    train: Sequence[Example],
    test: Sequence[Example],
    sizes: Sequence[int],
    fit_and_score: Callable[[Sequence[Example], Path], Evaluation],
    seed: int = 0,
) -> Curve:
    """Train on nested random samples of `train`, less any text in `test`.

    `fit_and_score` gets a sample and a path for its model, and returns that model's evaluation.
    """
    require_extra("torch", "A learning curve", "matplotlib")
    held = {text_key(example.text) for example in test}
    pool = [example for example in train if text_key(example.text) not in held]
    if not sizes or not 0 < min(sizes) <= max(sizes) <= len(pool):
        raise InputError(
            f"The sizes are {list(sizes)}, and {len(pool):,} training rows are not in the test file. "
            "Give sizes from 1 to that number."
        )
    random.Random(seed).shuffle(pool)
    with tempfile.TemporaryDirectory() as models:
        return Curve({size: fit_and_score(pool[:size], Path(models, str(size))) for size in sorted(set(sizes))})
