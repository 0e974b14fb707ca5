import csv
import dataclasses
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import EXAMPLES, ROOT, Keywords

from stancekit import InputError, ModelError, StanceDetector
from stancekit.models.folder import SHIPPED
from stancekit.screening import foreign_language

FOR = "I fully support nuclear power and we should build more reactors."
AGAINST = "Nuclear power is a dangerous mistake and every plant should be shut down."
NEWS = "The energy ministry will publish its review of nuclear power on Tuesday."
POSTS = pd.read_csv(EXAMPLES)["text"].tolist()


def test_the_three_labels_with_probabilities_and_evidence(detector):
    results = detector.predict([FOR, AGAINST, NEWS, "My cat slept all day."], target="nuclear power")
    assert [result.label for result in results] == ["favor", "against", "none", "none"]
    for result in results:
        assert sum(result.probabilities.values()) == pytest.approx(1, abs=1e-9)
        assert max(result.probabilities, key=result.probabilities.get) == result.label
        assert bool(result.evidence) == (result.label != "none")
    assert "support" in " ".join(span.text for span in results[0].evidence)
    with pytest.raises(dataclasses.FrozenInstanceError):
        results[0].label = "none"


def test_several_targets_and_one_per_text(detector):
    targets = ["nuclear power", "banning nuclear power", "We should build more reactors", "Taylor Swift"]
    assert [one.label for one in detector.predict(FOR, targets=targets)] == ["favor", "against", "favor", "none"]
    assert [one.label for one in detector.predict([FOR, FOR], targets[:2])] == ["favor", "against"]
    with pytest.raises(InputError, match="2 texts and 4 targets"):
        detector.predict([FOR, FOR], targets)


def test_the_behaviour_suite_on_each_kind(detector):
    with (ROOT / "benchmarks/behaviour/dev.csv").open(encoding="utf-8", newline="") as file:
        suite = pd.DataFrame(csv.DictReader(file))
    suite["right"] = suite["label"] == [result.label for result in detector.predict(suite["text"], suite["target"])]
    assert suite.groupby("kind")["right"].mean().min() >= 0.8


@pytest.mark.parametrize("ending", ["", ".", "!"])
@pytest.mark.parametrize(
    ("form", "label"),
    [("I hate {}", "against"), ("I don't like {}", "against"), ("I love {}", "favor"), ("I read about {}", "none")],
)
def test_a_bare_remark_gets_its_label_however_it_ends(detector, form, label, ending):
    targets = ["trams", "the tram", "buses", "vaccines", "Brexit"]
    assert {one.label for one in detector.predict([form.format(x) + ending for x in targets], targets)} == {label}


def test_deleting_the_evidence_costs_the_label(detector):
    sided = [result for result in detector.predict(POSTS, "nuclear power") if result.evidence]
    without = []
    for result in sided:
        text = result.text
        assert sum(len(span.text.split()) for span in result.evidence) <= 0.4 * len(text.split())
        for span in reversed(result.evidence):
            text = text[: span.start] + text[span.end :]
        without.append(text)
    after = detector.predict(without, "nuclear power")
    drops = [one.probabilities[one.label] - two.probabilities[one.label] for one, two in zip(sided, after, strict=True)]
    assert np.mean(drops) > 0.2


def test_evidence_is_more_than_the_targets_name(detector):
    reasons = {"I hate trams": "hate", "#Trams are awful": "awful", "I love the tram so much": "love"}
    results = detector.predict(reasons, "trams")
    assert [[span.text for span in one.evidence] for one in results] == [[word] for word in reasons.values()]


def test_evidence_has_offsets_into_the_untouched_text(detector):
    text = (
        "  👩‍👩‍👧 Cafe\u0301 &amp; 中文 [SEP]\r\nhttps://t.co/x I don&#39;t want nuclear power, it&#39;s awful \ud83d"
    )
    [result] = detector.predict([text], "nuclear power")
    assert result.label == "against"
    assert result.evidence
    assert all(text[span.start : span.end] == span.text for span in result.evidence)


@pytest.mark.parametrize(("sentence", "label"), [(FOR, "favor"), (AGAINST, "against"), (NEWS, "none")])
def test_the_last_sentence_of_three_thousand_words_is_read(detector, sentence, label):
    filler = " ".join(f"On day {day} the ferry left at noon and the crew logged the weather." for day in range(215))
    [result] = detector.predict([f"{filler} {sentence}"], "nuclear power")
    assert len(filler.split()) > 3000
    assert result.label == label
    assert all(span.start > len(filler) - 80 for span in result.evidence)


def test_a_result_does_not_depend_on_its_neighbours_or_its_thread(detector):
    together = detector.predict(POSTS, "nuclear power")
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: detector.predict([text], "nuclear power")[0], POSTS))
    for one, other in zip(together, alone, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=0.02)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((missing, "missing") for missing in (None, float("nan"), pd.NA, ["a"])),
        (" \u200b\n", "empty"),
        ("[Deleted]", "deleted"),
        ("https://t.co/abc www.example.com/x", "only a link"),
        pytest.param("a" * 1_000_001, "1,000,001 characters", id="huge"),
        ("Die Kernkraft ist eine gefährliche Sackgasse für unser Land.", "another language (de)"),
        ("核能是未来，我们应该支持", "--model"),
    ],
)
def test_a_text_that_cannot_be_judged_keeps_its_row_with_an_error(detector, text, cause):
    bad, good = detector.predict([text, FOR], "nuclear power")
    assert (bad.label, bad.probabilities, bad.evidence, bad.retryable, good.label) == (None, None, None, False, "favor")
    assert cause in bad.error


def test_short_and_informal_english_is_not_taken_for_another_language():
    texts = [
        *POSTS,
        "NA",
        "null",
        "0",
        "lol no",
        "🔥🔥",
        "#NoNukes @bob",
        "yall finna regret dis fr",
        "Viva Las Vegas baby",
    ]
    assert [text for text in texts if foreign_language(text)] == []


def test_bad_targets(detector):
    assert [one.error for one in detector.predict([FOR, FOR], [None, "x"])] == ["The target is empty.", None]
    assert "tokens" in detector.predict([FOR], "核 " * 249)[0].error
    for targets, message in (([" "], "empty"), (["x" * 501], "limit is 500"), (range(1001), "1,001 targets")):
        with pytest.raises(InputError, match=message):
            detector.predict([FOR], targets=targets)


@pytest.mark.parametrize("column", [pd.Series(["I love it", None], index=[5, 3]), pl.Series(["I love it", None])])
def test_columns_in_and_frames_out(column):
    results = StanceDetector(Keywords()).predict(column, "it")
    assert results.to_polars()["stance_label"].to_list() == ["favor", None]
    assert results.to_pandas()["stance_p_favor"][0] == 0.75
    assert pickle.loads(pickle.dumps(results)) == results


def test_a_notebook_gets_markup_as_text():
    html = StanceDetector(Keywords()).predict(["<script>😀 love</script>"], "<b>it")._repr_html_()
    assert "&lt;script&gt;😀 <mark" in html
    assert "<script>" not in html
    assert "<b>it" not in html


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=2), "Upgrade stancekit"),
        (lambda manifest: manifest.pop("kind"), "damaged"),
        (lambda manifest: manifest["reference"].update(row=[50, 50, 50]), "self-check"),
    ],
)
def test_a_model_folder_that_cannot_be_trusted_is_refused(small_model, tmp_path, change, message):
    folder = shutil.copytree(small_model, tmp_path / "model")
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=message):
        StanceDetector.load(folder)


def test_each_shipped_model_is_under_eight_megabytes():
    sizes = {folder.name: sum(path.stat().st_size for path in folder.iterdir()) for folder in SHIPPED.iterdir()}
    assert sorted(sizes) == ["aspects", "claims", "logic", "offensive", "small", "stance", "toxic"]
    assert max(sizes.values()) < 8_000_000
