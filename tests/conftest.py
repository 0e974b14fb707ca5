import itertools
from types import SimpleNamespace

import pytest
from helpers import SMALL_ENCODER, write_csv
from hypothesis import settings

from stancekit import StanceDetector
from stancekit.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def detector():
    return StanceDetector.load()


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def labelled_file(tmp_path_factory):
    forms = {"1": ("I love {}", "{} is wonderful"), "0": ("I hate {}", "{} is awful"), "2": ("What is {}?", "{} at 6")}
    things = ("the bridge", "the zoo", "the tram", "the park", "the mall", "the pool", "the fair", "the dam")
    rows = [
        (form.format(thing) + ending, thing, label)
        for label, some in forms.items()
        for form, thing, ending in itertools.product(some, things, ("", " today"))
    ]
    return write_csv(tmp_path_factory.mktemp("data") / "labelled.csv", [("text", "target", "label"), *rows])


@pytest.fixture(scope="session")
def small_model(labelled_file):
    """A stance model trained from a small hub encoder by the real command."""
    folder = labelled_file.parent / "small-model"
    labels = "0=against,1=favor,2=none"
    options = ["--labels", labels, "--base", SMALL_ENCODER, "--epochs", "8", "--learning-rate", "2e-3"]
    assert main(["train", "stance", str(labelled_file), *options, "-o", str(folder)]) == 0
    return folder
