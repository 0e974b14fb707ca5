"""Simulated audits against gold labels: python benchmarks/audit_coverage.py DATA [--audits 1000] [--dev].

The shipped model labels each test set once. Large corpora are resampled from those rows, and the gold labels answer
each audit, which is drawn and estimated by the code that `stancekit audit` and `stancekit report` run.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from stancekit import StanceDetector
from stancekit.analysis.cells import Ints
from stancekit.analysis.estimator import Measures, Rows, Sample, correct, difference, totals
from stancekit.analysis.sampling import chances, draw
from stancekit.corpus import read_stance_labels
from stancekit.metrics.calibration import Floats
from stancekit.results import LABELS

FILES = {
    "SemEval-2016": ("semeval2016/testdata-taskA-all-annotations.txt", "semeval2016/trainingdata-all-annotations.txt"),
    "COVID-19": ("more_stance/covid19/raw_test_all_onecol.csv", "more_stance/covid19/raw_val_all_onecol.csv"),
}
ROWS, LABELLED, CELLS = 50_000, 200, 24
# Favor, against and none of all rows, and favor of those that take a side.
MEASURES = Measures(np.eye(3)[[0, 1, 2, 0]], np.array([[1.0, 1, 1]] * 3 + [[1, 1, 0]]))


@dataclass
class Pool:
    """A test set's gold labels, targets and predictions."""

    gold: Ints
    targets: Ints
    probabilities: Floats

    @property
    def predicted(self) -> Ints:
        """The model's labels."""
        return self.probabilities.argmax(axis=1)


def labelled(path: Path, cache: Path | None) -> Pool:
    """Label a file with the shipped model, or fetch its labels from an earlier run."""
    saved = cache and cache / f"{path.name}.npz"
    if saved and saved.exists():
        return Pool(**np.load(saved))
    examples = read_stance_labels(path).examples
    results = StanceDetector.load().predict([one.text for one in examples], [one.target for one in examples])
    kept = [(one, result.probabilities) for one, result in zip(examples, results, strict=True) if result.probabilities]
    pool = Pool(
        np.array([LABELS.index(one.label) for one, _ in kept]),
        np.unique([one.target for one, _ in kept], return_inverse=True)[1],
        np.array([[shares[label] for label in LABELS] for _, shares in kept]),
    )
    if saved:
        np.savez(saved, **vars(pool))
    return pool


def resample(weights: Floats, count: int, generator: np.random.Generator) -> Ints:
    """Draw rows of a pool with replacement."""
    return generator.choice(len(weights), count, p=weights / weights.sum())


def in_cells(pool: Pool, generator: np.random.Generator) -> tuple[Ints, Ints]:
    """Make 24 cells of one target each and of sizes 1 to 4, where mistakes are a third to three times as likely."""
    sizes, tilts = generator.permutation(np.geomspace(1, 4, CELLS)), np.geomspace(1 / 3, 3, CELLS)
    parts = [
        resample(
            (pool.targets == cell % (pool.targets.max() + 1)) * np.where(pool.predicted == pool.gold, 1, tilts[cell]),
            round(ROWS * sizes[cell] / sizes.sum()),
            generator,
        )
        for cell in range(CELLS)
    ]
    return np.concatenate(parts), np.repeat(np.arange(CELLS), [len(part) for part in parts])


def simulate(pool: Pool, picked: Ints, cells: Ints, audits: int, generator: np.random.Generator) -> list[Floats]:
    """Return the shares and bounds of each audit, overall and by cell: audit, figure, cell, measure."""
    gold, predicted, ones = np.eye(3)[pool.gold[picked]], pool.predicted[picked], np.ones(len(picked))
    chance = chances(cells, predicted, ones, LABELLED)
    divisions = [cells * 0, cells] if cells.any() else [cells]
    rows = [Rows(codes, ones, predicted, pool.probabilities[picked], ones > 0) for codes in divisions]
    found: list[list[Floats]] = [[] for _ in rows]
    for _ in range(audits):
        drawn = draw(chance, cells, predicted, generator)
        sample = Sample(drawn, 1 / chance[drawn], gold[drawn])
        for some, results in zip(rows, found, strict=True):
            results.append(np.array(correct(some, sample, MEASURES, some.cells.max() + 1)[:3]))
    return [np.array(results) for results in found]


def shares(labels: Ints, cells: Ints) -> Floats:
    """Count each cell's shares."""
    return MEASURES.of(totals(cells, np.eye(3)[labels], cells.max() + 1))


def covered(found: Floats, truth: Floats) -> Floats:
    """Return each share's coverage, among the audits that gave it an interval."""
    return ((found[:, 1] <= truth) & (truth <= found[:, 2])).sum(axis=0) / (~np.isnan(found[:, 0])).sum(axis=0)


def labels_alone(truth: Floats) -> Floats:
    """Return the mean width of Wilson's interval, from as many labels drawn at random and no model."""
    hits, z = np.arange(LABELLED + 1)[:, None], stats.norm.ppf(0.975)
    widths = 2 * z * np.sqrt(hits * (1 - hits / LABELLED) + z**2 / 4) / (LABELLED + z**2)
    return (stats.binom.pmf(hits, LABELLED, truth) * widths).sum(axis=0)


def show(name: str, found: Floats, truth: Floats, raw: Floats) -> None:
    """Print the figures of one corpus's overall shares."""

    def points(values: Floats) -> str:
        return " ".join(f"{100 * value:5.1f}" for value in values.ravel())

    print(f"  {name} (favor, against, none, favor of sides)")
    print(f"    true share     {points(truth)}\n    raw - true     {points(raw - truth)}")
    print(f"    corrected bias {points(found[:, 0].mean(axis=0) - truth)}")
    print(f"    coverage       {points(covered(found, truth))}")
    print(f"    width          {points((found[:, 2] - found[:, 1]).mean(axis=0))}")
    print(f"    labels alone   {points(labels_alone(truth[0, :3]))}", flush=True)


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--dev", action="store_true", help="use other splits, for work on the estimator")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the model's labels")
    arguments = parser.parse_args()
    for name, files in FILES.items():
        pool, generator = labelled(arguments.data / files[arguments.dev], arguments.cache), np.random.default_rng(0)
        print(f"{name}: {len(pool.gold):,} rows, accuracy {(pool.gold == pool.predicted).mean():.1%}")
        against, whole = pool.gold == 1, np.zeros(ROWS, int)
        rare = np.where(against, 0.01 / against.sum(), 0.99 / (~against).sum())
        for title, (picked, cells) in {
            "One group": (resample(np.ones(len(against)), ROWS, generator), whole),
            "1% against": (resample(rare, ROWS, generator), whole),
            "24 cells": in_cells(pool, generator),
        }.items():
            overall, *divided = simulate(pool, picked, cells, arguments.audits, generator)
            gold, predicted = pool.gold[picked], pool.predicted[picked]
            show(title, overall, shares(gold, cells * 0), shares(predicted, cells * 0))
        found, truth = divided[0], shares(gold, cells)
        wrong = np.bincount(cells, gold != predicted) / np.bincount(cells)
        off, coverage = np.abs(shares(predicted, cells) - truth)[:, :3], covered(found, truth)
        print(f"    by cell: model wrong on {wrong.min():.0%} to {wrong.max():.0%}")
        print(f"    raw count off by {100 * off.mean():.1f} on average and {100 * off.max():.1f} at most")
        print(f"    coverage {coverage.min():.1%} at least and {coverage.mean():.1%} on average")
        print(f"    width {100 * np.nanmean((found[:, 2] - found[:, 1])[..., :3]):.1f}")
        print(f"    without an interval: {np.isnan(found[:, 0]).mean():.2%}")
        gaps = np.array([[difference(one[:, c, 0], one[:, c + 1, 0]) for c in range(CELLS - 1)] for one in found])
        coverage = covered(gaps.transpose(0, 2, 1), truth[:-1, 0] - truth[1:, 0])
        print(f"    differences in favor between neighbours: coverage {coverage.min():.1%} at least")


if __name__ == "__main__":
    main()
