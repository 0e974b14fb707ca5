from functools import cache

import numpy as np
import pytest
from helpers import ROOT, json_lines

from stancekit import InputError, SpanFinder
from stancekit.corpus.span_exports import Annotation
from stancekit.models.words import read
from stancekit.spans import Task
from stancekit.spans.tagger import Marking, Tagger, TaggerSettings
from stancekit.spans.tags import encode

finder = cache(SpanFinder.load)


def marked(task, text):
    [result] = finder(task).predict([text])
    assert all(text[span.start : span.end] == span.text for span in result.spans)
    assert bool(result.spans) == (result.score >= 0.5)
    return result


def pairs_of(result):
    spans = result.spans
    return {
        (None if pair.source is None else spans[pair.source].text, spans[pair.to].text, pair.label)
        for pair in result.pairs
    }


def suite(name):
    return (ROOT / f"benchmarks/behaviour/{name}.txt").read_text(encoding="utf-8").splitlines()


def test_toxic_offsets_hold_among_emoji_marks_and_repeats():
    text = "  👩‍👩‍👧 Cafe\u0301 中文 &amp; more:\r\nonly an idiot would say that, and you are an idiot."
    assert [(span.start, span.text) for span in marked("toxic", text).spans] == [
        (text.index("idiot"), "idiot"),
        (text.rindex("idiot"), "idiot"),
    ]


def test_a_span_is_found_anywhere_in_a_long_text():
    sentences = [f"The ferry left on day {day} and the crew logged the weather." for day in range(44)]
    texts = [" ".join([*sentences[:at], "The captain is a moron.", *sentences[at:]]) for at in range(0, 45, 2)]
    assert [[span.text for span in result.spans] for result in finder("toxic").predict(texts)] == [["moron"]] * len(
        texts
    )


@pytest.mark.parametrize("task", ["toxic", "offensive"])
def test_clean_text_is_left_alone(task):
    for name in ("names", "substrings", "identities"):
        assert np.mean([bool(result.spans) for result in finder(task).predict(suite(name))]) <= 0.04


def test_offensive_pairs_a_target_or_no_one_with_each_argument():
    [(target, argument, label)] = pairs_of(marked("offensive", "Honestly these politicians are stupid"))
    assert ("politicians" in target, "stupid" in argument, label) == (True, True, "harmful")
    assert pairs_of(marked("offensive", "fuck, I missed the bus again")) == {(None, "fuck", "harmless")}


def test_aspects_have_polarities_and_opinions():
    result = marked("aspects", "The room was spotless, but the staff were rude. We had breakfast at eight.")
    assert pairs_of(result) == {("room", "spotless", "positive"), ("staff", "rude", "negative")}
    assert [(span.text, span.polarity) for span in result.spans if span.label == "aspect"] == [
        ("room", "positive"),
        ("staff", "negative"),
        ("breakfast", "neutral"),
    ]


def test_a_claim_is_marked_and_small_talk_is_not():
    [span] = marked("claims", "Morning all! The city spent $4 million on the new bridge. Thoughts?").spans
    assert span.text.rstrip(".") == "The city spent $4 million on the new bridge"
    talk = [*suite("greetings"), *suite("questions"), *suite("requests")]
    assert np.mean([bool(result.spans) for result in finder("claims").predict(talk)]) <= 0.03


def test_several_tasks_in_one_run_and_a_threshold(cli):
    texts = ["--text", "You idiot, the soup is cold", "--text", "[removed]"]
    first, second = json_lines(cli("spans", *texts, "--task", "toxic", "aspects").out)
    assert ([span["text"] for span in first["toxic_spans"]], first["aspects_spans"][0]["text"]) == (["idiot"], "soup")
    assert (second["toxic_spans"], second["aspects_score"], "deleted" in second["toxic_error"]) == (None, None, True)
    [row] = json_lines(cli("spans", "--text", "Good morning", "--task", "toxic", "--threshold", "0").out)
    assert row["toxic_spans"]


def test_nested_and_coinciding_gold_spans_survive_encoding_and_decoding():
    task, text = Task.load("offensive"), "Clowns everywhere, and damn, those useless bankers again"
    gold = Annotation(text, task)
    for pair in (
        ("Clowns", "Clowns", "harmful"),
        (None, "damn", "harmless"),
        ("bankers", "useless bankers", "harmful"),
    ):
        gold.quote_pair(*pair)
    tagger, reading = Tagger(None, TaggerSettings(task=task)), read(text)
    layout, spans = tagger.layout, list(gold.spans)
    words = np.zeros((len(reading.words), layout.width))
    for label, tags in layout.tags.items():
        places = [reading.snap(span.start, span.end) for span in spans if span.label == label]
        words[:, tags] = 9 * np.eye(3)[encode(places, len(words))]
    for number, pair in enumerate(gold.pairs):
        to = reading.snap(spans[pair.to].start, spans[pair.to].end)
        words[to, layout.to_votes.start + list(task.pairs.labels).index(pair.label)] = 1
        words[to, layout.queries.start + number] = 1
        if pair.source is not None:
            words[reading.snap(spans[pair.source].start, spans[pair.source].end), layout.keys.start + number] = 1
    result = tagger.decode(Marking(reading, np.array([0.0, 9.0]), words))
    assert {(span.start, span.end, span.label) for span in result.spans} == {(s.start, s.end, s.label) for s in spans}
    assert pairs_of(result) == pairs_of(gold.example(paired=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("labels = ", "not a task"),
        ("[labels.a]\ndefinitoin = 'x'", "labels.a.definition"),
        ("[labels.a]\ndefinition = 'x'\n[pairs]\nfrom = 'a'\nto = 'b'\nlabels = {c = 'd'}", "two of the labels"),
        ("[labels.a]\ndefinition = 'x'", "No model ships for the task mine"),
    ],
)
def test_a_faulty_or_untrained_task_is_explained(tmp_path, content, message):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        SpanFinder.load(tmp_path / "mine.toml")
