"""Make the small stance model, which students start from: python recipes/stance/small.py DATA OUT."""

import argparse
import random
from pathlib import Path

import mix

from stancekit.cli.train import shown_monitor
from stancekit.models.backbone import SMALL_BACKBONE
from stancekit.training import TrainingSettings, train_stance

_LONG = 400  # characters
_LONG_ROWS = 3500


def main() -> None:
    """Train once over the default model's second and third stages, with only a sample of their long texts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/benchmarks.md describes")
    parser.add_argument("out", type=Path, help="the new model folder")
    arguments = parser.parse_args()
    rows = [*mix.focused(arguments.data), *mix.unnamed(arguments.data)]
    long = [row for row in rows if len(row.text) > _LONG]
    rows = [row for row in rows if len(row.text) <= _LONG] + random.Random(0).sample(long, _LONG_ROWS)
    settings = TrainingSettings(base=SMALL_BACKBONE.name, rank=32, epochs=1, learning_rate=1.5e-3)
    with shown_monitor() as monitor:
        train_stance(
            rows, arguments.out, dev=mix.dev(arguments.data), settings=settings, evidence_trials=8000, monitor=monitor
        )
    print(arguments.out)


if __name__ == "__main__":
    main()
