"""The three pages, in a real browser."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from corpora import Biased, Words, code, labelled, posts, serving
from helpers import write_csv
from playwright.sync_api import expect, sync_playwright

from stancekit import SpanFinder, StanceDetector
from stancekit.analysis import Audit, Report, Scope
from stancekit.corpus.audits import AuditFile
from stancekit.web import Methods, audit_app, labelling_app

MARKUP = "</script></title>\"'><img src=x onerror=alert(1)><b id=ours>&amp;{{7*7}}"
TEXT = f"👩🏽‍🚀🇫🇷 {MARKUP} Only an idiot wants the tram"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Install Chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, and no markup of ours may become an element."""
    tab, faults = browser.new_page(viewport=LAPTOP), []
    tab.set_default_timeout(10_000)
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda line: faults.extend([line.text] * ("Content Security Policy" in line.text)))
    yield tab
    assert (faults, tab.locator("#ours, img[src=x]").count()) == ([], 0)
    tab.close()


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size(LAPTOP)
    return fits


def downloaded(page, control):
    with page.expect_download() as download:
        control.press("Enter")
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def test_the_report_fetches_nothing_keeps_markup_as_text_and_works_by_keyboard(page, tmp_path):
    header, *rows = posts(300)
    rows = [(*row[:2], MARKUP + "\x0b" if row[2] == "residents" else row[2], *row[3:]) for row in rows]
    rows = [(*header[:2], MARKUP, *header[3:]), *rows, (*rows[1][:-1], TEXT)]
    output = labelled(tmp_path, rows, targets=[MARKUP], finders=[Words("toxic", "idiot|<b id=ours>")])
    scope = Scope(by=MARKUP, time="date")
    code(Audit.draw(output, tmp_path / "a.audit", scope).file.path)
    report, requests = Report.read(output, scope, audit=tmp_path / "a.audit"), []
    report.save(tmp_path / "report.html")
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    expect(page.locator("h2").first).to_contain_text(MARKUP)
    expect(page.locator(".tile strong").first).to_have_text(f"{report.tables['shares'].to_dicts()[0]['share']:.1%}")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
    page.get_by_label("Search").fill("ONERROR idiot")
    page.get_by_label("Target or task").select_option("toxic")
    expect(page.locator("#found")).to_have_text("Showing 1 of 1")
    assert page.locator(".example:visible .text").text_content() == TEXT
    assert page.locator(".example:visible mark").all_text_contents() == ["<b id=ours>", "idiot"]
    saved = downloaded(page, page.locator("[data-table=shares_by_group]").first)
    assert saved == report.tables["shares_by_group"].to_csv().replace("\r\n", "\n")
    assert downloaded(page, page.locator("[data-chart]").first).count("<script") == 0
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert fits_a_phone(page)
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [(tmp_path / "report.html").as_uri()]


def test_auditing_by_keyboard_saves_every_key_and_can_undo_resume_and_add(page, tmp_path):
    rows = [("text",), *((f"{TEXT} {number}",) for number in range(12))]
    output = labelled(tmp_path, rows, targets=[MARKUP])
    audit = Audit.draw(output, tmp_path / "a.audit", n=5)

    def saved():
        file = AuditFile(audit.file.path)
        return [file.answers.get(MARKUP, {}).get(item) for item in file.items]

    def app(guard):
        return audit_app(Audit.open(output, audit.file.path), coder=MARKUP, then=MARKUP, guard=guard)

    with serving(app) as address:
        page.goto(address)
        expect(page.locator("#question")).to_contain_text(MARKUP)
        assert page.locator("#text").text_content() == next(iter(audit.file.items.values())).text
        state = page.request.get(f"{address}/api/state").json()
        assert set(state["items"][0]) == {"id", "text", "context", "question", "meanings"}
        assert fits_a_phone(page)
        page.keyboard.type("12s3u")
        expect(page.locator("#saved")).to_have_text("Row 4 undone")
        assert saved() == ["favor", "against", "skip", None, None]
        for key in ("ArrowRight", "ArrowLeft", "ArrowLeft"):
            page.keyboard.press(key)
        expect(page.locator("#choices [aria-pressed=true]")).to_contain_text("against")
        page.keyboard.press("3")
        expect(page.locator("#place")).to_have_text("Row 4 of 5")
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator("#place")).to_have_text("Row 4 of 5")
    with serving(app, "a-token-for-this-test") as address:
        page.goto(f"{address}/?token=a-token-for-this-test")
        expect(page.locator("#place")).to_have_text("Row 4 of 5")
        page.keyboard.type("22")
        page.get_by_label("add rows").fill("3")
        page.keyboard.press("Enter")
        expect(page.locator("#place")).to_have_text("Row 6 of 8")
        assert saved() == ["favor", "none", "skip", "against", "against", None, None, None]


@pytest.fixture(scope="module")
def server():
    methods = Methods(StanceDetector(Biased("against")), [SpanFinder(Words("toxic", "idiot"))], load_task=None)
    with serving(lambda guard: labelling_app(methods, guard=guard)) as address:
        yield address


def test_a_pasted_text_is_highlighted_in_place_after_emoji(page, server):
    page.goto(server)
    page.locator("#text").fill(TEXT)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Name a target")
    for _ in range(2):
        page.keyboard.press("Tab")
    page.keyboard.insert_text(MARKUP)
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("mark")).to_have_text(["tram", "idiot"])
    assert page.locator(".example .text").all_text_contents() == [TEXT, TEXT]
    expect(page.locator(".example header").first).to_contain_text(MARKUP)
    assert fits_a_phone(page)


def test_a_dropped_file_gives_its_result_and_report_and_outlasts_a_reload(page, server, tmp_path):
    content = write_csv(tmp_path / "in.csv", [(MARKUP, "when", "text"), *[("007", "01/02/2026", TEXT)] * 3]).read_text()
    page.goto(server)
    drop = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'my posts.csv')); return data }"
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(drop, content)})
    expect(page.locator("#facts")).to_have_text("3 rows.")
    page.keyboard.type("the tram")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#heading")).to_have_text("3 rows labelled")
    page.reload()
    expect(page.locator(".example")).to_have_count(3)
    rows = list(csv.DictReader(io.StringIO(downloaded(page, page.locator("#result")))))
    assert [(row[MARKUP], row["text"], row["stance_target"]) for row in rows] == [("007", TEXT, "the tram")] * 3
    page.get_by_label("Group by").select_option(MARKUP)
    page.get_by_label("Dates in").select_option("when")
    page.get_by_role("button", name="Report").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("could be 1 February 2026")
    page.get_by_label("Date order").select_option("dmy")
    assert "2026-02-01" in downloaded(page, page.get_by_role("button", name="Report"))
    assert fits_a_phone(page)


def test_another_sites_page_cannot_make_the_browser_write_a_label(page, server, tmp_path):
    audit = Audit.draw(labelled(tmp_path, posts(10)), tmp_path / "a.audit")
    with serving(lambda guard: audit_app(audit, guard=guard)) as address:
        page.goto(f"{server}/openapi.json")
        send = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})"
        body = json.dumps({"item": next(iter(audit.file.items)), "label": "none"})
        with page.expect_request(f"{address}/api/answers"):
            page.evaluate(send, [f"{address}/api/answers", body])
    assert not AuditFile(audit.file.path).answers
