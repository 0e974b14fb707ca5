import json
import re

import numpy as np
import pytest
from helpers import SMALL_ENCODER, json_lines, write_csv
from hypothesis import given
from hypothesis import strategies as st
from servers import completion

from stancekit import StanceDetector
from stancekit.models.backbone import SMALL_BACKBONE
from stancekit.training import TrainingSettings, distill
from stancekit.training.distilling import threshold_for

FORMS = ("I love the tram {}", "I hate the tram {}", "What is the tram {}?")


@pytest.fixture
def corpus(tmp_path):
    return write_csv(tmp_path / "corpus.csv", [["text"], *([form.format(at)] for form in FORMS for at in range(40))])


def test_a_student_answers_what_it_learnt_and_its_teacher_the_rest(small_model, corpus, cli, tmp_path):
    options = ("--model", small_model, "-o", tmp_path / "s")
    done = cli("distill", corpus, "--target", "the tram", *options)
    assert done.status == 0
    assert float(re.search(r"it gives ([\d.]+)%", done.err)[1]) >= 80
    assert re.search("pay off from|no faster", done.err)
    texts, targets = [form.format(99) for form in FORMS], ["The Tram", "the zoo"]
    taught = StanceDetector.load(small_model).predict(texts, targets=targets)
    results = StanceDetector.load(tmp_path / "s").predict(texts, targets=targets)
    assert [one.label for one in results] == [one.label for one in taught]
    assert [one.answered_by for one in results] == ["student", "teacher"] * 3
    assert StanceDetector.load(tmp_path / "s", escalate=1).predict(texts[0], "the tram")[0].answered_by == "teacher"


def test_a_servers_student_sends_no_text_until_the_server_is_named_again(scripted, corpus, cli, tmp_path):
    server = scripted(lambda body: completion({"stance": "favor" if "love" in str(body) else "against"}))
    llm = ("--llm", "m", "--base-url", server.url)
    options = ("--method", "direct", "--rows", 60, "--base", SMALL_ENCODER, "--epochs", 1, "-o", tmp_path / "s")
    assert cli("distill", corpus, "--target", "trams", *llm, *options).status == 0
    assert len(server.bodies) == 60
    assert server.url not in json.dumps(json.loads((tmp_path / "s" / "manifest.json").read_text()))
    asked = ("stance", "--text", "I love it", "--target", "buses", "--model", tmp_path / "s")
    assert (cli(*asked).status, len(server.bodies)) == (2, 60)
    [row] = json_lines(cli(*asked, *llm).out)
    assert (row["stance_label"], row["stance_answered_by"], len(server.bodies)) == ("favor", "teacher", 61)


@given(st.lists(st.tuples(st.integers(34, 99), st.booleans()), min_size=1), st.integers(0, 100))
def test_the_threshold_gives_the_agreement_on_its_own_rows(rows, percent):
    confidence, agrees = np.array([row[0] / 100 for row in rows]), np.array([row[1] for row in rows])
    below = threshold_for(confidence, agrees, percent / 100)
    assert 100 * (agrees | (confidence < below)).sum() >= percent * len(rows)


@pytest.mark.parametrize(("rows", "agreement"), [(200, 0.85), (1200, 0.85), (1200, 0.95)])
def test_the_threshold_gives_the_agreement_on_other_rows_nine_times_in_ten(rows, agreement):
    generator, reached = np.random.default_rng(0), []
    for _ in range(400):
        confidence = generator.uniform(0.5, 1, rows)  # A calibrated student, wrong on (1 - below) ** 2 of all rows.
        reached.append(1 - (1 - threshold_for(confidence, generator.random(rows) < confidence, agreement)) ** 2)
    assert 0.85 < np.mean(np.array(reached) >= agreement) < 0.96


def test_the_default_student_starts_from_the_small_model_and_shares_the_shipped_teacher(detector, tmp_path):
    questions = [(form.format(at), "the tram") for form in FORMS for at in range(20)]
    done = distill(questions, detector, tmp_path / "s", settings=TrainingSettings.preset("student", epochs=1))
    student = StanceDetector.load(done.folder)
    assert student.description["second"] == detector.description
    assert student.description["first"]["backbone"] == SMALL_BACKBONE.name
    results = student.predict([form.format(99) for form in FORMS], "the tram")
    assert [one.label for one in results] == ["favor", "against", "none"]
    assert "love" in results[0].evidence[0].text
