"""Finding a quoted string in its text, forgiving differences in case, quotes and spacing."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable

from stancekit.models.words import read

_LETTERS = r"\w+"
_PLAIN = str.maketrans("", "", "'`\u02bc")


class Grounder:
    """Gives offsets to one text's quotes. Each repeat of a quote in one group goes to the next occurrence.

    With `whole_words`, a quote that is only a part of a word, as "hell" is of "hello", is not found.
    """

    def __init__(self, text: str, *, whole_words: bool = False) -> None:
        self._text, self._whole_words = text, whole_words
        reading = read(text)
        words = [(_fold(text[start:end]), start, end) for start, end in reading.words.tolist()]
        self._folded = "".join(word for word, _, _ in words)
        # Where the word that begins, or ends, at each place in the folded text does so in the untouched one.
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        place = 0
        for word, start, end in words:
            if word:
                self._starts[place] = start
                place += len(word)
                self._ends[place] = end
        self._edges = sorted(self._starts), sorted(self._ends)
        self._occurrences: dict[str, list[tuple[int, int]]] = {}
        self._used: Counter[tuple[Hashable, str]] = Counter()

    def occurrences(self, quote: str) -> list[tuple[int, int]]:
        """Return everywhere that the quote stands as whole words; failing that, the words that contain it."""
        wanted = _fold(quote)
        if wanted not in self._occurrences:
            places, place = [], self._folded.find(wanted) if wanted else -1
            while place >= 0:
                places.append((place, place + len(wanted)))
                place = self._folded.find(wanted, place + 1)
            whole = [(start, end) for start, end in places if start in self._starts and end in self._ends]
            found = [self._widen(start, end) for start, end in whole or places]
            if self._whole_words and not whole:  # A hashtag's word or a possessive's name still counts.
                found = [place for place in found if _pieces(quote) in _pieces(self._text[slice(*place)])]
            self._occurrences[wanted] = found
        return self._occurrences[wanted]

    def take(self, quote: str, group: Hashable) -> tuple[int, int] | None:
        """Return the quote's next occurrence for this group, its last when all are taken, or None if it has none."""
        places, key = self.occurrences(quote), (group, _fold(quote))
        self._used[key] += 1
        return places[min(self._used[key], len(places)) - 1] if places else None

    def _widen(self, start: int, end: int) -> tuple[int, int]:
        starts, ends = self._edges
        return self._starts[starts[bisect_right(starts, start) - 1]], self._ends[ends[bisect_left(ends, end)]]


def _pieces(text: str) -> str:
    return f" {' '.join(map(_fold, re.findall(_LETTERS, text)))} "


def _fold(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", read(text).clean).translate(_PLAIN).casefold().split())
