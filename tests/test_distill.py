import json
import re

import numpy as np
import pytest
from helpers import json_lines, write_csv
from hypothesis import given
from hypothesis import strategies as st
from servers import completion

from stancekit import StanceDetector
from stancekit.training.distilling import threshold_for

FORMS = ("I love the tram {}", "I hate the tram {}", "What is the tram {}?")


@pytest.fixture
def corpus(tmp_path):
    return write_csv(tmp_path / "corpus.csv", [["text"], *([form.format(at)] for form in FORMS for at in range(40))])


def test_a_student_answers_what_it_learnt_and_its_teacher_the_rest(small_model, corpus, cli, tmp_path):
    done = cli("distill", corpus, "--target", "the tram", "--model", small_model, "--epochs", 3, "-o", tmp_path / "s")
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
    options = ("--method", "direct", "--rows", 60, "--epochs", 1, "-o", tmp_path / "s")
    assert cli("distill", corpus, "--target", "trams", *llm, *options).status == 0
    assert len(server.bodies) == 60
    assert server.url not in json.dumps(json.loads((tmp_path / "s" / "manifest.json").read_text()))
    asked = ("stance", "--text", "I love it", "--target", "buses", "--model", tmp_path / "s")
    assert (cli(*asked).status, len(server.bodies)) == (2, 60)
    [row] = json_lines(cli(*asked, *llm).out)
    assert (row["stance_label"], row["stance_answered_by"], len(server.bodies)) == ("favor", "teacher", 61)


@given(st.lists(st.tuples(st.integers(34, 99), st.booleans()), min_size=1), st.integers(0, 100))
def test_the_threshold_is_the_lowest_that_gives_the_agreement(rows, percent):
    confidence, agrees = np.array([row[0] / 100 for row in rows]), np.array([row[1] for row in rows])
    below = threshold_for(confidence, agrees, percent / 100)
    assert 100 * (agrees | (confidence < below)).sum() >= percent * len(rows)
    assert below == 0 or 100 * (agrees | (confidence < below - 0.005)).sum() < percent * len(rows)
