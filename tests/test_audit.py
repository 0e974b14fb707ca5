import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from corpora import Biased, Words, code, labelled, line, posts, read_csv, right, true_share, truth
from helpers import ROOT, write_csv

from stancekit import InputError, StanceDetector
from stancekit.analysis import Audit, Report, Scope
from stancekit.corpus import label_file, read_span_labels, read_stance_labels
from stancekit.corpus.audits import Answer, AuditFile
from stancekit.evaluation import evaluate_spans
from stancekit.examples import text_digest
from stancekit.spans import Task

ROWS, BY = posts(2000), Scope(by="community")


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return labelled(tmp_path_factory.mktemp("audit"), ROWS)


@pytest.fixture
def audit(output, tmp_path):
    return Audit.draw(output, tmp_path / "a.audit", BY)


def figures(report, **cells):
    return [line(report, **cells)[name] for name in ("share", "low", "high")]


def filled(audit, path, label=truth, rows=slice(None)):
    audit.export_sheet(path)
    header, *sheet = read_csv(path)
    for row in sheet[rows]:
        row[3] = label(row[2])
    return write_csv(path, [header, *sheet])


def test_an_audit_corrects_a_biased_count_and_finds_the_difference_between_groups(output, audit):
    code(audit.file.path)
    report = Report.read(output, BY, audit=audit.file.path)
    favor = line(report, outcome="favor")
    assert favor["low"] < true_share(output, "favor") < favor["high"] < favor["raw_share"]
    gap = line(report, "differences_by_group", outcome="favor", first="commuters", second="residents")
    real = true_share(output, "favor", community="commuters") - true_share(output, "favor", community="residents")
    assert 0 < gap["low"] < real < gap["high"]
    assert 0.7 < line(report, "agreement", measure="accuracy")["value"] < 0.9
    assert 0.55 < line(report, "agreement", measure="alpha, model and coders")["value"] < 0.85
    assert sum(row["audited"] for row in report.tables["confusion"].to_dicts()) == 200
    assert "One coder labelled 200 rows" in report.methods


def test_the_margins_are_told_first_and_hold(output, audit):
    promised = {row["group"]: row for row in audit.margins().to_dicts()}
    assert promised["(all)"]["sampled"] == 200
    code(audit.file.path)
    for row in Report.read(output, BY, audit=audit.file.path).tables["shares_by_group"].to_dicts()[::5]:
        assert row["audited"] == promised[row["community"]]["sampled"]
        assert (row["high"] - row["low"]) / 2 < promised[row["community"]]["margin"]


def test_cells_with_too_few_labels_are_marked_uncorrected(output, audit):
    code(audit.file.path, rows=slice(30))
    report = Report.read(output, Scope(time="date", period="week"), audit=audit.file.path)
    lines = report.tables["shares_by_time"].to_dicts()
    assert line(report)["corrected"]
    assert all(one["share"] == one["raw_share"] and one["low"] is None for one in lines if one["audited"] < 5)
    assert "170 of the audit's 200 rows have no label" in report.notes[0]
    assert "<small>uncorrected</small>" in report.to_html()


def test_it_survives_sorting_another_format_and_another_column(output, audit, tmp_path):
    code(audit.file.path)
    header, *rows = ROWS
    shuffled = [(*header, "new"), *((*row, "x") for row in random.Random(0).sample(rows, len(rows)))]
    again = Report.read(labelled(tmp_path, shuffled, "again.parquet"), BY, audit=audit.file.path)
    assert again.tables == Report.read(output, BY, audit=audit.file.path).tables


def test_copies_of_a_text_keep_their_own_groups_after_sorting(tmp_path):
    rows = [(number, f"g{number % 4}", f"Scrap the tram now {number % 3}") for number in range(240)]
    header, scope = ("id", "group", "text"), Scope(by="group")
    audit = Audit.draw(labelled(tmp_path, [header, *rows]), tmp_path / "a.audit", scope, n=40)
    code(audit.file.path)
    report = Report.read(
        labelled(tmp_path, [header, *sorted(rows, key=lambda row: row[1])]), scope, audit=audit.file.path
    )
    assert [row["audited"] for row in report.tables["shares_by_group"].to_dicts()[::5]] == [10] * 4


def test_it_corrects_another_model_and_takes_more_rows_from_it(output, audit, tmp_path):
    other = labelled(tmp_path, ROWS, method=Biased("against"), targets=["The Tram", "buses"])
    assert Audit.open(other, audit.file.path, Scope(only="the tram")).add(150) == 150
    code(audit.file.path)
    report = Report.read(other, audit=audit.file.path)
    against = line(report, question="The Tram", outcome="against")
    assert against["low"] < true_share(output, "against") < against["high"] < against["raw_share"]
    assert (against["audited"], line(report, question="buses")["corrected"]) == (350, False)
    assert len({item.text for item in AuditFile(audit.file.path).items.values()}) == 350
    assert "on “The Tram” only" in report.methods


@pytest.mark.parametrize(
    "rows", [ROWS[:-1], [*ROWS[:-1], (*ROWS[-1][:-1], "Scrap the tram now!")], posts(2000, seed=1)]
)
def test_another_corpus_is_refused(audit, tmp_path, rows):
    with pytest.raises(InputError, match="drawn from another corpus"):
        Report.read(labelled(tmp_path, rows), audit=audit.file.path)


def test_an_audit_of_every_row_gives_the_true_share_and_still_an_open_interval(tmp_path):
    small = labelled(tmp_path, posts(60))
    audit = Audit.draw(small, tmp_path / "a.audit", n=20)
    assert audit.add(500) == 38
    code(audit.file.path)
    share, low, high = figures(Report.read(small, audit=audit.file.path), outcome="favor")
    assert low < share == pytest.approx(true_share(small, "favor"), abs=1e-6)
    assert share < high
    with pytest.raises(InputError, match=r"no rows .* left to draw"):
        audit.add(1)


def test_rows_that_the_model_was_trained_on_correct_nothing(output, audit, tmp_path):
    method, path = Biased(), audit.file.path
    method.seen = frozenset(text_digest(item.text) for item in audit.file.items.values())
    retrained = labelled(tmp_path, ROWS, method=method)
    code(path)
    report = Report.read(retrained, audit=path)
    assert not line(report)["corrected"]
    assert "the 200 of them in the audit correct nothing" in report.notes[0]
    Audit.open(retrained, path).add(200)
    code(path)
    before = figures(Report.read(retrained, audit=path))
    code(path, label=lambda _: "none", rows=slice(200))
    assert figures(Report.read(retrained, audit=path)) == before
    assert before[1] < true_share(output, "favor") < before[2]


def test_rows_that_had_failed_at_the_draw_widen_the_interval_once_they_have_a_label(output, tmp_path):
    audit = Audit.draw(labelled(tmp_path, ROWS, method=Biased(fails="waste")), tmp_path / "a.audit")
    code(audit.file.path)
    report = Report.read(output, audit=audit.file.path)
    _, low, high = figures(report, outcome="against")
    assert low < true_share(output, "against") < high
    assert high - low > 0.2
    assert "had no result when the audit was drawn" in report.notes[0]


def test_skipping_just_the_models_mistakes_does_not_fool_the_interval(output, audit):
    wrong = {item.id for item in audit.file.items.values() if Biased().judge(item.text, "").label != right(item)}
    code(audit.file.path, label=lambda item: "skip" if item.id in wrong else right(item))
    favor = line(Report.read(output, audit=audit.file.path), outcome="favor")
    assert favor["low"] < true_share(output, "favor") < favor["share"] - 0.05
    assert favor["labels_needed"] is None


def test_the_majority_decides_and_a_tie_is_shared(output, audit):
    path = audit.file.path
    code(path, "ana", lambda _: "favor")
    code(path, "ben", lambda _: "against")
    code(path, "cem", lambda _: "skip")
    tied = Report.read(output, audit=path)
    assert (line(tied)["share"], line(tied, "agreement", measure="alpha, among coders")["value"] < 0) == (0.5, True)
    with pytest.raises(InputError, match="no labels"):
        read_stance_labels(path)
    code(path, "cem", lambda _: "favor")
    assert line(Report.read(output, audit=path))["share"] == 1


def test_the_share_of_rows_with_a_span_and_training_on_its_labels(tmp_path):
    marked = labelled(tmp_path, ROWS, finders=[Words("toxic", "idiot|Monday")])
    path = Audit.draw(marked, tmp_path / "a.audit", Scope(only="toxic"), n=400).file.path
    code(path)
    toxic = line(Report.read(marked, Scope(cluster="author"), audit=path), question="toxic")
    real = np.mean(["idiot" in row[-1] or "Scrap" in row[-1] for row in ROWS[1:] if row[-1] != "[deleted]"])
    assert toxic["raw_share"] < toxic["low"] < real < toxic["high"]
    examples = read_span_labels(path, Task.load("toxic"), split="train").examples
    assert all((one.spans is None) == ("idiot" in one.text or "Scrap" in one.text) for one in examples)
    data, task = read_span_labels(path, Task.load("toxic"), split="test"), Task.load("toxic")
    scores = evaluate_spans(Words("toxic", "idiot"), data, task).scores
    recall = np.mean(["idiot" in one.text for one in examples if one.spans is None])
    assert (scores["row precision"].value, scores["row recall"].value) == pytest.approx((1, recall))


def test_its_labels_feed_evaluate(cli, audit, small_model):
    code(audit.file.path, label=lambda item: "skip" if "Monday" in item.text else right(item), rows=slice(60))
    examples = read_stance_labels(audit.file.path).examples
    assert all(
        one.label == truth(one.text) and one.target == "the tram" and "Monday" not in one.text for one in examples
    )
    done = cli("evaluate", "stance", audit.file.path, "--model", small_model)
    assert (done.status, f"of {len(examples)} rows" in done.out) == (0, True)


def test_two_coders_by_spreadsheet_from_the_command_line(cli, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(output, "labelled.csv")
    drawn = cli("audit", "labelled.csv", "-n", 60, "--by", "community", "--export", "sample.xlsx")
    assert (drawn.status, "the tram: residents" in drawn.err, "±" in drawn.err) == (0, True, True)
    book = openpyxl.load_workbook("sample.xlsx")
    header, *rows = book.active.rows
    assert [cell.value for cell in header] == ["id", "question", "text", "label", "choices"]
    for name, spell in (("ana", str.upper), ("ben", {"favor": "Pro", "against": "con ", "none": "neutral"}.get)):
        for row in rows:
            row[3].value = spell(truth(row[2].value))
        book.save(f"{name}.xlsx")
    imported = cli("audit", "labelled.csv", "--import", "ana.xlsx", "ben.xlsx").err
    assert re.search("60 of 60 rows are done.* --audit labelled.csv.audit --by community", imported)
    assert "Give --audit labelled.csv.audit" in cli("report", "labelled.csv").err
    assert cli("report", "labelled.csv", "--audit", "labelled.csv.audit", "--tables", "tables").status == 0
    assert ["the tram", "alpha, among coders", "1.0", "", "", "60"] in read_csv(Path("tables/agreement.csv"))
    assert "--add N" in cli("audit", "labelled.csv", "-n", 100).err
    assert "may hold a coder's labels" in cli("audit", "labelled.csv", "--export", "ana.xlsx").err
    more = cli("audit", "labelled.csv", "--add", 15, "--export", "more.csv", "--unlabelled")
    assert (len(read_csv(Path("more.csv"))), "the tram: residents" in more.err) == (16, True)


def test_blanks_between_labels_are_skips_and_those_after_them_are_unreached(audit, tmp_path):
    notes = audit.import_sheets([filled(audit, tmp_path / "ana.csv", rows=slice(0, 5, 2))])
    verdicts = [audit.file.verdict(item) for item in list(audit.file.items)[:6]]
    assert [verdict and len(verdict) for verdict in verdicts] == [1, [], 1, [], 1, None]
    assert "2 left blank" in notes[0]


def test_one_sheet_may_hold_a_column_for_each_coder(audit, tmp_path):
    first = next(iter(audit.file.items))
    audit.import_sheets([write_csv(tmp_path / "s.csv", [("ID", "Label Ana", "label_ben"), (first, "favor", "none")])])
    assert audit.file.answers == {"Ana": {first: "favor"}, "ben": {first: "none"}}


def test_a_second_coders_sheet_of_the_same_name_replaces_nothing_unless_told_to(audit, tmp_path):
    sheet = filled(audit, tmp_path / "sample.csv")
    audit.import_sheets([sheet])
    size = audit.file.path.stat().st_size
    audit.import_sheets([sheet])
    sheet.unlink()
    with pytest.raises(InputError, match="--coder"):
        audit.import_sheets([filled(audit, sheet, lambda _: "none")])
    assert audit.file.path.stat().st_size == size
    audit.import_sheets([sheet], coder="sample")
    assert set(audit.file.answers["sample"].values()) == {"none"}


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [(3, "1", "label '1'. Write favor"), (0, "r9-00000", "not in"), (2, "Something else", "another text")],
)
def test_a_faulty_sheet_is_refused_whole(audit, tmp_path, column, value, message):
    sheet = read_csv(filled(audit, tmp_path / "ana.csv"))
    sheet[9][column] = value
    with pytest.raises(InputError, match=f"Row 9 .*{message}"):
        audit.import_sheets([write_csv(tmp_path / "ana.csv", sheet)])
    assert not AuditFile(audit.file.path).answers


def test_coders_see_the_post_that_a_text_replies_to(tmp_path):
    class Replies(Biased):
        reads_context = True

        def predict(self, texts, targets, contexts=()):
            return super().predict(texts, targets)

    source = write_csv(tmp_path / "in.csv", [("above", "text"), ("Trams or buses?", "Scrap the tram now")])
    label_file(source, tmp_path / "out.csv", StanceDetector(Replies()), targets="trams", context_column="above")
    Audit.draw(tmp_path / "out.csv", tmp_path / "a.audit").export_sheet(tmp_path / "sheet.csv")
    assert read_csv(tmp_path / "sheet.csv")[1][2:4] == ["Trams or buses?", "Scrap the tram now"]


def test_a_crash_in_the_middle_of_a_line_loses_no_saved_label(audit):
    path, (first, second, *_) = audit.file.path, audit.file.items
    code(path, rows=slice(1))
    with path.open("ab") as file:
        file.write(b'{"item": "r2')
    AuditFile(path).append([Answer(item=second, coder="ana", label="none")])
    path.write_bytes(path.read_bytes().rstrip())  # As some editors save it.
    audit.file.append([Answer(item=first, coder="ben", label="none")])
    assert {coder: list(given) for coder, given in AuditFile(path).answers.items()} == {
        "ana": [first, second],
        "ben": [first],
    }


def test_a_damaged_or_newer_audit_is_refused_and_none_is_ever_replaced(output, audit):
    path, whole = audit.file.path, audit.file.path.read_bytes()
    with pytest.raises(InputError, match="never replaces"):
        Audit.draw(output, path)
    for content, message in ((whole + b"{}\n", "Line 3 .* damaged"), (whole.replace(b": 1}", b": 2}", 1), "Upgrade")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            AuditFile(path)
    path.unlink()
    Audit.draw(output, path, n=5)
    with pytest.raises(InputError, match="replaced while it was open"):
        audit.file.append([])
    assert len(AuditFile(path).items) == 5


@pytest.mark.parametrize("page", ["report.md", "audit.md"])
def test_the_manuals_python_runs(output, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(output, "labelled.csv")
    for block in re.findall("```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, {})
    assert "commuters" in capsys.readouterr().out


def test_an_audit_of_format_1_opens_whole():
    stored = Path(__file__).parent / "stored"
    report = Report.read(stored / "labelled.csv", audit=stored / "format-1.audit")
    assert (len(report.audit.items), len(report.audit.answers["ana"]), line(report)["audited"]) == (10, 9, 8)
    assert json.loads((stored / "format-1.audit").read_bytes().splitlines()[0]) == {"stancekit_audit": 1}
