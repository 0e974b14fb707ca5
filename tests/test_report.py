import json
import os
import re
from collections import Counter

import pytest
from corpora import Biased, Words, labelled, line, posts, read_csv
from helpers import ROOT, python, write_csv, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from stancekit import InputError, StanceDetector
from stancekit.analysis import Report, Scope
from stancekit.analysis.answers import ResultSet
from stancekit.analysis.cards import Card
from stancekit.analysis.methods import describe
from stancekit.corpus import label_file, read_table

FINDERS = [Words("toxic", "idiot"), Words("aspects", "wonderful|waste"), Words("offensive", "idiot|waste")]
SCOPE = Scope(by="community", time="date")


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return labelled(tmp_path_factory.mktemp("report"), posts(400), finders=FINDERS)


def stances(path, *rows):
    header = ["text", "author", "w", "g", "stance_target", "stance_label", "stance_error"]
    return write_csv(path, [header, *([*row[:4], "trams", row[4], "" if row[4] else "Failed."] for row in rows)])


def test_shares_by_group_and_month_match_a_plain_count(output):
    report, rows = Report.read(output, SCOPE), list(read_table(output).rows())
    counts = Counter((row["community"], row["date"][:7], row["stance_label"]) for row in rows)
    lines = [one for one in report.tables["shares_by_group_and_time"].to_dicts() if one["question"] == "the tram"]
    assert len(lines) == 3 * 6 * 5
    for one in lines:
        cell = one["community"], one["month"]
        below = ("favor", "against") if "take a side" in one["denominator"] else ("favor", "against", "none")
        assert one["share"] == pytest.approx(
            counts[*cell, one["outcome"]] / sum(counts[*cell, label] for label in below), abs=1e-6
        )
        assert (one["failed"], one["corrected"], one["low"]) == (counts[*cell, None], False, None)
    assert line(report, question="toxic")["count"] == sum(bool(row["toxic_spans"]) for row in rows)
    assert line(report, "failures") == {"question": "the tram", "error": "The text was deleted or removed.", "rows": 8}


@pytest.mark.parametrize(
    ("scope", "favor", "denominator"),
    [
        (Scope(), 3 / 5, "all posts with a result"),
        (Scope(unit="texts"), 1 / 3, "all distinct texts with a result"),
        (Scope(unit="authors", author="author"), (2 / 3 + 1) / 3, "all authors with a result"),
        (Scope(weight="w"), 3 / 10, "all posts with a result, weighted by w"),
    ],
)
def test_each_unit_and_weight_counts_as_it_says_and_a_failure_is_never_none(tmp_path, scope, favor, denominator):
    path = stances(
        tmp_path / "in.csv",
        ("Yes!", "ann", 1, "", "favor"),
        ("RT @ann: yes!", "bob", 1, "", "favor"),
        ("YES! ", "Ann", 1, "", "favor"),
        ("No", "ann", 5, "", "against"),
        ("Hm", "cat", 2, "", "none"),
        ("Lost", "dan", 9, "", ""),
    )
    first = line(Report.read(path, scope), outcome="favor")
    assert (first["share"], first["denominator"], first["failed"]) == (pytest.approx(favor, abs=1e-6), denominator, 1)


def test_groups_merge_spellings_sort_numbers_and_keep_blanks(tmp_path):
    groups = ["north", "North ", "North ", "10", "9", ""]
    report = Report.read(stances(tmp_path / "in.csv", *(("a", "", 1, name, "FAVOR") for name in groups)), Scope(by="G"))
    lines = report.tables["shares_by_group"].to_dicts()[::5]
    assert [(one["g"], one["rows"]) for one in lines] == [("9", 1), ("10", 1), ("North", 3), ("(blank)", 1)]


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.jsonl", "out.tsv.gz"])
def test_every_format_gives_the_same_tables(output, tmp_path, name):
    assert (
        Report.read(labelled(tmp_path, posts(400), name, finders=FINDERS), SCOPE).tables
        == Report.read(output, SCOPE).tables
    )


def test_several_targets_do_not_count_a_posts_spans_twice(output, tmp_path):
    report, once = Report.read(labelled(tmp_path, posts(400), targets=["a", "b"], finders=FINDERS)), Report.read(output)
    assert line(report, question="toxic") == line(once, question="toxic")
    assert report.tables["terms"] == once.tables["terms"]


def test_several_files_and_two_models_on_one_target(output, tmp_path):
    other = labelled(tmp_path, posts(60, seed=1), "other.jsonl")
    report = Report.read([output, other, other])
    assert (line(report)["rows"], line(report, question="toxic")["rows"]) == (460, 400)
    label_file(other, tmp_path / "both.csv", StanceDetector(Biased("none")), targets="the tram", prefix="new_")
    titles = [finding.question.title for finding in Report.read(tmp_path / "both.csv").findings]
    assert titles == ["the tram (stance)", "the tram (new_stance)"]


def test_the_commonest_terms_targets_and_aspects(output):
    report, texts = Report.read(output), [row["text"] for row in read_table(output).rows()]
    idiot, waste, wonderful = (sum(word in text for text in texts) for word in ("idiot", "waste", "wonderful"))
    assert line(report, "terms", kind="toxic terms", term="idiot")["rows"] == idiot
    assert line(report, "terms", kind="attacked targets", term="tram")["rows"] == idiot  # "waste" is harmless
    aspect = line(report, "terms", kind="aspects")
    assert (aspect["term"], aspect["positive"], aspect["negative"]) == ("tram", wonderful, waste)


def test_the_command_writes_the_page_and_each_table_without_loading_a_model(output, tmp_path):
    script = (
        "import sys; from stancekit.cli.main import main; main(); assert not {'openvino', 'scipy'} & {*sys.modules}"
    )
    options = ["--by", "community", "--time", "date", "--tables", tmp_path / "tables", "-o", tmp_path / "r.html"]
    done = python("-c", script, "report", output, *options, env={"PYTHONPATH": os.fspath(ROOT / "src")})
    assert done.returncode == 0, done.stderr
    assert "uncorrected" in done.stderr
    assert "These shares are uncorrected" in (tmp_path / "r.html").read_text(encoding="utf-8")
    tables = Report.read(output, SCOPE).tables
    assert {path.stem for path in (tmp_path / "tables").iterdir()} == set(tables)
    for name, table in tables.items():
        header, *rows = read_csv(tmp_path / "tables" / f"{name}.csv")
        assert table.to_pandas().shape == table.to_polars().shape == (len(rows), len(header))


def test_other_commands_do_not_import_the_report_or_the_server():
    script = "import sys, stancekit.cli.main; print(*sys.modules)"
    loaded = python("-c", script, env={"PYTHONPATH": os.fspath(ROOT / "src")}).stdout.split()
    assert "stancekit.cli.findings" in loaded
    assert not {"stancekit.analysis", "stancekit.web", "pygal", "starlette", "jinja2"} & set(loaded)


def test_the_methods_come_from_the_run_record_and_unknown_methods_do_no_harm(output, tmp_path):
    paragraph = Report.read(output, SCOPE).methods
    assert re.search("400 texts for stance on “the tram”.* 8 got no result.*encoder .model leans-favor", paragraph)
    assert "not corrected" in paragraph
    cascade = {
        "method": "cascade",
        "first": {"method": "new", "x": []},
        "second": {"method": "cot", "llm": "m"},
        "below": 0.7,
    }
    assert re.fullmatch("the method “new” and, where .* under 0.7, chain-of-thought .*model m.", describe(cascade))
    assert "run record" in Report.read(stances(tmp_path / "in.csv", ("a", "", 1, "", "none"))).methods


def test_an_llms_results_have_no_probabilities_and_show_their_steps(tmp_path):
    steps = [{"name": "emotion", "text": "Plain delight."}]
    row = {
        "text": "Yes",
        "stance_target": "t",
        "stance_label": "favor",
        "stance_p_favor": None,
        "stance_evidence": None,
    }
    row |= {
        "stance_steps": steps,
        "stance_rationale": "It says yes.",
        "stance_answered_by": "big",
        "stance_error": None,
    }
    as_csv = write_csv(tmp_path / "in.csv", [row, (row | {"stance_steps": json.dumps(steps)}).values()])
    for path in (write_jsonl(tmp_path / "in.jsonl", [row]), as_csv):
        [card] = Report.read(path).examples()
        assert card.confidence is None
        assert card.details == [("emotion", "Plain delight."), ("Rationale", "It says yes."), ("Answered by", "big")]


@given(st.text(min_size=1), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9))), st.integers(1, 40))
def test_highlights_cover_exactly_their_spans_even_in_a_text_that_is_cut(text, places, longest):
    spans = [{"start": at, "end": at + n, "text": text[at : at + n], "label": "x"} for at, n in places]
    card = Card.of(ResultSet("spans", "t", {"spans": "s"}), {"s": spans}, text, "t", longest=longest)
    marked = [bool(over) for piece, over, _ in card.pieces for _ in piece]
    inside = [one for one in spans if one["end"] <= len(text)]
    assert "".join(piece for piece, _, _ in card.pieces) == text[:longest]
    assert card.hidden == len(text[longest:])
    assert marked == [any(one["start"] <= at < one["end"] for one in inside) for at in range(len(marked))]


def test_a_page_stays_small_with_long_texts_and_many_targets_and_can_leave_the_texts_out(tmp_path):
    rows = [(f"secret {n} " + "<&>" * 2000, f"target {n % 150}", "none") for n in range(450)]
    report = Report.read(write_csv(tmp_path / "in.csv", [("text", "stance_target", "stance_label"), *rows]))
    page = report.to_html()
    assert len(page.encode()) < 2_500_000
    assert "138 smaller targets" in page
    assert "more characters" in page
    assert "secret" not in report.to_html(examples=False)


def test_a_corpus_in_which_every_row_failed_or_lacks_a_date_still_gets_its_page(tmp_path):
    path = stances(tmp_path / "in.csv", ("a", "", "2026-01-01", "x", ""), ("b", "", "", "y", ""))
    for time in ("w", "author"):
        report = Report.read(path, Scope(by="g", time=time))
        assert line(report)["share"] is None
        assert "counted apart: 2" in report.to_html()


def test_a_formula_in_a_group_stays_text_and_a_column_may_share_a_name_with_ours(tmp_path):
    rows = [("text", "share", "stance_target", "stance_label"), ("a", "=1+1", "t", "none")]
    table = Report.read(write_csv(tmp_path / "in.csv", rows), Scope(by="share")).tables["shares_by_group"]
    assert table.to_dicts()[2]["share"] == 1
    assert table.to_csv().splitlines()[1].startswith("t,'=1+1,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "city"], "no column 'city'"),
        (["--time", "community"], "cannot be read as a date"),
        (["--weight", "author"], "no weight"),
        (["--unit", "authors"], "--author COLUMN"),
        (["--period", "week"], "--time"),
        (["--only", "buses"], "no results for 'buses'"),
        (["--margin", "0"], "from 0.1 to 50"),
        (["--audit", "absent.audit"], "is not an audit"),
        (["-o", "labelled.csv"], "End it in .html"),
    ],
)
def test_bad_options_get_one_line_and_status_two(cli, output, options, message):
    done = cli("report", output, "-o", output.with_name("unused.html"), *options)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_files_that_are_not_whole_results_or_make_too_many_cells_are_refused(tmp_path):
    with pytest.raises(InputError, match="has no results"):
        Report.read(write_csv(tmp_path / "in.csv", posts(3)))
    with pytest.raises(InputError, match=r"row 1, 'stance_label' is no longer .* 'maybe'"):
        Report.read(stances(tmp_path / "in.csv", ("a", "", 1, "", "maybe")))
    with pytest.raises(InputError, match="20,001 cells, and the limit is 20,000"):
        Report.read(stances(tmp_path / "in.csv", *(("a", "", 1, n, "none") for n in range(20_001))), Scope(by="g"))
