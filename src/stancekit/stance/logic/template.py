"""LOGIC's template in tokens: "Topic is <topic>. Stance is <stance>.", then the post, then the knowledge."""

from collections.abc import Iterable
from typing import Any, Literal

from stancekit.errors import InputError
from stancekit.models.folder import Backbone
from stancekit.models.tokens import Splitter
from stancekit.results import LABELS, Label

Length = Literal["short", "long"]
LENGTHS: tuple[Length, ...] = ("short", "long")
MARKERS = ("topic", "stance", *LENGTHS)  # the four added tokens, numbered on from the model's own
LABEL_WORDS: dict[Label, str] = {"favor": "positive", "against": "negative", "none": "neutral"}
WINDOW = 256
KNOWLEDGE_TOKENS = 128
TARGET_TOKENS = 100
RATIONALE_TOKENS = 900  # with the template, within the 1,024 positions of BART's decoder


class Template:
    """Builds what the encoder reads and what the decoder writes."""

    def __init__(self, backbone: Backbone, config: Any) -> None:
        self.splitter = Splitter(backbone, WINDOW)
        self.start: int = config.decoder_start_token_id
        self.end: int = config.eos_token_id
        self.markers = {name: config.vocab_size + number for number, name in enumerate(MARKERS)}
        begin = getattr(config, "bos_token_id", None)
        self._topic_is = ([] if begin is None else [begin]) + self.words("Topic is", spaced=False)
        self._stance_is, self.stop = self.words(". Stance is", spaced=False), self.words(".", spaced=False)
        words = [self.words(LABEL_WORDS[label]) for label in LABELS]
        if any(len(word) != 1 for word in words):
            raise InputError(f"{backbone.name} splits a label word into several tokens. Name another base.")
        self.label_ids = [word[0] for word in words]

    def words(self, text: str, *, spaced: bool = True) -> list[int]:
        """Return the tokens of a text that follows a space."""
        return self.splitter.encode(" " * spaced + " ".join(text.split()))

    def opening(self, target: str) -> list[int]:
        """Return the template as far as the stance."""
        return self._topic_is + self.words(target.strip().rstrip(".")) + self._stance_is

    def filled(self, target: str, label: Label) -> list[int]:
        """Return the whole template."""
        return [*self.opening(target), self.label_ids[LABELS.index(label)], *self.stop]

    def ask_stance(self, target: str, post: Iterable[int], knowledge: str | None) -> list[int]:
        """Return the input of every task but target prediction."""
        known = [self.words(knowledge)[:KNOWLEDGE_TOKENS]] if knowledge else []
        return self._joined([*self.opening(target), self.markers["stance"], *self.stop], post, *known)

    def ask_target(self, label: Label, post: Iterable[int]) -> list[int]:
        """Return the input of target prediction. It has no knowledge, which would give the target away."""
        word = self.label_ids[LABELS.index(label)]
        return self._joined([*self._topic_is, self.markers["topic"], *self._stance_is, word, *self.stop], post)

    def target_problem(self, target: str) -> str | None:
        """Say why a target does not fit, if it does not."""
        tokens = len(self.words(target))
        return f"The target takes {tokens} tokens of {TARGET_TOKENS}. Shorten it." if tokens > TARGET_TOKENS else None

    def _joined(self, *parts: Iterable[int]) -> list[int]:
        return [token for part in parts for token in (*part, self.end, self.end)][:-1]
