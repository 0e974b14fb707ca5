"""Train the shipped LOGIC model, or its stance-only twin: python recipes/logic/make.py DATA OUT [--stance-only]."""

import argparse
import random
from pathlib import Path

from rows import choose, with_rationales, written_knowledge

from stancekit.cli.train import shown_monitor
from stancekit.corpus import read_stance_labels
from stancekit.training import LogicLosses, train_logic


def main() -> None:
    """Train on the same rows and steps either way."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--stance-only", action="store_true")
    arguments = parser.parse_args()
    dev = random.Random(0).sample(list(read_stance_labels(arguments.data / "vast" / "dev.csv").examples), 700)
    plain = arguments.stance_only
    with shown_monitor() as monitor:
        train_logic(
            with_rationales(choose(arguments.data)),
            arguments.out,
            dev=dev,
            knowledge={} if plain else written_knowledge(),
            losses=LogicLosses(target=0, unlikelihood=0, short=0, long=0) if plain else LogicLosses(),
            monitor=monitor,
        )


if __name__ == "__main__":
    main()
