"""Make a shipped tagger: python recipes/spans/make.py TASK DATA OUT. It resumes if stopped."""

import argparse
from pathlib import Path

import mix

from stancekit.cli.train import shown_monitor
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.spans import Task
from stancekit.training import TrainingSettings, train_spans

LEARNING_RATES = {"toxic": 6e-4, "offensive": 8e-4, "claims": 6e-4, "aspects": 9e-4}


def main() -> None:
    """Train one task's model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=LEARNING_RATES)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/benchmarks.md describes")
    parser.add_argument("out", type=Path, help="the new model folder")
    arguments = parser.parse_args()
    train, dev = getattr(mix, arguments.task)(arguments.data)
    settings = TrainingSettings(base=DEFAULT_BACKBONE.name, epochs=1, learning_rate=LEARNING_RATES[arguments.task])
    with shown_monitor() as monitor:
        train_spans(train, Task.load(arguments.task), arguments.out, dev=dev, settings=settings, monitor=monitor)


if __name__ == "__main__":
    main()
