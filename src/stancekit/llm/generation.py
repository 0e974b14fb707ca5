"""One reply being written: choosing each token within its form, and skipping the choices that the form settles."""

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from stancekit.errors import ModelError
from stancekit.llm.chat import Request
from stancekit.llm.forms import Alternatives

_ALTERNATIVES = 20


class Generation:
    """`written` may run ahead of what the model has read, by the tokens that the form forces."""

    def __init__(self, vocabulary: LLTokenizer, prompt: list[int], limit: int, request: Request) -> None:
        self._vocabulary, self.prompt, self.limit, self.request = vocabulary, prompt, limit, request
        self.written: list[int] = []
        self.complete = False
        self._alternatives: dict[int, list[tuple[int, float]]] = {}
        self._matcher = None
        if request.schema:
            # The spacing of json.dumps, in which examples and earlier steps are shown.
            grammar = LLMatcher.grammar_from_json_schema(
                request.schema, overrides={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
            )
            self._matcher = LLMatcher(vocabulary, grammar, log_level=0)
            self._take_forced(self._matcher)

    @property
    def tokens(self) -> list[int]:
        """The prompt and the reply so far."""
        return self.prompt + self.written

    @property
    def finished(self) -> bool:
        """Whether the reply is whole, or has run out of room."""
        return self.complete or len(self.written) >= self.limit

    @property
    def text(self) -> str:
        """The reply so far."""
        return self._vocabulary.decode_str(self.written)

    def choose(self, logits: NDArray[np.float32]) -> None:
        """Write the likeliest token that the form allows."""
        token, matcher = int(logits.argmax()), self._matcher
        if matcher and (self.request.rated or not matcher.validate_tokens([token])):
            allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)] > 0
            logits = np.where(allowed, logits, -np.inf)
            token = int(logits.argmax())
            likeliest = np.argpartition(-logits, _ALTERNATIVES)[:_ALTERNATIVES]
            odds = (logits[likeliest] - logits[token]).tolist()
            self._alternatives[len(self.written)] = list(zip(likeliest.tolist(), odds, strict=True))
        if not np.isfinite(logits[token]):
            raise ModelError("The model's outputs are not finite. Use another --precision.")
        self.complete = token in self._vocabulary.eos_tokens
        if not self.complete:
            tokens = self._as_meant(token, matcher) if matcher else [token]
            self.written += tokens
            if matcher:
                matcher.consume_tokens(tokens)
                self._take_forced(matcher)

    def rated_tokens(self) -> list[tuple[str, Alternatives]]:
        """Return each written token with those that could have taken its place, if probabilities were asked for."""
        spell = self._vocabulary.decode_str
        return [
            (spell([token]), [(spell([other]), odds) for other, odds in self._alternatives.get(place, ())])
            for place, token in enumerate(self.written if self.request.rated else ())
        ]

    def _as_meant(self, token: int, matcher: LLMatcher) -> list[int]:
        """Escape a mark that opens a quotation inside a string, where it would end the string mid-sentence."""
        if self._vocabulary.decode_bytes([token]) != b' "':
            return [token]
        escaped = self._vocabulary.tokenize_str(' \\"')
        return escaped if matcher.validate_tokens(escaped) == len(escaped) else [token]

    def _take_forced(self, matcher: LLMatcher) -> None:
        forced = [] if matcher.is_stopped() else matcher.compute_ff_tokens()
        matcher.consume_tokens(forced)
        if matcher.is_error():
            raise ValueError(f"The reply's form could not be followed: {matcher.get_error().splitlines()[0]}")
        self.written += forced
        self.complete = matcher.is_accepting()
