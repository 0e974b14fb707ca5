import csv
import datetime
import gzip
import io
import json

import openpyxl
import pytest
from helpers import write_csv, write_jsonl

from stancekit import InputError
from stancekit.corpus import read_table
from stancekit.corpus.table import ReadOptions

HEADER = ["id", "text", "when"]
ROWS = [
    ["007", 'Café “culture”, she said; "really"', "01/02/2026"],
    ["1234567890123456789", "two\nlines", "2026-02-01"],
    ["3", "NA", ""],
    ["4", "null", "x"],
    ["5", "0", "x"],
]


def saved(rows, delimiter=",", ending="\n", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL, **dialect).writerows(rows)
    return buffer.getvalue()


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ReadOptions(**options))


def values(table):
    return [list(row.values()) for row in table.rows()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_encoding_separator_and_line_end_reads_the_same(tmp_path, encoding, delimiter, ending):
    table = read(tmp_path / "a.CSV", saved([HEADER, *ROWS], delimiter, ending).encode(encoding))
    assert (table.columns, values(table), table.count) == (HEADER, ROWS, 5)


@pytest.mark.parametrize(
    "above",
    ["My export\n\n", "My export,,\n,,\n", "sep=,\n", "Exported,2026\nComment,pilot\n"],
)
def test_a_title_above_the_header_is_passed_over_and_reported(tmp_path, above):
    table = read(tmp_path / "a.csv", above + saved([HEADER, *ROWS]))
    assert (table.columns, values(table)) == (HEADER, ROWS)
    assert "above the header" in table.notes[0]


def test_a_title_as_wide_as_the_table_is_passed_over(tmp_path):
    table = read(tmp_path / "a.csv", "Wave 2, March\nid,text\n1,this is what I think\n2,and here is my view\n")
    assert (table.columns, table.count) == (["id", "text"], 2)


def test_a_space_after_every_separator_is_no_part_of_the_value(tmp_path):
    assert values(read(tmp_path / "a.csv", 'id, text\n1, "a,b"\n2, c\n')) == [["1", "a,b"], ["2", "c"]]


@pytest.mark.parametrize("top", ["Tweets\nid;text\n", "Tweets;\nid;Q7\n"])
def test_a_title_that_is_a_text_column_s_name_is_still_a_title(tmp_path, top):
    table = read(tmp_path / "a.csv", top + "1;this is what I think\n2;and here is my view\n")
    assert [table.text_column().of(row) for row in table.rows()] == ["this is what I think", "and here is my view"]


def test_a_value_that_looks_like_a_heading_is_not_taken_for_one(tmp_path):
    table = read(tmp_path / "a.csv", "kind,said,n\nlink,first words,1\ncomment,second words,2\ntext,third words,3\n")
    assert (table.columns, table.count) == (["kind", "said", "n"], 3)


def test_empty_rows_are_counted_and_an_empty_text_keeps_its_row(tmp_path):
    table = read(tmp_path / "a.csv", "id,text\n\n1,a\n,\n2,\n  \n")
    assert (values(table), table.notes) == ([["1", "a"], ["2", ""]], ["Skipped 3 empty rows."])
    assert values(read(tmp_path / "b.csv", 'text\na; b\n""\nc; d\n')) == [["a; b"], [""], ["c; d"]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_may_first_appear_late(tmp_path, encoding):
    content = "id,text\n" + "1,plain words here\n" * 30_000 + "2,café\n"
    assert values(read(tmp_path / "a.csv", content.encode(encoding)))[-1] == ["2", "café"]


def test_stray_quotes_in_a_tsv_merge_no_rows(tmp_path):
    texts = ['"opens here', "plain", 'closes here"']
    table = read(tmp_path / "a.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
    assert [row["text"] for row in table.rows()] == texts


def test_an_unquoted_tsv_keeps_a_text_that_is_a_quotation(tmp_path):
    assert values(read(tmp_path / "a.tsv", 'id\ttext\n1\t"all"\n2\ta "b" c\n')) == [["1", '"all"'], ["2", 'a "b" c']]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,"a\nb"\n2,x,y\n3,z\n', "Line 4 .* 3 fields"),
        ("a.csv", "id,text,n\n1,a,1\n2,b\n", "Line 3 .* 2 fields"),
        ("a.csv", 'id,text\n1,a\n2,"never closed\n3,c\n', "line 3 .* malformed"),
        ("a.csv", "\n\n", "is empty"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 .* not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n7\n', "Line 2 .* int"),
        ("a.jsonl", '{"a":' * 50 + "1" + "}" * 50, "over 32 levels"),
        ("a.json", "[" * 100_000, "over 32 levels"),
        ("a.json", '{"text": {"0": "a"}, "id": {"0": 1}}', "orient='records'"),
        ("a.xlsx", "not a workbook", "as a workbook"),
        ("a.parquet", "not parquet", "as Parquet"),
        ("a.csv.gz", gzip.compress(b"id,text\n1,a\n" * 99)[:-9], "Cannot read"),
        ("a.pdf", "x", "--format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("header", "found"),
    [(["id", " Text "], " Text "), (["ID", "Tweet Text"], "Tweet Text"), (["n", "Q7"], "Q7"), (["", "body"], "body")],
)
def test_an_evident_text_column_is_found(tmp_path, header, found):
    path = write_csv(
        tmp_path / "a.csv", [header, ["1", "this is what I think of it"], ["2", "and here is my own view"]]
    )
    assert str(read(path).text_column()) == found


@pytest.mark.parametrize("header", [["post", "text"], ["a", "b"]])
def test_an_unclear_text_column_lists_the_columns(tmp_path, header):
    with pytest.raises(InputError, match=f"--text-column one of: '{header[0]}', '{header[1]}'"):
        read(write_csv(tmp_path / "a.csv", [header, ["1", "2"]])).text_column()


def test_repeated_and_missing_headings_lose_no_column(tmp_path):
    assert list(read(tmp_path / "a.csv", "n,text,n,,\n1,a,2,3,\n").rows()) == [
        {"n": "1", "text": "a", "n_3": "2", "": "3"}
    ]


@pytest.mark.parametrize(
    "content",
    [
        '[{"text": "a"},\n{"text": "b"}]',
        '["a", "b"]',
        '{"text": "a"}\n\n{"text": "b"}',
        '{"n": 2, "data": [{"text": "a"}, {"text": "b"}]}',
    ],
)
def test_json_in_its_usual_shapes(tmp_path, content):
    assert values(read(tmp_path / "a.json.gz", gzip.compress(content.encode()))) == [["a"], ["b"]]


def test_a_nested_field_is_a_column(tmp_path):
    table = read(write_jsonl(tmp_path / "a.jsonl", [{"data": None}, {"data": {"Text": "a"}}]))
    assert [table.text_column("data.text").of(row) for row in table.rows()] == [None, "a"]


def test_plain_text_is_one_text_a_line_unless_it_has_a_header(tmp_path):
    assert values(read(tmp_path / "a.txt", 'well, text, "yes\r\n\r\nb\u2028c\n')) == [
        ['well, text, "yes'],
        ["b\u2028c"],
    ]
    assert values(read(tmp_path / "b.txt", "id\ttext\n1\ta\n".encode("utf-16"))) == [["1", "a"]]


def test_excel_sheets_titles_and_types(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Posts")
    for row in (["Wave 1"], [], HEADER, ["007", "a", datetime.date(2026, 2, 1)], [], [8, 0, None]):
        sheet.append(row)
    book.save(path)
    assert values(read(path)) == [["007", "a", datetime.date(2026, 2, 1)], [8, 0, None]]
    book.create_sheet("More").append(HEADER)
    book.save(path)
    with pytest.raises(InputError, match="--sheet one of: 'Sheet', 'Posts', 'More'"):
        read(path)
    assert read(path, sheet="posts").count == 2


@pytest.mark.parametrize("kind", [None, "csv"])
def test_a_long_pipe_is_read_whole(monkeypatch, kind):
    content = saved([HEADER, *ROWS * 2000]).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert values(read("-", format=kind)) == ROWS * 2000


def test_a_folder_or_a_pattern_is_read_in_order(tmp_path):
    (tmp_path / "2.jsonl").write_text(json.dumps({"Text": "b", "n": 1}))
    (tmp_path / "1.csv").write_text("text\na\n")
    (tmp_path / "1.csv.run.json").write_text("{}")
    for path in (tmp_path, tmp_path / "[12]*"):
        assert list(read(path).rows()) == [{"text": "a"}, {"text": "b", "n": 1}]


def test_a_nul_is_text_in_a_file_whose_delimiter_must_be_detected(tmp_path):
    (tmp_path / "codes.csv").write_text("topic;meaning\ntrams;cars on\0 rails\nbuses;cars on roads\n")
    assert next(read_table(tmp_path / "codes.csv").rows()) == {"topic": "trams", "meaning": "cars on\0 rails"}
