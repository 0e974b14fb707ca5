"""Made-up corpora whose true labels are known, labelled through the real pipeline, and coders who know the truth."""

import csv
import datetime
import random
import re
import threading
import zlib
from contextlib import contextmanager
from dataclasses import replace

from helpers import write_csv

from stancekit import Pair, Span, SpanFinder, SpanResult, StanceDetector, StanceResult
from stancekit.corpus import label_file, read_table
from stancekit.corpus.audits import Answer, AuditFile
from stancekit.results import LABELS
from stancekit.spans import Task
from stancekit.web import Server

PHRASES = {
    "favor": ("I really want the tram", "The tram would be wonderful", "Build the tram already"),
    "against": ("The tram is a waste", "Scrap the tram now", "Only an idiot wants the tram"),
    "none": ("The tram vote is on Monday", "Where would the tram stop", "Tram plans are at the library"),
}
COMMUNITIES = {"commuters": (6, 2, 2), "residents": (2, 5, 3), "shopkeepers": (3, 4, 3)}


def truth(text):
    return next(label for label, phrases in PHRASES.items() if any(phrase in text for phrase in phrases))


class Biased:
    """Right about three times in four. Its mistakes lean to `leaning`, so its raw shares are off."""

    def __init__(self, leaning="favor", fails="\0"):
        self.leaning, self.fails = leaning, fails
        self.description = {"method": "encoder", "model": f"leans-{leaning}"}

    def predict(self, texts, targets):
        return [self.judge(text, target) for text, target in zip(texts, targets, strict=True)]

    def judge(self, text, target):
        if self.fails in text:
            return StanceResult(text, target, error="Out of memory.")
        chance = random.Random(zlib.crc32((self.leaning + text).encode()))
        label = chance.choices([truth(text), self.leaning, chance.choice(LABELS)], [70, 20, 10])[0]
        sure = round(chance.uniform(0.6, 0.99) if label == truth(text) else chance.uniform(0.4, 0.8), 2)
        word = re.search("[Tt]ram", text)
        evidence = () if label == "none" else (Span(*word.span(), word[0], label),)
        return StanceResult(text, target, label, dict.fromkeys(LABELS, (1 - sure) / 2) | {label: sure}, evidence)


class Words:
    """Marks each match of a pattern. For a task with pairs, the word tram is what they are about."""

    def __init__(self, task, pattern):
        self.task, self.pattern = Task.load(task), pattern
        self.description = {"method": "tagger", "threshold": 0.5}

    def predict(self, texts):
        return [self.mark(text) for text in texts]

    def mark(self, text):
        pairing, pairs = self.task.pairs, ()
        label = pairing.to if pairing else next(iter(self.task.labels))
        spans = [Span(*match.span(), match[0], label) for match in re.finditer(self.pattern, text)]
        if pairing and spans and (word := re.search("[Tt]ram", text)):
            kind = list(pairing.labels)[spans[0].text == "waste"]
            source = Span(*word.span(), word[0], pairing.source)
            spans.append(replace(source, polarity=kind) if self.task.name == "aspects" else source)
            pairs = (Pair(len(spans) - 1, 0, kind),)
        return SpanResult(text, self.task.name, tuple(spans), 0.9 if spans else 0.1, pairs)


def posts(count, seed=0):
    chance = random.Random(seed)
    rows = [("id", "date", "community", "author", "likes", "text")]
    for number in range(count):
        community, day = chance.choices(list(COMMUNITIES), [5, 3, 2])[0], chance.randrange(181)
        favor, against, none = COMMUNITIES[community]
        label = chance.choices(LABELS, [favor, against * (0.5 + day / 90), none])[0]
        text = f"{chance.choice(PHRASES[label])} 🚋 (post {number})" if number % 50 else "[deleted]"
        date = datetime.date(2026, 1, 1) + datetime.timedelta(day)
        rows.append((f"{number:05}", date, community, f"user{chance.randrange(count // 4 + 1)}", number % 7, text))
    return rows


def labelled(folder, rows, name="labelled.csv", method=None, targets=("the tram",), finders=()):
    out = folder / name
    stance = out.with_name("stance-" + name) if finders else out
    label_file(write_csv(folder / "export.csv", rows), stance, StanceDetector(method or Biased()), targets=targets)
    if finders:
        label_file(stance, out, [SpanFinder(finder) for finder in finders])
    return out


def right(item):
    return truth(item.text) if item.kind == "stance" else "yes" if re.search("idiot|Scrap", item.text) else "no"


def code(path, coder="ana", label=right, rows=slice(None)):
    audit = AuditFile(path)
    audit.append([Answer(item=item.id, coder=coder, label=label(item)) for item in list(audit.items.values())[rows]])


def true_share(path, label, **cells):
    rows = [row for row in read_table(path).rows() if row["stance_label"] and cells.items() <= row.items()]
    return sum(truth(row["text"]) == label for row in rows) / len(rows)


def line(report, table="shares", **cells):
    """Return the first row of a table that has these cells."""
    return next(row for row in report.tables[table].to_dicts() if cells.items() <= row.items())


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@contextmanager
def serving(make, token=None, **limits):
    """Run a real server on loopback, and yield its address."""
    with Server(token=token) as server:
        thread = threading.Thread(target=server.run, args=[make(replace(server.guard, **limits))])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.port}"
        finally:
            server.stop()
            thread.join()
