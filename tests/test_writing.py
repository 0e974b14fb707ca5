import csv
import datetime
import decimal
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import Keywords, json_lines, write_csv, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from stancekit import InputError, StanceDetector
from stancekit.corpus import label_file, read_table
from stancekit.corpus.formats.delimited import guard, unguard

FORMATS = ["csv", "tsv", "xlsx", "json", "jsonl", "parquet", "csv.gz"]
TEXTS = [
    "=1+1 I love it",
    "'=kept",
    ' 😀 I hate\r\nit, "really"\t',
    "<r>love</r>",
    "a\x1b[2Jb _x0041_",
    "http://a.b c",
    "NA",
]


def label(source, out, **options):
    label_file(source, out, StanceDetector(Keywords()), **{"targets": "it"} | options)
    return out


@pytest.mark.parametrize("suffix", FORMATS)
def test_any_output_is_an_input_that_keeps_its_results_types_and_record(tmp_path, suffix):
    rows = [{"id": "007", "long": "1234567890123456789", "text": text} for text in TEXTS]
    source = write_jsonl(tmp_path / "in.jsonl", [*rows, {"id": "8", "long": "9", "text": "[deleted]"}])
    expected = json_lines(label(source, tmp_path / "direct.jsonl").read_text())
    second = label(label(source, tmp_path / f"first.{suffix}"), tmp_path / "second.jsonl", prefix="again_")
    again = json_lines(second.read_text())
    assert [{name: row[name] for name in expected[0]} for row in again] == expected
    assert [row["again_stance_evidence"] for row in again] == [row["stance_evidence"] for row in expected]
    runs = json.loads((tmp_path / "second.jsonl.run.json").read_text())["runs"]
    assert [(run["inputs"][0]["name"], run["settings"]["prefix"]) for run in runs] == [
        ("in.jsonl", ""),
        (f"first.{suffix}", "again_"),
    ]


@pytest.mark.parametrize("suffix", FORMATS)
def test_odd_json_values_and_a_broken_emoji_reach_every_format(tmp_path, suffix):
    rows = [
        {"text": "\ud83d love", "id": 2**63 + 1, "mixed": 1, "empty": {}, "n": float("nan")},
        {"text": "b", "id": 1234567890123456789, "mixed": "x", "tags": ["\ud83d"]},
    ]
    first, second = read_table(label(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / f"out.{suffix}")).rows()
    assert [str(row["id"]) for row in (first, second)] == [str(row["id"]) for row in rows]
    assert first["text"][first["stance_evidence"][0]["start"] :] == "love"


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_header_without_rows_gives_an_output_without_rows(tmp_path, suffix):
    assert read_table(label(write_csv(tmp_path / "in.csv", [["id", "text"]]), tmp_path / f"out.{suffix}")).count == 0


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table(
        {
            "id": pa.array([2**63 + 5, None], pa.uint64()),
            "text": pa.array(["I love it", "b"]).dictionary_encode(),
            "when": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Paris")),
            "day": [datetime.date(2026, 2, 1), None],
            "price": [decimal.Decimal("1.10"), None],
            "user": [{"name": "a", "tags": ["x"]}, None],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    out = pq.read_table(label(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert out.select(table.column_names).equals(pq.read_table(tmp_path / "in.parquet"))
    assert out["stance_evidence"].to_pylist()[0][0]["text"] == "love"


@pytest.mark.parametrize(
    "cell", ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1", "@a b+HYPERLINK(1)", "@a+cmd|'/C x'!A0", "＝1"]
)
def test_a_formula_is_guarded(cell):
    assert guard(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["@name hello", "@name: hi (really)", "-5", "+1.5e-3", "-", "'tis", "a=1", ""])
def test_ordinary_text_is_not_guarded(cell):
    assert guard(cell) == cell


@given(st.text("'=+-@ \t(a1|", max_size=8))
def test_guarding_can_be_undone(cell):
    assert unguard(guard(cell)) == cell


def test_spreadsheets_get_text_not_formulas(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "=1+1", "=head": "http://a.b"}])
    with label(source, tmp_path / "out.csv", targets="=T()").open(newline="") as file:
        assert [row[:3] for row in csv.reader(file)] == [
            ["text", "'=head", "stance_target"],
            ["'=1+1", "http://a.b", "'=T()"],
        ]
    sheet = openpyxl.load_workbook(label(source, tmp_path / "out.xlsx")).active
    assert [(sheet[at].value, sheet[at].data_type, sheet[at].hyperlink) for at in ("A2", "B1", "B2")] == [
        ("=1+1", "s", None),
        ("=head", "s", None),
        ("http://a.b", "s", None),
    ]


@pytest.mark.parametrize(
    ("texts", "targets", "message"),
    [(["a", "😀" * 16_384], 1, "Row 2 has 32,768 characters"), (["a"] * 1049, 1000, "1,049,000 rows")],
)
def test_what_excel_cannot_hold_is_refused_before_the_work(tmp_path, texts, targets, message):
    method, source = Keywords(), write_jsonl(tmp_path / "in.jsonl", texts)
    with pytest.raises(InputError, match=message):
        label_file(source, tmp_path / "out.xlsx", StanceDetector(method), targets=list(map(str, range(targets))))
    assert (method.asked, list(tmp_path.iterdir())) == ([], [source])
