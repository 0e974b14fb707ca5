import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import completion, filled

from stancekit import Pair, Span, SpanFinder
from stancekit.corpus import SpanExample
from stancekit.llm.asking import Answer
from stancekit.llm.forms import read_form
from stancekit.llm.shots import NearestShots
from stancekit.spans import Task
from stancekit.spans.prompted import windows_of
from stancekit.spans.quotes import Link, Quote, ground, links_of
from stancekit.spans.replies import JsonReplies, LineReplies


def mark(server, task, text, **options):
    return SpanFinder.load(task, llm="m", base_url=server.url, **options).predict([text])[0]


def places(result):
    return [(span.start, span.text, span.label) for span in result.spans]


def test_quotes_are_grounded_forgivingly_and_invented_ones_are_counted(scripted):
    quotes = ["idiot", "IDIOT", "you're  a fool", "moron", "hell", "stupid"]
    result = mark(
        scripted(lambda _: completion({"toxic": quotes})), "toxic", "😀 Idiot, hello idiot! You’re a fool #stupid"
    )
    assert [(start, text) for start, text, _ in places(result)] == [
        (2, "Idiot"),
        (15, "idiot"),
        (22, "You’re a fool"),
        (36, "#stupid"),
    ]
    assert (result.dropped, result.score) == (2, None)


def test_a_pairs_source_is_the_nearest_and_pairs_carry_polarity(scripted):
    pairs = [
        {"aspect": "food", "opinion": "cold", "label": "negative"},
        {"aspect": "food", "opinion": "great", "label": "positive"},
        {"aspect": "wine", "opinion": None, "label": "neutral"},
    ]
    result = mark(
        scripted(lambda _: completion({"pairs": pairs})), "aspects", "Great food once; now wine and cold food"
    )
    assert [(span.text, span.polarity) for span in result.spans] == [
        ("Great", None),
        ("food", "positive"),
        ("wine", "neutral"),
        ("cold", None),
        ("food", "negative"),
    ]
    assert set(result.pairs) == {Pair(4, 3, "negative"), Pair(1, 0, "positive")}


def test_an_invented_target_does_not_become_no_target(scripted):
    pairs = [
        {"target": "the mayor", "argument": "clown", "label": "harmful"},
        {"target": None, "argument": "damn", "label": "harmless"},
    ]
    result = mark(scripted(lambda _: completion({"pairs": pairs})), "offensive", "Damn, what a clown")
    assert (result.pairs, result.dropped, len(result.spans)) == ((Pair(None, 0, "harmless"),), 1, 2)


def test_a_users_task_is_asked_apart_with_reasoning(scripted, tmp_path):
    task = '[labels.drug]\ndefinition = "A medicine."\n'
    task += '[labels.effect]\ndefinition = "What it did."\npolarities = ["good", "bad"]'
    (tmp_path / "meds.toml").write_text(task)
    server = scripted(
        lambda body: filled(
            body, reasoning="Hmm.", drug=["aspirin"], effect=[{"effect": "rash", "effect_polarity": "bad"}]
        )
    )
    result = mark(server, tmp_path / "meds.toml", "Aspirin gave me a rash", method="cot", apart=True)
    assert result.spans == (Span(0, 7, "Aspirin", "drug"), Span(18, 22, "rash", "effect", polarity="bad"))
    assert ["A medicine." in str(body) for body in server.bodies] == [True, False]
    assert result.to_dict()["meds_rationale"] == "Hmm.\nHmm."


def test_a_long_text_is_windowed_and_each_span_is_found_once(scripted):
    def script(body):
        return completion({"toxic": re.findall("utter idiot", body["messages"][-1]["content"])})

    text, server = "".join(f"{'word ' * (number % 17)}utter idiot. " for number in range(200)), scripted(script)
    assert [start for start, _, _ in places(mark(server, "toxic", text))] == [
        one.start() for one in re.finditer("utter", text)
    ]
    assert len(server.bodies) > 10


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (
            'Target 1: None\nArgument 1: damn\n**Target 2:** these people\nArgument 2: "evil"',
            ["Damn", "these people", "evil"],
        ),
        ("Let's see.\n- Argument 1: are evil\nSo:\nArgument 1: evil", ["evil"]),
        ("None", []),
        ("I would rather not say.", None),
    ],
)
def test_the_papers_free_lines(scripted, reply, found):
    server = scripted(lambda _: completion(reply))
    result = mark(server, "offensive", "Damn, these people are evil", prompts="span-paper")
    assert (result.spans and [span.text for span in result.spans]) == (found if found != [] else ())
    assert "response_format" not in server.bodies[0]


def test_the_nearest_examples_are_shown_but_never_a_near_copy():
    texts = [
        "The soup was cold and far too salty",
        "The senator lied about taxes",
        "Our pasta was bland",
        "Goal of the season!",
    ]
    shots = NearestShots([SpanExample(text, ()) for text in texts], 2)
    [fresh, copy] = shots.choose(["My dinner was too salty", "RT @chef: the soup was COLD, and far too salty!!! #fail"])
    assert [one.text for one in fresh] == [texts[2], texts[0]]
    assert copy[-1].text == texts[2]
    assert texts[0] not in [one.text for one in copy]


WORDS = st.lists(st.sampled_from(["a", "Bad", "é", "😀", "it's", '"x"', "<b>", "!", "\n"]), min_size=1, max_size=600)


@given(WORDS)
def test_windows_own_every_character_once(words):
    text = " ".join(words)
    windows = windows_of(text)
    assert [at for window in windows for at in window.own] == list(range(len(text)))
    assert all(text[window.start :].startswith(window.text) for window in windows)


@given(WORDS, st.lists(st.text("aB é😀'\"<", max_size=5), max_size=5))
def test_any_quote_is_dropped_or_has_true_offsets(words, quotes):
    text = " ".join(words)
    for found in ground(text, [Link(None, Quote("toxic", quote)) for quote in quotes]):
        assert found.dropped == 1 if found.to is None else text[found.to.start : found.to.end] == found.to.text != ""


@pytest.mark.parametrize("layout", [JsonReplies, LineReplies])
def test_an_example_reads_back_from_its_own_reply(layout):
    text, replies = 'Damn, <you> "big" clown', layout(Task.load("offensive"), 0)
    spans = (Span(0, 4, "Damn", "argument"), Span(6, 11, "<you>", "target"), Span(12, 23, '"big" clown', "argument"))
    written = replies.write(
        links_of(SpanExample(text, spans, (Pair(None, 0, "harmless"), Pair(1, 2, "harmful"))), "target")
    )
    schema = replies.schema(99, 9)
    links, _ = replies.read(Answer(written, read_form(written, schema) if schema else {}))
    assert {span for one in ground(text, links) for span in (one.source, one.to) if span} == set(spans)
    assert not schema or [pair["label"] for pair in json.loads(written)["pairs"]] == ["harmless", "harmful"]
