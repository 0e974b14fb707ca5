"""Texts become tokens with positions, and overlapping windows that together cover every token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stancekit.models.backbone import backbone_file
from stancekit.models.folder import Backbone
from stancekit.models.words import Positions, Reading, read

Ids = NDArray[np.int64]
LONGEST_INPUT = 512


@dataclass(frozen=True)
class Passage:
    """A tokenized text. `ends` says where each token ends in the untouched text."""

    reading: Reading
    ids: Ids
    ends: Positions
    windows: tuple[slice, ...]

    @cached_property
    def first_tokens(self) -> Positions:
        """The token in which each word begins. A word that the tokenizer drops takes the next one."""
        return self.ends.searchsorted(self.reading.words[:, 0], side="right").clip(max=len(self.ids) - 1)

    def stitch(self, outputs: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
        """Join the windows' token outputs, taking each token from the window that has most context around it."""
        whole = np.empty((len(self.ids), outputs[0].shape[1]), dtype=np.float32)
        covered = 0
        for window, output in zip(self.windows, outputs, strict=True):
            handover = (window.start + covered) // 2
            whole[handover : window.stop] = output[handover - window.start :]
            covered = window.stop
        return whole


@dataclass(frozen=True)
class Frame:
    """The tokens that go before and after each window: control tokens, and the question if there is one."""

    before: Ids
    after: Ids

    def around(self, ids: Ids) -> Ids:
        """Return the network's input for these text tokens."""
        return np.concatenate([self.before, ids, self.after])

    def __len__(self) -> int:
        return len(self.before) + len(self.after)


class Splitter:
    """A backbone's tokenizer, set so that it never cuts a text short and no text can pass for a control token."""

    def __init__(self, backbone: Backbone, window: int) -> None:
        self.window = window
        self._tokenizer = Tokenizer.from_file(str(backbone_file(backbone, "tokenizer.json")))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = self._tokenizer.get_added_tokens_decoder()
        control = {number: token.content for number, token in added.items() if token.special}
        unknown = next((number for number, name in control.items() if "unk" in name.lower()), 0)
        self._as_text = np.arange(self._tokenizer.get_vocab_size())
        self._as_text[list(control)] = unknown

    def passages(self, texts: Sequence[str]) -> list[Passage]:
        """Tokenize texts. Equal texts share one passage."""
        readings = [read(text) for text in dict.fromkeys(texts)]
        encodings = self._tokenizer.encode_batch([reading.clean for reading in readings], add_special_tokens=False)
        passages = {}
        for reading, encoding in zip(readings, encodings, strict=True):
            # A text of invisible characters has no tokens; it is read as one unknown token.
            ids = self._as_text[encoding.ids or [0]]
            ends = np.maximum.accumulate(reading.origin[[end for _, end in encoding.offsets] or [-1]])
            passages[reading.text] = Passage(reading, ids, ends, cover(len(ids), self.window))
        return [passages[text] for text in texts]

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text that needs no positions."""
        ids: list[int] = self._as_text[self._tokenizer.encode(read(text).clean, add_special_tokens=False).ids].tolist()
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of some tokens."""
        return str(self._tokenizer.decode(list(ids)))

    def frame(self, question: str | None = None) -> Frame:
        """Lay out the backbone's own control tokens around a text and, if given, a question after it."""
        encoding = self._tokenizer.encode("a", question and read(question).clean)
        parts = encoding.sequence_ids
        ids = np.where([part is None for part in parts], encoding.ids, self._as_text[encoding.ids])
        return Frame(ids[: parts.index(0)], ids[parts.index(0) + parts.count(0) :])


def cover(tokens: int, longest: int) -> tuple[slice, ...]:
    """Return the fewest equal windows that cover the tokens and overlap by a quarter of `longest`."""
    overlap = longest // 4
    count = max(1, math.ceil((tokens - overlap) / (longest - overlap)))
    starts = [(tokens - overlap) * number // count for number in range(count + 1)]
    return tuple(slice(starts[number], starts[number + 1] + overlap) for number in range(count))
