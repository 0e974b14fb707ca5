"""Make a shipped tagger: python recipes/spans/make.py TASK DATA OUT. It resumes if stopped."""

import argparse
from functools import partial
from pathlib import Path

import mix

from stancekit.cli.train import shown_monitor
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.spans import Task
from stancekit.training import TrainingSettings, train_spans

# Each stage's rows, learning rate and batch size in tokens. Each starts from the one before.
STAGES = {
    "toxic": [(mix.toxic, 6e-4, 640), (mix.toxic_or_civil, 3e-4, 640)],
    "offensive": [(mix.offensive, 7e-4, 512)],
    "claims": [(mix.claims, 6e-4, 512), (mix.tidy_claims, 4e-4, 512)],
    "aspects": [(mix.aspects, 9e-4, 1024), (partial(mix.aspects, restaurants=3), 7e-4, 320)],
}


def main() -> None:
    """Train the stages that are not there yet. The last one's folder is the model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=STAGES)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/benchmarks.md describes")
    parser.add_argument("out", type=Path, help="where the stages go")
    arguments = parser.parse_args()
    base = DEFAULT_BACKBONE.name
    for number, (rows, rate, batch) in enumerate(STAGES[arguments.task]):
        folder = arguments.out / f"{arguments.task}-{number + 1}"
        if not folder.exists():
            train, dev = rows(arguments.data)
            settings = TrainingSettings(base=base, epochs=1, learning_rate=rate, batch_tokens=batch, seed=number)
            with shown_monitor() as monitor:
                train_spans(train, Task.load(arguments.task), folder, dev=dev, settings=settings, monitor=monitor)
        base = str(folder)
    print(base)


if __name__ == "__main__":
    main()
