"""Each shipped tagger's training and dev rows. A list is repeated where a set deserves more passes than the others."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from stancekit import Span
from stancekit.corpus import SpanExample, read_span_labels, read_stance_labels
from stancekit.spans import Task

HERE = Path(__file__).parent
# Toxic Spans marks these often, but civil comments must be seen to use them too.
_ONLY_TOPICS = {
    *("black", "blacks", "white", "african", "muslim", "muslims", "islam", "islamic", "gay", "gays", "homosexual"),
    *("universities", "sex", "heroin", "criminal", "criminals", "kill", "killing", "terrorist", "terrorists", "sick"),
}
Mix = tuple[list[SpanExample], list[SpanExample]]


def toxic(data: Path) -> Mix:
    """Toxic Spans, with OLID's post labels and ordinary text for the row score."""
    # A Toxic Spans post with empty gold is toxic all the same, so it is no example of clean text.
    train = [row for row in _read(data / "toxic_spans/tsd_train.csv", "toxic") if row.spans]
    olid, olid_dev = _olid(data)
    clean, clean_dev = _clean(data)
    dev = [*_read(data / "toxic_spans/tsd_trial.csv", "toxic"), *olid_dev, *clean_dev]
    return _apart([*train, *olid, *clean], [*dev, *_read(data / "toxic_spans/tsd_test.csv", "toxic")]), dev


def toxic_or_civil(data: Path) -> Mix:
    """Toxic comments beside civil ones of the same kind and length, so that neither can pass for toxicity."""
    (train, dev), generator, rude = toxic(data), random.Random(1), _rude_words(data) - _ONLY_TOPICS
    marked = generator.sample([row for row in train if row.spans], 6000)

    def civil(texts: Iterable[str]) -> list[SpanExample]:
        return _unmarked(text for text in texts if len(text) > 40 and rude.isdisjoint(re.findall(r"\w+", text.lower())))

    def without_toxic_sentences(row: SpanExample) -> str:
        return "".join(
            sentence[0]
            for sentence in re.finditer(r"[^.?!\n]+[.?!\n]*", row.text)
            if all(span.end <= sentence.start() or span.start >= sentence.end() for span in row.spans or ())
        ).strip()

    comments, dev_comments = (civil(_comments(data / "vast" / name)) for name in ("vast_train.zip", "dev.csv"))
    generator.shuffle(comments)
    short = [row for row in marked if len(row.text) < 100]
    spoilt = [_joined(generator.sample(pair, 2)) for pair in zip(comments[:150], short, strict=False)]
    others = generator.sample([row for row in train if not row.spans], 3000)
    dev = [*dev, *dev_comments[:250]]
    return _apart(
        [*marked[:2200], *civil(map(without_toxic_sentences, marked[2200:]))[:1700], *comments, *spoilt, *others], dev
    ), dev


def offensive(data: Path) -> Mix:
    """TBO, with OLID's post labels and ordinary text for the row score."""
    train, tbo_dev, test = (
        _read(data / "tbo/TBO_4k_train.xlsx", "offensive", part) for part in ("train", "dev", "test")
    )
    olid, olid_dev = _olid(data)
    clean, clean_dev = _clean(data)
    train = [row for row in train if row.spans]
    # TBO writes every mention as @USER. Without this, that spelling alone would mean offence.
    mentions = [replace(row, text=row.text.replace("@USER", "@user")) for row in train]
    capitals = [
        replace(row, text=row.text.replace("@user", "@USER")) if at % 3 == 0 else row for at, row in enumerate(olid)
    ]
    dev = [*tbo_dev, *olid_dev, *clean_dev]
    return _apart([*train * 2, *mentions, *capitals, *clean], [*dev, *test]), dev


def claims(data: Path) -> Mix:
    """X-CLAIM, with written claims from other fields and written claim-free text."""
    train, dev, test = (_read(data / f"xclaim/{part}-en.csv", "claims") for part in ("train", "dev", "test"))
    free = random.Random(0).sample(_unmarked(_lines(HERE / "written/claim-free.txt")), 800)
    written = [_bracketed(line) for line in _lines(HERE / "written/claims.txt")]
    dev = [*dev, *free[:100]]
    return _apart([*train * 2, *written * 2, *free[100:] * 2], [*dev, *test]), dev


def tidy_claims(data: Path) -> Mix:
    """The claims mix without the many X-CLAIM spans that stop or start in the middle of a phrase."""

    def tidy(row: SpanExample) -> bool:
        return all(
            (re.search(r"[^\w\s]$", span.text) or re.match(r"\W*($|#|@|http)", row.text[span.end :]))
            and re.search(r"(^|[^\w\s]|\bthat|[#@]\w+)\s*$", row.text[: span.start])
            for span in row.spans or ()
        )

    train, dev = claims(data)
    return list(filter(tidy, train)), list(filter(tidy, dev))


def aspects(data: Path, *, restaurants: int = 0) -> Mix:
    """ABSA and ASTE, each also as people type, with written reviews from other fields.

    With `restaurants`, those sets come that many times and the rest once.
    """

    def absa(part: str) -> list[SpanExample]:
        return [row for name in ("res14", "lap14") for row in _read(data / "absa" / name / part, "aspects")]

    def aste(part: str) -> list[SpanExample]:
        return [
            row for name in ("14res", "14lap") for row in _read(data / f"aste/{name}/{part}_triplets.txt", "aspects")
        ]

    written = _read(HERE / "written/reviews.jsonl", "aspects")
    plain, cased = absa("train"), aste("train")
    generator = random.Random(0)
    dev = [*aste("dev"), *_apart(absa("dev"), cased)]
    held = [*dev, *absa("test"), *aste("test")]
    typed = [_detokenized(row) for row in _apart(cased, held)]
    reviews = [_joined(generator.sample(typed + written, generator.randint(2, 5))) for _ in range(500)]
    if restaurants:
        focus = [
            *_read(data / "absa/res14/train", "aspects"),
            *_read(data / "aste/14res/train_triplets.txt", "aspects"),
        ]
        return _apart([*focus * restaurants, *plain, *cased, *typed[::2], *written, *reviews[:300]], held), dev
    capitalised = [replace(row, text=row.text[:1].upper() + row.text[1:] + ".") for row in plain]
    return _apart([*plain * 2, *capitalised, *cased * 4, *typed, *written * 2, *reviews], held), dev


def _read(path: Path, task: str, split: str = "all") -> list[SpanExample]:
    return list(read_span_labels(path, Task.load(task), split=split).examples)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").split("\n") if line]


def _unmarked(texts: Iterable[str]) -> list[SpanExample]:
    return [SpanExample(text, (), ()) for text in texts]


def _apart(rows: Iterable[SpanExample], held: Iterable[SpanExample]) -> list[SpanExample]:
    """Drop each row that is also held out, however either is cased, punctuated or tokenized."""

    def key(row: SpanExample) -> str:
        return re.sub(r"@user|[\W_]", "", row.text.lower())

    keys = set(map(key, held))
    return [row for row in rows if key(row) not in keys]


def _olid(data: Path) -> Mix:
    """OLID's training tweets, less 600 for dev. An offensive one has spans, but no one knows where."""
    texts, labels = _lines(data / "olid/train_text.txt"), _lines(data / "olid/train_labels.txt")
    rows = [
        SpanExample(re.sub(r"(@user ){3,}", "@user @user ", text), () if label == "0" else None)
        for text, label in zip(texts, labels, strict=True)
    ]
    random.Random(0).shuffle(rows)
    return rows[600:], rows[:600]


def _comments(path: Path) -> list[str]:
    return sorted({row.text for row in read_stance_labels(path).examples})


def _rude_words(data: Path) -> set[str]:
    """The words that Toxic Spans often marks where they occur."""
    marked, seen = Counter[str](), Counter[str]()
    for row in _read(data / "toxic_spans/tsd_train.csv", "toxic"):
        seen.update(set(re.findall(r"\w+", row.text.lower())))
        marked.update({word for span in row.spans or () for word in re.findall(r"\w+", span.text.lower())})
    return {word for word, count in marked.items() if count >= 3 and count > 0.3 * seen[word]}


def _clean(data: Path) -> Mix:
    """Ordinary comments, reviews and posts without rude words; and the harmless lines."""
    rude, comments = _rude_words(data), _comments(data / "vast/vast_train.zip")
    sentences = [
        sentence for comment in comments for sentence in re.split(r"(?<=[.?!]) ", comment) if len(sentence) > 30
    ]
    reviews = [_detokenized(row).text for row in _read(data / "aste/14res/train_triplets.txt", "aspects")]
    posts = [
        json.loads(line)["text"] for path in sorted(HERE.glob("../stance/written/*.jsonl")) for line in _lines(path)
    ]
    draw = random.Random(0).sample
    texts = [*draw(comments, 300), *draw(sentences, 900), *draw(reviews, 350), *draw(posts, 900)]
    texts = [text for text in draw(texts, len(texts)) if rude.isdisjoint(re.findall(r"\w+", text.lower()))]
    harmless = _lines(HERE / "written/harmless.txt") * 2 + _lines(HERE / "written/claim-free.txt")[::4]
    return _unmarked(texts[200:] + harmless), _unmarked(texts[:200])


def _bracketed(line: str) -> SpanExample:
    text, spans = "", []
    for number, part in enumerate(re.split(r"\[\[|\]\]", line)):
        if number % 2:
            spans.append(Span(len(text), len(text) + len(part), part, "claim"))
        text += part
    return SpanExample(text, tuple(spans))


def _detokenized(row: SpanExample) -> SpanExample:
    """Take out the spaces that a tokenizer put before punctuation and contractions."""
    gaps = [match.start() for match in re.finditer(r" (?=[.,!?;:)%]|n't|'(s|m|re|ve|ll|d)\b)|(?<=[($]) ", row.text)]

    def moved(offset: int) -> int:
        return offset - sum(gap < offset for gap in gaps)

    text = "".join(character for at, character in enumerate(row.text) if at not in gaps)
    return SpanExample(
        text, tuple(replace(one, start=moved(one.start), end=moved(one.end)) for one in row.spans or ()), row.pairs
    )


def _joined(rows: Sequence[SpanExample]) -> SpanExample:
    """Make a review of several sentences, so that the model learns not to pair across them."""
    text, spans, pairs = "", [], []
    for row in rows:
        pairs += [replace(pair, source=pair.source + len(spans), to=pair.to + len(spans)) for pair in row.pairs or ()]
        spans += [replace(span, start=span.start + len(text), end=span.end + len(text)) for span in row.spans or ()]
        text += row.text + " "
    return SpanExample(text.rstrip(), tuple(spans), tuple(pairs))
