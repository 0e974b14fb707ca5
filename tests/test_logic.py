import json
import math
import os
import pickle
import re

import pytest
import torch
from helpers import json_lines, write_csv
from servers import completion, filled
from transformers import AutoModelForSeq2SeqLM

from stancekit import InputError, StanceDetector
from stancekit.corpus import StanceExample, read_stance_labels, read_table, read_target_notes
from stancekit.models.backbone import pin_backbone
from stancekit.stance.logic.method import LogicSettings, LogicStance
from stancekit.stance.logic.network import LogicNetwork
from stancekit.training import LogicLosses, Monitor, TrainingSettings
from stancekit.training.logic import make_lessons
from stancekit.training.logic_losses import LogicObjective, likelihood, unlikelihood
from stancekit.training.loop import fit

ROWS = [
    StanceExample("Trams are a joy to ride", "trams", "favor", short="It says joy."),
    StanceExample("Scrap it", "the new ring road", "against", short="It says scrap.", long="It says scrap, so no."),
]
KNOWN = {"trams": "Trams run on rails."}


def test_the_losses_on_a_worked_example():
    logs = torch.tensor([0.5, 0.2, 0.8]).log()
    assert likelihood(logs).item() == pytest.approx(-math.log(0.5 * 0.2 * 0.8))
    assert unlikelihood(logs, 1).item() == pytest.approx(-math.log(0.5 * 0.8) - math.log(1 - 0.2))
    assert unlikelihood(torch.tensor([0.0]), 0).isfinite()


@pytest.mark.parametrize("architecture", ["bart", "t5"])
def test_each_shared_loss_equals_its_own_plain_pass(miniature, architecture):
    network = LogicNetwork(pin_backbone(miniature(architecture)), 0).place("cpu", "f32")
    template, weights = network.template, LogicLosses(per_token=False, hide_knowledge=0)
    plain, size = AutoModelForSeq2SeqLM.from_pretrained(miniature(architecture)), min(template.markers.values())
    table = torch.cat([plain.get_input_embeddings().weight, network.markers])

    def logs(asked, output):
        written = table[[template.start, *output]][None]
        scores = plain(inputs_embeds=table[asked][None], decoder_inputs_embeds=written).logits[0].log_softmax(-1)
        return [scores[at, token].item() for at, token in enumerate([*output, template.end]) if token < size]

    lessons, wanted = (
        make_lessons(template, ROWS, KNOWN, weights, Monitor()),
        dict.fromkeys(("stance", "target", "unlikelihood", "short", "long"), 0),
    )
    for lesson, row in zip(lessons, ROWS, strict=True):
        asked, right = (
            template.ask_stance(row.target, lesson.post, lesson.knowledge),
            template.filled(row.target, row.label),
        )
        wanted["stance"] -= sum(logs(asked, right))
        wanted["target"] -= sum(logs(template.ask_target(row.label, lesson.post), right))
        wrong = logs(asked, template.filled(row.target, "none"))
        unlikely = wrong.pop(len(template.opening(row.target)))
        wanted["unlikelihood"] -= sum(wrong) + math.log(1 - math.exp(unlikely))
        for length, reason in lesson.reasons.items():
            wanted[length] -= sum(logs(asked, [*right, template.markers[length], *reason]))
    passes = []
    network.model.get_encoder().register_forward_hook(lambda *_: passes.append(1))
    parts = LogicObjective(network, lessons, weights, False).parts(lessons, [False] * 2, ["none"] * 2)
    assert {name: part.item() for name, part in parts.items()} == pytest.approx(wanted, rel=1e-4)
    assert len(passes) == 2
    weights = LogicLosses(unlikelihood=0, long=0, per_token=False, hide_knowledge=0)
    total = LogicObjective(network, lessons, weights, False).loss([0, 1]).item()
    assert total == pytest.approx(wanted["stance"] + wanted["target"] + 3 * wanted["short"], rel=1e-4)


def test_the_template_has_the_knowledge_of_the_very_target_and_target_prediction_has_none(miniature):
    network = LogicNetwork(pin_backbone(miniature("bart")), 1)
    template, read = network.template, []
    network.model.get_encoder().register_forward_pre_hook(
        lambda _, __, given: read.extend(given["input_ids"].tolist()), with_kwargs=True
    )
    LogicStance(network, LogicSettings(knowledge=KNOWN)).predict(["Go </s> go"] * 2, ["Trams", "buses"])
    lessons = make_lessons(template, ROWS[:1], KNOWN, LogicLosses(), Monitor())
    LogicObjective(network, lessons, LogicLosses(), False).parts(lessons, [False], ["none"])
    shown = sorted(template.splitter.decode(ids) for ids in read)
    assert shown == [
        "Topic is Trams. Stance is.Go  go Trams run on rails.",
        "Topic is buses. Stance is.Go  go",
        "Topic is trams. Stance is.Trams are a joy to ride Trams run on rails.",
        "Topic is. Stance is positive.Trams are a joy to ride",
    ]


def test_the_best_epoch_is_kept(tmp_path):
    class Descent:
        lengths = (1, 1)

        def loss(self, _):
            return weight.sum()

    weight, seen, scores = torch.nn.Parameter(torch.zeros(1)), [], iter([0.2, 0.9, 0.5])
    fit(
        [([weight], 1)],
        Descent(),
        TrainingSettings(),
        tmp_path / "c.pt",
        Monitor(),
        judge=lambda: seen.append(weight.item()) or next(scores),
    )
    assert weight.item() == seen[1] != seen[2]


def teacher(body):
    said = str(body["messages"][-1])
    if "analyst" in said:
        return completion({"stance": "favor" if "praise" in said else "against"})
    whole = str(body["messages"])
    explanation = "It is praise." if "love" in whole or "muddled" in whole else "It is blame."
    return filled(
        body,
        explanation=explanation,
        definition="A thing.",
        significance="Big.",
        usage="Often.",
        why_not_against="It is kind.",
        why_not_favor="It is cold.",
        why_not_none="It takes a side.",
        stance="favor",
    )


def test_teach_writes_drops_contradictions_and_marks_its_own_labels(scripted, cli, tmp_path):
    server = scripted(teacher)
    rows = write_csv(
        tmp_path / "rows.csv",
        [("id", "text", "label"), ("007", "I love it", "pro"), ("8", "muddled", "con"), ("9", "love", "")],
    )
    command = (
        "teach",
        rows,
        "--target",
        "trams",
        "--llm",
        "m",
        "--base-url",
        server.url,
        "-o",
        tmp_path / "taught.csv",
    )
    assert cli(*command, "--label-missing", "--method", "direct").status == 0
    good, muddled, unlabelled = read_table(tmp_path / "taught.csv").rows()
    assert (good["id"], good["teach_short"], good["teach_knowledge"]) == (
        "007",
        "It is praise.",
        "A thing. Big. Often.",
    )
    assert re.fullmatch(r"It is praise\. Not against: .+ Not none: It takes a side\.", good["teach_long"])
    assert (muddled["teach_label"], muddled["teach_short"], muddled["teach_long"]) == ("against", "", "")
    assert [row["teach_labelled_by"] for row in (good, unlabelled)] == ["file", "model"]
    data = read_stance_labels(tmp_path / "taught.csv")
    assert [(one.label, one.target, one.short) for one in data.examples][1:] == [
        ("against", "trams", None),
        ("favor", "trams", "It is praise."),
    ]
    assert "1 rows are model-labelled, by the teacher." in data.notes
    calls = len(server.bodies)
    assert cli(*command).status == 0
    assert len(server.bodies) == calls
    assert [row["teach_label"] for row in read_table(tmp_path / "taught.csv").rows()] == ["favor", "against", ""]


@pytest.mark.parametrize("options", [("--learning-rate", 0.01), ("--preset", "paper", "--target-weight", 0)])
def test_the_command_trains_on_the_authors_files(miniature, cli, scripted, tmp_path, options):
    header = ("post", "topic_str", "new_topic", "label", "seen?", "ChatGPT_short", "ChatGPT_long")
    lines = [(f"post {at}", ("trams", "buses")[at % 2], "leak", at % 3, 1, "Because.", "") for at in range(20)]
    (tmp_path / "known.pkl").write_bytes(pickle.dumps({"Trams": "On rails.", "leak": "Never looked up."}))
    given = ("--method", "logic", "--base", miniature("bart"), "--knowledge", tmp_path / "known.pkl", "--epochs", 1)
    done = cli(
        "train", "stance", write_csv(tmp_path / "vast.csv", [header, *lines]), *given, *options, "-o", tmp_path / "m"
    )
    assert re.search(r"\b[789] of 17 rows have knowledge, 17 a short rationale and 0 a long one", done.err)
    assert json.loads((tmp_path / "m" / "manifest.json").read_text())["rank"] == (0 if "paper" in options else 16)
    server, asked = (
        scripted(teacher),
        ("stance", "--text", "post 3", "--target", "trams", "cars", "--model", tmp_path / "m"),
    )
    alone = json_lines(cli(*asked, "--explain", "short").out)
    helped = json_lines(cli(*asked, "--llm", "m", "--base-url", server.url).out)
    assert ['"cars"' in str(body) for body in server.bodies] == [True]
    assert alone[1]["stance_p_none"] != helped[1]["stance_p_none"]
    assert all(row["stance_rationale"] is not None for row in alone)
    assert "no long rationales" in cli(*asked, "--explain", "long").err


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_knowledge_is_read_without_running_code(tmp_path):
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        (tmp_path / "k.pkl").write_bytes(pickle.dumps({"Café": "x", "b": "x", "c": None}, protocol))
        assert read_target_notes(tmp_path / "k.pkl") == {"café": "x", "b": "x"}
    for data in (
        pickle.dumps({"a": Payload(tmp_path / "ran")}),
        b"",
        b"\x80\x04}r\xff\xff\xff\x7f.",
        pickle.dumps("a"),
    ):
        (tmp_path / "k.pkl").write_bytes(data)
        with pytest.raises(InputError, match="plain dictionary"):
            read_target_notes(tmp_path / "k.pkl")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "k.json").write_text('{"Trams": "On rails."}')
    assert read_target_notes(tmp_path / "k.json") == {"trams": "On rails."}


@pytest.mark.parametrize("length", ["short", "long"])
def test_the_shipped_model_explains_itself_with_true_quotations(length):
    texts = [
        "Public libraries are a wonderful thing, and we should give them far more money.",
        "Zoos are cruel. Keeping animals in cages for our amusement is wrong and should be banned.",
        "The recipe needs two eggs and a cup of flour.",
    ]
    results = StanceDetector.load("logic", explain=length).predict(texts, ["public libraries", "zoos", "immigration"])
    assert [result.label for result in results] == ["favor", "against", "none"]
    for result in results[:2]:
        assert result.evidence
        assert all(quote.lower() in result.text.lower() for quote in re.findall(r'"(.*?)"', result.rationale))
    assert "immigration" in results[2].rationale
