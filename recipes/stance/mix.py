"""The default stance model's training and dev rows."""

import ast
import json
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from remarks import remarks

from stancekit.corpus import StanceExample, read_stance_labels, read_table

HERE = Path(__file__).parent
SEEN_COVID_TARGETS = ("face masks", "fauci")

# No row with one of these targets is trained on, whatever its source: they are the targets of SemEval-2016, the two
# held-out ones of COVID-19, and those of the behaviour suite.
RESERVED = re.compile(
    r"athei|religio|\bgod\b|climate|global warming|femini|wom[ae]n'?s? right|hillary|clinton|abortion|parenthood"
    r"|pro.?life|pro.?choice|lock.?down|stay(ing)?.(at.)?home|quarantin|school clos|clos\w+ (\w+ )?schools"
    r"|open\w* schools|schools? reopen|congestion (pric|charg)|(four|4).day (work|week)|lab.grown|scooter"
    r"|daylight sav|\bvar\b|fluorid|\bwol(f|ves)\b|(sugar|soda) tax|rent control|ryanair|duolingo|peloton|ardern"
    r"|macron|lewis hamilton|eilish|\bhs2\b|dogecoin|firework|heat pump|ozempic|ranked.choice|cruise|eurovision"
    r"|spotify|djokovic|speed camera|airbnb|sadiq",
    re.IGNORECASE,
)
_NEARLY_RESERVED = re.compile(
    r"pandemic restrict|gatherings|reopening the economy|photo radar|women's march|london's mayor|soda ban|secular",
    re.IGNORECASE,
)


def broad(data: Path) -> list[StanceExample]:
    """Return the first stage's rows: all of VAST, samples of the other public sets, and model-labelled posts."""
    draw = random.Random(1).sample
    return _unreserved(
        [
            *_read(data / "vast/vast_train.zip"),
            *_covid(data, "train"),
            *draw(_read(data / "more_stance/pstance/raw_train_*.csv"), 1200),
            *draw(_read(data / "more_stance/ibm30k/raw_train_all_onecol.csv"), 1200),
            *draw(_perspectrum(data), 1000),
            *_labelled(data, "news-tweets", "political-tweets"),
        ]
    )


def focused(data: Path) -> list[StanceExample]:
    """Return the second stage's rows: the written ones in two spellings, with enough of the rest to keep it."""
    generator = random.Random(2)
    written = _unreserved(_examples(_json_lines(*sorted(HERE.glob("written/*.jsonl")))))
    vast = _unreserved(_read(data / "vast/vast_train.zip"))
    some_vast = _sample_pairs(vast, 4500, generator)
    return _unreserved(
        [
            *written,
            *(_roughened(row, generator) for row in generator.sample(written, 6000)),
            *_buried(written, vast, generator),
            *some_vast,
            *_covid(data, "train"),
            *generator.sample(_read(data / "more_stance/pstance/raw_train_*.csv"), 500),
            *generator.sample(_read(data / "more_stance/ibm30k/raw_train_all_onecol.csv"), 500),
            *_labelled(data, "news-tweets", "political-tweets", "more-political-tweets"),
        ]
    )


def unnamed(data: Path) -> list[StanceExample]:
    """Return the third stage's rows: targets that the text does not name, with and without a stance to infer."""
    generator = random.Random(3)
    draw = generator.sample
    implied = _examples(_json_lines(*sorted(HERE.glob("written/unnamed/*.jsonl"))))
    new = [*implied, *_labelled(data, "unnamed-targets-1", "unnamed-targets-2")]
    written = _unreserved(_examples(_json_lines(*sorted(HERE.glob("written/*.jsonl")))))
    vast = _unreserved(_read(data / "vast/vast_train.zip"))
    some_vast = _sample_pairs(vast, 2500, generator)
    # A heated post from one field says nothing about a target from another.
    elsewhere = [row for row in _examples(_json_lines(HERE / "written/health-sport.jsonl")) if row.label != "none"]
    causes = [row.target for row in _examples(_json_lines(HERE / "written/implied.jsonl"))]
    return _unreserved(
        [
            *(row for row in new if not _NEARLY_RESERVED.search(row.target)),
            *(StanceExample(row.text, generator.choice(causes), "none") for row in draw(elsewhere, 700)),
            *(_roughened(row, generator) for row in draw(written, 3000)),
            *_buried(written, vast, generator)[:200],
            *some_vast,
            *draw(_covid(data, "train"), 1600),
            *draw(_labelled(data, "news-tweets", "political-tweets", "more-political-tweets"), 1300),
        ]
    )


def brief(data: Path) -> list[StanceExample]:
    """Return the fourth stage's rows: remarks of a few words, with a sample of each earlier stage to keep it."""
    generator = random.Random(4)
    earlier = ((broad, 2500), (focused, 2000), (unnamed, 5000))
    kept = [row for stage, count in earlier for row in _sample_pairs(stage(data), count, generator)]
    return [*_unreserved(remarks(3000, generator)), *kept]


def dev(data: Path) -> list[StanceExample]:
    """Return the rows that set the temperature."""
    return _unreserved([*random.Random(0).sample(_read(data / "vast/dev.csv"), 600), *_covid(data, "val")])


def _sample_pairs(rows: Sequence[StanceExample], count: int, generator: random.Random) -> list[StanceExample]:
    """Draw so many pairs of a text and a target, each with all of its votes."""
    pairs = set(generator.sample(sorted({(row.text, row.target) for row in rows}), count))
    return [row for row in rows if (row.text, row.target) in pairs]


def _roughened(row: StanceExample, generator: random.Random) -> StanceExample:
    """Add what real exports have, so that none of it says anything about the label."""
    handle = "@" + generator.choice(("user", "jen_k", "Mark1987", "dailybrief", "tomwrites", "A_Silva22"))
    text = generator.choice((row.text, row.text, row.text.lower(), re.sub(r"[.,](?= |$)", "", row.text)))
    text = generator.choice(("", "", "", f"{handle} ", f"RT {handle}: ", f"{handle} @user ")) + text
    text += generator.choice(("", "", "", " https://t.co/x7Kq2", " #news", f" via {handle}"))
    return StanceExample(text, generator.choice((row.target, row.target.lower(), row.target.title())), row.label)


def _buried(
    written: Sequence[StanceExample], vast: Sequence[StanceExample], generator: random.Random
) -> list[StanceExample]:
    """Hide a post among unrelated text, as in one window of a long document."""
    plain = [row.text for row in written if row.label == "none"]
    rows = []
    for row in generator.sample(written, 400):
        parts = [*generator.sample(plain, generator.randint(2, 6)), generator.choice(vast).text[:500]]
        generator.shuffle(parts)
        parts.insert(generator.choice((len(parts), generator.randint(0, len(parts)))), row.text)
        rows.append(replace(row, text=" ".join(parts)))
    return rows


def _unreserved(examples: Iterable[StanceExample]) -> list[StanceExample]:
    return [example for example in examples if example.target and not RESERVED.search(example.target)]


def _read(path: Path) -> list[StanceExample]:
    return list(read_stance_labels(path).examples)


def _covid(data: Path, split: str) -> list[StanceExample]:
    rows = _read(data / f"more_stance/covid19/raw_{split}_all_onecol.csv")
    return [row for row in rows if row.target in SEEN_COVID_TARGETS]


def _perspectrum(data: Path) -> list[StanceExample]:
    lines = (data / "more_stance/perspectrum/train.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines]
    return [StanceExample(row[4], row[3], "favor" if row[0] == "1" else "against") for row in rows if len(row) == 5]


def _labelled(data: Path, *names: str) -> list[StanceExample]:
    """Join the labels in `labelled/` to their public texts. An id is a source and a row number, counted from 0."""

    def column(path: str, name: str) -> list[str]:
        return [row[name] for row in read_table(data / path).rows()]

    texts = {
        "olid": (data / "olid/train_text.txt").read_text(encoding="utf-8").split("\n"),
        "xclaim": [" ".join(ast.literal_eval(tokens)) for tokens in column("xclaim/train-en.csv", "tokens")],
        "covid19": column("more_stance/covid19/raw_train_all_onecol.csv", "Tweet"),
    }
    for name in ("bernie", "biden", "trump"):
        texts[f"pstance-{name}"] = column(f"more_stance/pstance/raw_train_{name}.csv", "Tweet")
    rows = _json_lines(*(HERE / f"labelled/{name}.jsonl" for name in names))
    for row in rows:
        source, number = row["id"].split(":")
        row["text"] = texts[source][int(number)]
    return _examples(rows)


def _examples(rows: Iterable[dict[str, Any]]) -> list[StanceExample]:
    return [StanceExample(row["text"], *stance) for row in rows for stance in row["stances"].items()]


def _json_lines(*paths: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
