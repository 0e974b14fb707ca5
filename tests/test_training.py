import csv
import json

import pytest
from helpers import SMALL_ENCODER, json_lines, write_csv, write_jsonl

from stancekit import InputError, StanceDetector
from stancekit.corpus import StanceExample, read_stance_labels
from stancekit.training import Monitor, TrainingSettings, loop, train_stance
from stancekit.training.workshop import split_dev

MEANING = {"0": "against", "1": "favor", "2": "none"}


def test_a_hub_encoder_learns_and_its_folder_holds_no_pickle_or_path(small_model):
    results = StanceDetector.load(small_model).predict(
        ["I love the bus", "the bus is awful", "What is the bus?"], "the bus"
    )
    assert [result.label for result in results] == ["favor", "against", "none"]
    assert {path.name for path in small_model.iterdir()} == {
        "manifest.json",
        "adapter.safetensors",
        "graph.onnx",
        "trained-on.txt",
    }
    assert not any(b"site-packages" in path.read_bytes() for path in small_model.iterdir())
    training = json.loads((small_model / "manifest.json").read_text())["training"]
    assert training["dev_after"]["macro-F1"] > training["dev_before"]["macro-F1"]


def test_numeric_labels_need_their_meaning(cli, labelled_file, tmp_path):
    done = cli("train", "stance", labelled_file, "-o", tmp_path / "model")
    assert done.status == 2
    assert "--labels 0=against,1=favor,2=none" in done.err


def test_labels_in_any_spelling(tmp_path):
    rows = [("a", " FAVOUR "), ("b", "Con"), ("c", "no stance"), ("d", ""), ("e", "-1.0"), ("f", "1")]
    source = write_csv(tmp_path / "in.csv", [("text", "Stance"), *rows])
    data = read_stance_labels(source, target="t", labels={"-1": "against", "1": "favor"})
    assert [example.label for example in data.examples] == ["favor", "against", "none", "against", "favor"]
    assert data.notes[-1] == "Skipped 1 row without a label."


def test_no_text_is_on_both_sides_of_the_split():
    spellings = ("Text {}", "text  {}", "RT @a: text {}")
    examples = [StanceExample(form.format(n), form, "favor") for n in range(40) for form in spellings]
    for dev in (None, examples[:1]):
        sides = [{one.text.split()[-1] for one in side} for side in split_dev(examples, dev, TrainingSettings())]
        assert sides[0].isdisjoint(sides[1])
        assert len(sides[0] | sides[1]) == 40


def test_the_default_model_keeps_none_after_a_two_label_file(cli, labelled_file, tmp_path):
    with labelled_file.open(newline="") as file:
        source = write_csv(tmp_path / "two.csv", [row for row in csv.reader(file) if row[2] != "2"])
    done = cli("train", "stance", source, "--labels", "0=against,1=favor", "--epochs", "2", "-o", tmp_path / "model")
    assert done.status == 0
    assert all(
        line in done.err for line in ("1 = favor (32)", "No row is labelled none", "Before: macro", "After: macro")
    )
    texts = [
        "The zoo opens at nine on Sundays.",
        "Where do I park for the zoo?",
        "Lovely soup.",
        "The zoo is a disgrace.",
    ]
    results = StanceDetector.load(tmp_path / "model").predict(texts, "the zoo")
    assert [result.label for result in results] == ["none", "none", "none", "against"]


def test_an_interrupted_training_ends_as_an_unbroken_one(labelled_file, tmp_path, monkeypatch):
    class Stopping(Monitor):
        def __init__(self, at):
            self.at, self.steps = at, []

        def progress(self, stage, done, total, loss=None):
            self.steps.append(done)
            if done == self.at:
                raise KeyboardInterrupt

    def train(name, monitor):
        settings = TrainingSettings(base=SMALL_ENCODER, epochs=2)
        train_stance(examples, tmp_path / name, settings=settings, evidence_trials=0, monitor=monitor)
        return (tmp_path / name / "adapter.safetensors").read_bytes()

    examples, resumed = read_stance_labels(labelled_file, labels=MEANING).examples, Stopping(None)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("broken", Stopping(4))
    assert not (tmp_path / "broken").exists()
    assert train("broken", resumed) == train("whole", None)
    assert resumed.steps[0] == 5
    with pytest.raises(InputError, match="already exists"):
        train("whole", None)


def test_a_task_of_the_user_s_own_with_pairs(cli, tmp_path):
    task = tmp_path / "meals.toml"
    task.write_text(
        '[labels.who]\ndefinition = "An eater."\n[labels.food]\ndefinition = "A food."\n'
        '[pairs]\nfrom = "who"\nto = "food"\nlabels = { eats = "Eats it.", avoids = "Does not." }\n'
    )
    rows = [
        {"text": f"Today {who} {verb} {food}.", "who": who, "food": food, "pair": verb}
        for who in ("Ann", "my uncle", "Raj", "the chef", "Mei")
        for food in ("rice", "green soup", "figs", "fried fish", "bread")
        for verb in ("eats", "avoids")
    ]
    source = write_jsonl(tmp_path / "meals.jsonl", [*rows, *({"text": f"It is {hour} o'clock."} for hour in range(12))])
    options = ["--task", task, "--base", SMALL_ENCODER, "--epochs", "12", "--learning-rate", "2e-3"]
    assert cli("train", "spans", source, *options, "-o", tmp_path / "model").status == 0
    done = cli(
        "spans",
        "--text",
        "Today Tom avoids beans.",
        "--text",
        "It is late.",
        "--task",
        task,
        "--model",
        tmp_path / "model",
    )
    marked, clean = json_lines(done.out)
    assert [(span["text"], span["label"]) for span in marked["meals_spans"]] == [("Tom", "who"), ("beans", "food")]
    assert (marked["meals_pairs"], clean["meals_spans"]) == ([{"from": 0, "to": 1, "label": "avoids"}], [])


def test_a_learning_curve(cli, labelled_file, tmp_path):
    test = write_csv(
        tmp_path / "test.csv", [("text", "target", "label"), ("I love the bus", "the bus", 1), ("I hate it", "it", 0)]
    )
    options = ["--labels", "0=against,1=favor,2=none", "--base", SMALL_ENCODER, "--epochs", "1", "--sizes", "20", "40"]
    assert cli("evaluate", "stance", test, "--curve", labelled_file, *options, "-o", tmp_path / "curve").status == 0
    with (tmp_path / "curve" / "curve.csv").open() as file:
        assert [row["size"] for row in csv.DictReader(file) if row["score"] == "macro-F1"] == ["20", "40"]
    assert (tmp_path / "curve" / "curve.png").read_bytes().startswith(b"\x89PNG")
