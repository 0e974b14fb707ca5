import hashlib
import json
import signal
import subprocess
import sys
import time

import pytest
from helpers import Keywords, json_lines, python, write_csv

from stancekit import InputError, StanceDetector
from stancekit.corpus import label_file
from stancekit.store import Workspace

ROWS = 5000


class Faulty(Keywords):
    """Raises on the texts that have a marker in them."""

    def __init__(self, marker, fault):
        super().__init__()
        self.marker, self.fault = marker, fault

    def judge(self, text, target):
        if self.marker in text:
            raise self.fault
        return super().judge(text, target)


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "in.csv", [("id", "text"), *((n, f"I love number {n}.") for n in range(ROWS))])


def run(source, out, method, targets="it"):
    return label_file(source, out, StanceDetector(method), targets=targets)


def interrupt(source, out):
    with pytest.raises(KeyboardInterrupt):
        run(source, out, Faulty("number 3000.", KeyboardInterrupt()))


def test_a_finished_run_leaves_its_output_and_its_record(source, tmp_path):
    run(source, tmp_path / "out.csv", Keywords(), ["a", "b"])
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "out.csv", "out.csv.run.json"}
    [record] = json.loads((tmp_path / "out.csv.run.json").read_text())["runs"]
    assert record["inputs"] == [{"name": "in.csv", "sha256": hashlib.sha256(source.read_bytes()).hexdigest()}]
    assert (record["methods"], record["counts"]) == (
        [{"method": "keywords"}],
        {"a": {"favor": ROWS}, "b": {"favor": ROWS}},
    )


def test_repeated_texts_are_computed_once(tmp_path):
    method = Keywords()
    summary = run(write_csv(tmp_path / "in.csv", [["text"], *[["a"], ["b"]] * 3000]), tmp_path / "out.csv", method)
    assert (method.asked, summary.rows) == (["a", "b"], 6000)


def test_an_interrupted_run_carries_on_and_leaves_an_old_output_whole(source, tmp_path):
    out, method = tmp_path / "out.csv", Keywords()
    out.write_text("old")
    interrupt(source, out)
    assert out.read_text() == "old"
    run(source, out, method)
    run(source, tmp_path / "unbroken.csv", Keywords())
    assert len(method.asked) == ROWS - 2048
    assert out.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_a_changed_method_target_or_text_is_never_resumed(source, tmp_path):
    for number, (method, target) in enumerate([(Keywords("other"), "it"), (Keywords(), "other")]):
        interrupt(source, tmp_path / f"{number}.jsonl")
        assert run(source, tmp_path / f"{number}.jsonl", method, target).computed == ROWS
    interrupt(source, tmp_path / "out.jsonl")
    source.write_text(source.read_text().replace("love number 0.", "hate number 0."))
    run(source, tmp_path / "out.jsonl", Keywords())
    assert json_lines((tmp_path / "out.jsonl").read_text())[0]["stance_label"] == "against"


def test_a_failing_row_keeps_its_place_and_only_it_is_retried(source, tmp_path):
    out, method = tmp_path / "out.jsonl", Keywords()
    summary = run(source, out, Faulty("number 7.", RuntimeError("hiccup")))
    row = json_lines(out.read_text())[7]
    assert (summary.failed, summary.counts["it"]) == (1, {"favor": ROWS - 1, "error": 1})
    assert (row["id"], row["stance_label"], row["stance_error"]) == ("7", None, "RuntimeError: hiccup")
    assert run(source, out, method).failed == 0
    assert method.asked == ["I love number 7."]
    assert not (tmp_path / "out.jsonl.partial").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("suffix", ["jsonl", "xlsx"])
def test_a_full_disk_is_explained_and_resumed(source, tmp_path, suffix):
    script = (
        "import resource, sys; from helpers import Keywords; from stancekit import *; from stancekit.corpus import *\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))\n"
        "try: label_file(*sys.argv[1:], StanceDetector(Keywords()), targets='it')\n"
        "except StancekitError as error: print(error)"
    )
    out = tmp_path / f"out.{suffix}"
    assert python("-c", script, source, out).stdout.startswith("Could not")
    assert not out.exists()
    summary = run(source, out, Keywords())
    assert summary.computed < summary.rows == ROWS


def test_a_killed_run_of_a_real_model_ends_as_an_unbroken_one(source, small_model, tmp_path, cli):
    arguments = ["stance", source, "--target", "numbers", "--model", small_model, "-o"]
    out, draft = tmp_path / "out.csv", tmp_path / "out.csv.partial" / "output"
    with subprocess.Popen([sys.executable, "-m", "stancekit", *arguments, out]) as process:
        while process.poll() is None and not (draft.exists() and draft.stat().st_size):
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not out.exists()
    assert label_file(source, out, StanceDetector.load(small_model), targets="numbers").computed < ROWS
    assert cli(*arguments, tmp_path / "unbroken.csv").status == 0
    assert out.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_the_input_is_never_the_output(source, tmp_path):
    before = source.read_bytes()
    (tmp_path / "link.csv").symlink_to(source)
    for out in (source, tmp_path / "link.csv"):
        with pytest.raises(InputError, match="is the input"):
            run(source, out, Keywords())
    assert source.read_bytes() == before


def test_two_runs_cannot_share_an_output(source, tmp_path):
    with Workspace(tmp_path / "out.csv"), pytest.raises(InputError, match="Another run"):
        run(source, tmp_path / "out.csv", Keywords())


def test_a_folder_of_the_users_is_never_taken_for_a_work_folder(source, tmp_path):
    (tmp_path / "out.csv.partial").mkdir()
    (tmp_path / "out.csv.partial" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        run(source, tmp_path / "out.csv", Keywords())
    assert (tmp_path / "out.csv.partial" / "notes.txt").read_text() == "mine"


def test_a_clash_of_columns_is_refused(tmp_path):
    source = write_csv(tmp_path / "in.csv", [["text", "Stance_Label"], ["a", "mine"]])
    with pytest.raises(InputError, match=r"'Stance_Label'.*--prefix"):
        run(source, tmp_path / "out.csv", Keywords())
