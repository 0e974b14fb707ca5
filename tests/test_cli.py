import os
import re
import subprocess
import sys

import pytest
from helpers import EXAMPLES, json_lines, python, write_csv

from stancekit.corpus.columns import STANCE_COLUMNS


def test_a_pipe_gets_one_row_for_each_text_and_target_and_the_summary_goes_apart(cli):
    done = cli("stance", EXAMPLES, "--target", "nuclear power", "--target", "coal")
    rows = json_lines(done.out)
    assert done.status == 0
    assert list(rows[0]) == ["id", "date", "community", "text", *STANCE_COLUMNS]
    assert [(row["id"], row["stance_target"]) for row in rows[:3]] == [
        ("001", "nuclear power"),
        ("001", "coal"),
        ("002", "nuclear power"),
    ]
    favor = sum(row["stance_label"] == "favor" for row in rows[::2])
    assert re.search(rf"nuclear power +{favor} \(", done.err)


def test_a_target_column_and_texts_that_get_no_label(cli, tmp_path, small_model):
    source = write_csv(
        tmp_path / "in.csv", [["Post", "About"], ["I love the zoo", "the zoo"], ["[removed]", "the zoo"]]
    )
    done = cli("stance", source, "--target-column", "about", "--model", small_model)
    assert done.status == 0
    assert [row["stance_label"] for row in json_lines(done.out)] == ["favor", None]
    assert "1 without a result: The text was deleted" in done.err


@pytest.mark.parametrize("piped", ["I love the zoo\n", "id;text\n1;I love the zoo\n", '{"text": "I love the zoo"}\n'])
def test_standard_input_in_any_format(small_model, piped):
    done = python("-m", "stancekit", "stance", "--model", small_model, "--target", "the zoo", "-", input=piped)
    assert [(row["text"], row["stance_label"]) for row in json_lines(done.stdout)] == [("I love the zoo", "favor")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stance", EXAMPLES], "--target"),
        (["stance", "--target", "x"], "Give either FILE"),
        (["stance", "absent.csv", "--target", "x"], "Cannot read absent.csv"),
        (["stance", EXAMPLES, "--target", "x", "--text-column", "body"], "no column 'body'. Name one of: 'id'"),
        (["stance", EXAMPLES, "--target", "x", "-o", "out.pdf"], "names no format"),
        (["stance", EXAMPLES, "--target", "x", "-o", EXAMPLES], "is the input"),
        (["stance", EXAMPLES, "--target", "x", "--model", "absent"], "no model 'absent'"),
        (["stance", EXAMPLES, "--target", "x", "--model", "toxic"], "a model for spans"),
        (["stance", EXAMPLES, "--target", "x", "--encoding", "klingon"], "no encoding"),
        (["spans", EXAMPLES, "--task", "irony"], "no task 'irony'"),
        (["spans", EXAMPLES, "--task", "toxic", "--threshold", "50"], "from 0 to 1"),
        (["spans", EXAMPLES, "--task", "toxic", "--model", "claims"], "marks claims"),
        (["train", "stance", EXAMPLES, "-o", "unused"], "--label-column"),
    ],
)
def test_bad_input_gets_one_line_and_status_two(cli, arguments, message):
    done = cli(*arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_highlighted_view_that_no_text_can_drive():
    text = "I love trams \x1b]0;title\x07\x1b[2J\x9b [red]and :smile: they are wonderful"
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "stancekit", "stance", "--text", text, "--target", "trams\x1b[2J"]
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run(command, stdout=theirs, stderr=theirs, env=environment, check=True, timeout=120)
    screen = os.read(ours, 1 << 16).decode()
    assert "FAVOR" in screen
    assert "\x1b[1;4;32m" in screen
    bare = re.sub(r"\x1b\[[\d;]*m", "", screen)
    assert "[red]and :smile:" in bare
    assert not re.search("[\x1b\x07\x9b]", bare)
