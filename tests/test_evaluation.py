import json

import openpyxl
import pytest
from helpers import Keywords, write_csv, write_jsonl

from stancekit import InputError, Pair, Span
from stancekit.corpus import read_span_labels, read_stance_labels
from stancekit.evaluation import evaluate_spans, evaluate_stance
from stancekit.spans import Task

GOLD = [("I love it", "t", "favor"), ("I hate it", "t", "against"), ("news", "t", "none"), ("", "t", "none")]


@pytest.fixture
def gold(tmp_path):
    return write_csv(tmp_path / "gold.csv", [("text", "target", "label"), *GOLD])


def spans_of(example):
    return [(span.text, span.label, span.polarity) for span in example.spans]


def test_a_class_of_the_user_s_and_its_saved_predictions_score_alike(cli, gold, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Mine:\n    def predict(self, texts, targets):\n"
        "        return ['FAVOR' if 'I' in text else 'no idea' for text in texts]\n"
    )
    done = cli("evaluate", "stance", gold, "--method", f"{tmp_path}/mine.py:Mine", "-o", tmp_path / "first")
    assert all(part in done.out for part in ("95% interval", "Confusion", "2 of 4 rows have no", "|method:Mine|"))
    cli("evaluate", "stance", gold, "--predictions", tmp_path / "first/predictions.jsonl", "-o", tmp_path / "second")
    first, second = (json.loads((tmp_path / name / "scores.json").read_text()) for name in ("first", "second"))
    assert first["scores"] == second["scores"]
    assert first["scores"]["macro-F1"]["value"] == pytest.approx(2 / 9)
    assert first["tables"]["Confusion (rows are gold)"]["none"] == {"favor": 0, "against": 0, "none": 0, "failed": 2}


def test_predictions_must_follow_the_gold(gold, tmp_path):
    data = read_stance_labels(gold)
    (tmp_path / "labels.txt").write_text("favor\nagainst\nnone\nfavor\n")
    assert evaluate_stance(tmp_path / "labels.txt", data).scores["accuracy"].value == 0.75
    for rows, message in ((GOLD[:3], "has 3 rows"), (GOLD[::-1], "Row 1 .* another text")):
        with pytest.raises(InputError, match=message):
            evaluate_stance(write_csv(tmp_path / "said.csv", [("text", "target", "prediction"), *rows]), data)


def test_vast_is_read_without_its_leaking_column(tmp_path):
    header = ("post", "new_topic", "label", "text", "topic", "topic_str", "seen?")
    rows = [("I hate cars", "leak", 0, "[[x]]", "[x]", "car", 0), ("I love cars", "leak", 2, "[[x]]", "[x]", "tea", 1)]
    source = write_csv(tmp_path / "vast.csv", [header, *rows])
    evaluation = evaluate_stance(Keywords(), read_stance_labels(source))
    assert [(row["stance_target"], row["gold"]) for row in evaluation.predictions] == [
        ("car", "against"),
        ("tea", "none"),
    ]
    assert (evaluation.scores["macro-F1, zero-shot"].value, evaluation.scores["macro-F1, few-shot"].value) == (0.5, 0)
    with pytest.raises(InputError, match="gives the neutral label away"):
        read_stance_labels(source, target_column="new_topic")


def test_semeval_is_read_without_its_collection_mark(tmp_path):
    lines = 'ID\tTarget\tTweet\tStance\n1\tTea\t"Café now #SemST\tFAVOR\n2\tTea\tno" #SemST\tAGAINST\n'
    (tmp_path / "test.txt").write_bytes(lines.encode("latin-1"))
    assert [one.text for one in read_stance_labels(tmp_path / "test.txt").examples] == ['"Café now', 'no"']


def test_toxic_spans_with_its_baselines(tmp_path):
    class Fools:
        def predict(self, texts):
            return [[Span(4, 8, "fool", "toxic")] if "fool" in text else [] for text in texts]

    task = Task.load("toxic")
    source = write_csv(tmp_path / "t.csv", [("spans", "text"), ("[]", "fine"), ("[0, 1, 2, 4, 5, 6, 7]", "big fool")])
    data = read_span_labels(source, task)
    assert spans_of(data.examples[1]) == [("big", "toxic", None), ("fool", "toxic", None)]
    evaluation = evaluate_spans(Fools(), data, task)
    assert evaluation.scores["character F1"].value == pytest.approx((1 + 8 / 11) / 2)
    assert [scores["token F1, toxic"] for scores in evaluation.baselines.values()] == [0.5, 0.5]
    evaluation.save(tmp_path / "saved")
    assert evaluate_spans(tmp_path / "saved/predictions.jsonl", data, task).scores == evaluation.scores


def test_xclaim_ends_are_inclusive(tmp_path):
    rows = [("tokens", "span_start_index", "span_end_index"), ("['Hi', 'tea', 'cures', 'all.', 'Bye']", "[1]", "[3]")]
    [example] = read_span_labels(write_csv(tmp_path / "x.csv", rows), Task.load("claims")).examples
    assert spans_of(example) == [("tea cures all.", "claim", None)]


def test_aste_and_absa(tmp_path):
    (tmp_path / "aste.txt").write_text("Green tea , not bad .####[([0, 1], [3, 4], 'POS')]\n")
    (tmp_path / "absa").mkdir()
    lines = {"sentence": "Green tea not bad", "target": "1 2 0 0", "opinion": "0 0 1 2", "target_polarity": "1 1 0 0"}
    for name, line in lines.items():
        (tmp_path / "absa" / f"{name}.txt").write_text(line + "\n")
    for name, pairs in (("aste.txt", (Pair(0, 1, "positive"),)), ("absa", None)):
        [example] = read_span_labels(tmp_path / name, Task.load("aspects")).examples
        assert (spans_of(example), example.pairs) == (
            [("Green tea", "aspect", "positive"), ("not bad", "opinion", None)],
            pairs,
        )


def test_tbo_grounds_a_target_inside_its_argument(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", *(f"T{n} {part}" for n in (1, 2) for part in ("Target", "Argument", "Harmful"))])
    book.active.append(["Clowns! Damn, y’all clowns", "clowns", "y'all clowns", "YES", "NULL", "damn", "NO"])
    book.save(tmp_path / "tbo.xlsx")
    [example] = read_span_labels(tmp_path / "tbo.xlsx", Task.load("offensive")).examples
    assert [(span.start, span.end, span.label) for span in example.spans] == [
        (14, 26, "argument"),
        (20, 26, "target"),
        (8, 12, "argument"),
    ]
    assert example.pairs == (Pair(1, 0, "harmful"), Pair(None, 2, "harmless"))


TEXT = "😀 nice tea"
ASPECT, OPINION = {"start": 7, "end": 10, "label": "ASPECT"}, {"start": 2, "end": 6, "label": "Opinion"}
EXPORTS = {
    "doccano": {
        "text": TEXT,
        "entities": [
            {"id": 8, "label": "aspect", "start_offset": 7, "end_offset": 10},
            {"id": 5, "label": "opinion", "start_offset": 2, "end_offset": 6},
        ],
        "relations": [{"from_id": 8, "to_id": 5, "type": "positive"}],
    },
    "prodigy": {
        "text": TEXT,
        "spans": [ASPECT, OPINION],
        "relations": [{"head_span": OPINION, "child_span": ASPECT, "label": "POSITIVE"}],
        "answer": "accept",
    },
    "label studio": {
        "data": {"text": TEXT},
        "annotations": [
            {
                "result": [
                    {
                        "id": "a",
                        "type": "labels",
                        "value": {"start": 8, "end": 11, "text": "tea", "labels": ["aspect"]},
                    },
                    {
                        "id": "b",
                        "type": "labels",
                        "value": {"start": 2, "end": 6, "text": "nice", "labels": ["opinion"]},
                    },
                    {"type": "relation", "from_id": "a", "to_id": "b", "labels": ["positive"]},
                ]
            }
        ],
    },
    "plain": {
        "text": TEXT,
        "label": [[7, 10, "aspect"], [2, 6, "opinion"]],
        "pairs": [{"from": 0, "to": 1, "label": "positive"}],
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_annotation_tools_exports(tmp_path, tool):
    rejected = EXPORTS[tool] | ({"annotations": []} if tool == "label studio" else {"answer": "reject"})
    [example] = read_span_labels(
        write_jsonl(tmp_path / "a.jsonl", [EXPORTS[tool], rejected]), Task.load("aspects")
    ).examples
    assert (spans_of(example), example.pairs) == (
        [("tea", "aspect", None), ("nice", "opinion", None)],
        (Pair(0, 1, "positive"),),
    )


@pytest.mark.parametrize(
    ("span", "message"), [([0, 99, "toxic"], "not within"), ([0, 1, "rude"], "'rude' is not one"), (3, "not laid out")]
)
def test_a_faulty_annotation_is_named_by_its_row(tmp_path, span, message):
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": "a", "label": []}, {"text": "b", "label": [span]}])
    with pytest.raises(InputError, match=f"Row 2 .*{message}"):
        read_span_labels(source, Task.load("toxic"))


def test_a_table_of_quotes(tmp_path):
    source = write_csv(
        tmp_path / "q.csv", [("text", "Toxic"), ("Fool, you FOOL", "fool | fool | absent"), ("fine", "")]
    )
    data = read_span_labels(source, Task.load("toxic"))
    assert [[span.start for span in example.spans] for example in data.examples] == [[0, 10], []]
    assert data.notes[-1] == "Skipped 1 quote that the text does not hold."
