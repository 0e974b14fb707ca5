import re
import shlex
import shutil

import pytest
from helpers import EXAMPLES, ROOT

from stancekit.cli.main import build_parser
from stancekit.spans import Task

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", ["README.md", "docs/stance.md", "docs/spans.md", "docs/files.md"])
def test_the_python_examples_run(name, tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLES.parent, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for block in blocks(ROOT / name, "python"):
        exec(block, {})
    assert re.search("favor|positive", capsys.readouterr().out)


def test_every_command_in_the_docs_parses():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("stancekit ")
    ]
    assert len(commands) > 15
    assert all(callable(build_parser().parse_args(command).run) for command in commands)


def test_the_example_task_loads(tmp_path):
    (tmp_path / "task.toml").write_text(blocks(ROOT / "docs/spans.md", "toml")[0])
    assert Task.load(tmp_path / "task.toml").pairs.source == "drug"
