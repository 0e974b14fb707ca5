"""The commonest spans: toxic terms, attacked targets, claims, and aspects by polarity."""

from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stancekit.analysis.answers import ResultSet
from stancekit.analysis.cells import Codes, Ints, combined, name_key
from stancekit.analysis.population import Batch, Question

MOST_TERMS = 200
_LONGEST_TERM = 300
_EDGES = " .,;:!?\"'()[]\u2018\u2019\u201c\u201d"
_KINDS = {"toxic": "toxic terms", "argument": "offensive terms"}


class Term(NamedTuple):
    """A span's words, how many rows and distinct texts have them, and how many rows with each polarity."""

    words: str
    rows: int
    texts: int
    polarities: dict[str, int]


class Terms:
    """Watches one task's spans go by."""

    def __init__(self, results: ResultSet) -> None:
        self._results = results
        self._rows = array("q")
        self._kinds, self._words, self._polarities = Codes(), Codes(), Codes()

    def __call__(self, batch: Batch) -> None:
        """Take note of each span."""
        found = []
        for at in np.flatnonzero(batch.outcomes[self._results] == 0).tolist():
            row, number = batch.rows[at], batch.start + at
            for place, span in enumerate(self._results.items(row, "spans", number)):
                label, text = str(span.get("label")), str(span.get("text"))
                kind = _KINDS.get(label) or f"{label}s"
                if label == "target" and (pairs := self._results.items(row, "pairs", number)):
                    if not any(pair.get("from") == place and pair.get("label") != "harmless" for pair in pairs):
                        continue
                    kind = "attacked targets" if any(pair.get("label") == "harmful" for pair in pairs) else kind
                found.append((number, kind, name_key(text.strip(_EDGES) or text), str(span.get("polarity") or "")))
        if found:
            rows, *columns = zip(*found, strict=True)
            self._rows.extend(rows)
            for codes, values in zip((self._kinds, self._words, self._polarities), columns, strict=True):
                codes.extend(values)

    def commonest(self, question: Question, digests: Ints) -> dict[str, list[Term]]:
        """Return each kind's commonest terms. A row counts once for a term, however often it has it."""
        rows, kinds = np.array(self._rows, np.int64), self._kinds.codes
        words, polarities, names = self._words.codes, self._polarities.codes, list(self._words.numbers)
        asked, found = np.isin(rows, question.rows), {}
        texts = np.unique(digests[rows], return_inverse=True)[1]

        def count(chosen: Any, units: Ints) -> Ints:
            return np.bincount(words[chosen][combined(words[chosen], units[chosen])[1]], minlength=len(names))

        for kind, number in self._kinds.numbers.items():
            chosen = asked & (kinds == number)
            by_rows, by_texts = count(chosen, rows), count(chosen, texts)
            polar = {name: chosen & (polarities == code) for name, code in self._polarities.numbers.items() if name}
            by_polarity = {name: count(polar[name], rows) for name in sorted(polar, reverse=True) if polar[name].any()}
            least = max(np.sort(by_rows)[-MOST_TERMS:][0], 1)
            top = sorted(np.flatnonzero(by_rows >= least).tolist(), key=lambda at: (-by_rows[at], names[at]))
            found[kind] = [
                Term(
                    _cut(names[at]),
                    int(by_rows[at]),
                    int(by_texts[at]),
                    {p: int(n[at]) for p, n in by_polarity.items()},
                )
                for at in top[:MOST_TERMS]
            ]
        return dict(sorted(found.items()))


def term_lines(question: Question, terms: dict[str, list[Term]], polarities: list[str]) -> Iterator[list[Any]]:
    """Yield each term's task, kind, words, rows, texts, the rows that it is out of, and its rows by polarity."""
    base = int(question.answered.sum())
    for kind, some in terms.items():
        yield from ([question.title, kind, *term[:3], base, *map(term.polarities.get, polarities)] for term in some)


def _cut(words: str) -> str:
    return words if len(words) <= _LONGEST_TERM else words[:_LONGEST_TERM] + "…"
