"""Every paper's experiment in its tiny mode, on a few written rows in the benchmarks' layouts."""

import csv
import importlib
import zipfile

import openpyxl
import pytest
from helpers import ROOT, write_csv

WORDS = "ale bus cod dog egg fig gym hat ink jam kit log map net owl pub".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmarks")
    for name in ("semeval2016", "tbo", "vast"):
        (folder / name).mkdir()
    for name, verb in (("trainingdata", "See"), ("testdata-taskA", "Try")):
        lines = [
            f"{at}\tTrams\t{verb} {word} #SemST\t{('FAVOR', 'AGAINST', 'NONE')[at % 3]}\n"
            for at, word in enumerate(WORDS)
        ]
        (folder / "semeval2016" / f"{name}-all-annotations.txt").write_text(
            "ID\tTarget\tTweet\tStance\n" + "".join(lines)
        )
    book = openpyxl.Workbook()
    book.active.append(["text", "T1 Target", "T1 Argument", "T1 Harmful"])
    for at in range(3402):
        word = WORDS[at % 16]
        book.active.append(
            [f"{word} {at} are dim" if at < 3400 else f"Such vile {word}", word, "dim" if at < 3400 else "vile", "YES"]
        )
    book.save(folder / "tbo" / "TBO_4k_train.xlsx")
    header = ("post", "topic_str", "label", "seen?", "ChatGPT_short", "ChatGPT_long", "teach_knowledge")
    for name in ("train", "dev", "test"):
        rows = [
            (f"{name} {word} {at}", "trams", at % 3, at % 2, "So.", "So it is.", "Rail.")
            for at, word in enumerate(2 * WORDS)
        ]
        write_csv(folder / "vast" / f"{name}.csv", [header, *rows])
    with zipfile.ZipFile(folder / "vast" / "vast_train.zip", "w") as archive:
        archive.write(folder / "vast" / "train.csv", "vast_train.csv")
    write_csv(folder / "vast" / "wiki-vast.csv", [("topic", "explanation"), ("trams", "A tram is a vehicle.")])
    return folder


@pytest.mark.parametrize(
    ("paper", "experiment", "lines"),
    [
        *(
            ("chain_of_stance", name, lines)
            for name, lines in {
                "table2": 1,
                "table3": 1,
                "table4": 2,
                "figure3": 1,
                "figure4": 3,
                "cost": 3,
                "tuning": 2,
            }.items()
        ),
        *(
            ("subjective_spans", name, lines)
            for name, lines in {"table3": 12, "table5": 10, "figure1": 4, "figures3to6": 10, "figure7": 4}.items()
        ),
        *(("logic", name, lines) for name, lines in {"ablation": 15, "curve": 3, "full": 1, "llms": 3}.items()),
    ],
)
def test_an_experiment_runs(data, miniature, monkeypatch, paper, experiment, lines):
    monkeypatch.syspath_prepend(ROOT / "recipes" / "papers")
    own = ["--base", miniature("bart"), "--taught", data / "vast" / "train.csv"] if paper == "logic" else []
    arguments = [experiment, data, data / "out", "--tiny", "--models", miniature("llama"), *own]
    importlib.import_module(paper).main(list(map(str, arguments)))
    with (data / "out" / f"{experiment}.csv").open() as file:
        table = list(csv.DictReader(file))
    assert len(table) == lines
    assert all(0 <= float(value) <= 100 for row in table for name, value in row.items() if "F" in name)
    assert (data / "out" / f"{experiment}.png").exists() == (
        experiment in ("figure1", "figure3", "figure4", "figure7", "curve")
    )
