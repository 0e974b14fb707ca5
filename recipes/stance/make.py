"""Make the default stance model: python recipes/stance/make.py DATA OUT. It resumes if stopped."""

import argparse
from pathlib import Path

import mix
from blend import blend

from stancekit.cli.train import shown_monitor
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.training import TrainingSettings, train_stance

# Each stage's rows, learning rate, seed and deletion experiments. Each starts from the one before.
STAGES = (
    (mix.broad, 6e-4, 0, 0),
    (mix.focused, 4e-4, 2, 0),
    (mix.unnamed, 3e-4, 3, 15_000),
    (mix.brief, 1.5e-4, 4, 8000),
)


def main() -> None:
    """Train the stages that are not there yet. The model is the mean of the last two."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/benchmarks.md describes")
    parser.add_argument("out", type=Path, help="where the stages go")
    arguments = parser.parse_args()
    base, dev = DEFAULT_BACKBONE.name, mix.dev(arguments.data)
    for rows, rate, seed, trials in STAGES:
        folder = arguments.out / rows.__name__
        if not folder.exists():
            settings = TrainingSettings(base=base, epochs=1, learning_rate=rate, seed=seed)
            with shown_monitor() as monitor:
                train_stance(
                    rows(arguments.data), folder, dev=dev, settings=settings, evidence_trials=trials, monitor=monitor
                )
        base = str(folder)
    blend(arguments.out / "unnamed", arguments.out / "brief", arguments.out / "stance", dev)
    print(arguments.out / "stance")


if __name__ == "__main__":
    main()
