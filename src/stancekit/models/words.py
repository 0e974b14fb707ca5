"""The text as a model reads it, and its words, both tied to positions in the untouched text."""

import html
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import regex
from numpy.typing import NDArray

Positions = NDArray[np.int64]

LINK = regex.compile(r"""(?:https?://|\bwww\.|\bpic\.twitter\.com/)[^\s<>"]*[^\s<>".,;:!?)\]']""", regex.IGNORECASE)
_REWRITTEN = regex.compile(
    rf"(?P<link>{LINK.pattern})|&(?:amp;){{0,3}}(?P<entity>#?\w{{1,31}};)|[\ud800-\udfff]", regex.IGNORECASE
)
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\0", "''\"\" ")
# Whole graphemes, so that no word ends between a letter and its accent or inside an emoji. Scripts that are written
# without spaces have a word for each character.
_LETTERS = r"(?:(?=[\w--[\p{Han}\p{Hiragana}\p{Katakana}]])\X)+"
_FLAG = r"[\U0001F1E6-\U0001F1FF]{2}"  # Matched apart, because \X takes quadratic time over a long run of flags.
_WORD = regex.compile(rf"{_FLAG}|(?:(?<!\w)[#@])?{_LETTERS}(?:'{_LETTERS})*|(?=\S)\X", regex.VERSION1)


@dataclass(frozen=True)
class Reading:
    """A text with entities decoded, quotes straight and links short. `origin[i]` is where `clean[i]` came from."""

    text: str
    clean: str
    origin: Positions

    @cached_property
    def words(self) -> Positions:
        """The start and end of each word, punctuation mark and emoji in the untouched text, a row each."""
        found = np.array([match.span() for match in _WORD.finditer(self.clean)], dtype=np.int64)
        words = self.origin[found.reshape(-1, 2)]
        return words[words[:, 0] < words[:, 1]]

    def snap(self, start: int, end: int) -> range:
        """Expand a stretch of the untouched text to the words that it touches, and return their numbers."""
        return range(self.words[:, 1].searchsorted(start, side="right"), self.words[:, 0].searchsorted(end))


def read(text: str) -> Reading:
    """Prepare a text for a model."""
    pieces: list[str] = []
    origins: list[Positions] = []
    done = 0
    for match in _REWRITTEN.finditer(text):
        if match["entity"]:
            replacement = html.unescape("&" + match["entity"])
            if len(replacement) > 2:  # Not an entity after all, as in "R&D;".
                continue
        else:
            replacement = "http" if match["link"] else "\ufffd"
        pieces += [text[done : match.start()], replacement]
        origins += [np.arange(done, match.start()), np.full(len(replacement), match.start())]
        done = match.end()
    clean = "".join([*pieces, text[done:]]).translate(_STRAIGHT)
    return Reading(text, clean, np.concatenate([*origins, np.arange(done, len(text) + 1)]))
