"""Texts of three lengths to time on, none of which a shipped model's speed was tuned to."""

import random
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from stancekit.corpus import read_stance_labels

KINDS = ("tweets", "comments", "articles")
TARGETS = (
    *("feminism", "nuclear power", "immigration", "gun control", "the death penalty"),
    *("vaccines", "free trade", "home schooling", "labor unions", "public transport"),
)
_COMMENTS_TO_AN_ARTICLE = 12


@cache
def texts_of(data: Path, kind: str, rows: int) -> list[str]:
    """Return different texts: test tweets of SemEval, test comments of VAST, or a dozen of those joined.

    When the file runs out, its texts come again with a number, so that none is answered as a repeat.
    """
    path = "semeval2016/testdata-taskA-all-annotations.txt" if kind == "tweets" else "vast/test.csv"
    pool = sorted({" ".join(one.text.split()) for one in read_stance_labels(data / path).examples})
    generator = random.Random(0)
    generator.shuffle(pool)
    if kind == "articles":
        return [" ".join(generator.sample(pool, _COMMENTS_TO_AN_ARTICLE)) for _ in range(rows)]
    return [text + f" {at // len(pool)}" * (at >= len(pool)) for at, text in enumerate(islice(cycle(pool), rows))]


def typical(texts: list[str], count: int) -> list[str]:
    """Return a few texts whose lengths are spread like those of all, so that a slow peer is timed on like work."""
    ordered = sorted(texts, key=len)
    return [ordered[(2 * at + 1) * len(ordered) // (2 * count)] for at in range(count)]
