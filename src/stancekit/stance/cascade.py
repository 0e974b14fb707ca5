"""Two methods in a row: a fast one, and a better one for the rows that the first is unsure of."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stancekit.errors import InputError
from stancekit.examples import target_key
from stancekit.results import StanceResult
from stancekit.screening import foreign_language
from stancekit.stance.method import StanceMethod, description_of


class Cascade:
    """`second` answers where the top probability of `first` is `below` a bar, and where `first` cannot.

    That is a text in a language that it does not read, a reply with its context, a row that it failed on, or
    one on a target that is not among its `known` ones.
    """

    def __init__(
        self,
        first: StanceMethod,
        second: StanceMethod,
        below: float,
        names: tuple[str, str],
        known: Collection[str] | None = None,
    ) -> None:
        if not 0 <= below <= 1:
            raise InputError(f"The confidence to escalate below is {below}. Make it a probability, from 0 to 1.")
        self.first, self.second, self.below, self._names = first, second, below, names
        self._known = None if known is None else frozenset(known)
        self.reads_context = getattr(second, "reads_context", False)
        self.extras = (*getattr(second, "extras", ()), "answered_by")
        self.chunk = 4 * getattr(second, "chunk", 1024)  # So that the rows which are left still fill its batches.
        self.seen = frozenset(getattr(first, "seen", ())).union(getattr(second, "seen", ()))
        self.asker = getattr(second, "asker", None)
        self.description: dict[str, Any] = {
            "method": "cascade",
            "first": description_of(first),
            "second": description_of(second),
            "below": below,
            "english_only": description_of(second).get("english_only", False),
        }

    def predict(
        self, texts: Sequence[str], targets: Sequence[str], contexts: Sequence[str | None] = ()
    ) -> list[StanceResult]:
        """Judge each text on the target beside it."""
        screened = self.description["first"].get("english_only") and not self.description["english_only"]
        plain = [
            index
            for index, text in enumerate(texts)
            if (self._known is None or target_key(targets[index]) in self._known)
            and not (contexts and contexts[index])
            and not (screened and foreign_language(text))
        ]
        results = {
            index: result
            for index, result in _ask(self.first, self._names[0], plain, texts, targets).items()
            if result.probabilities and max(result.probabilities.values()) >= self.below
        }
        rest = [index for index in range(len(texts)) if index not in results]
        results |= _ask(self.second, self._names[1], rest, texts, targets, *([contexts] if contexts else []))
        return [results[index] for index in range(len(texts))]


def _ask(method: StanceMethod, name: str, rows: Sequence[int], *columns: Sequence[Any]) -> dict[int, StanceResult]:
    results = method.predict(*([column[index] for index in rows] for column in columns)) if rows else ()
    return {index: replace(result, answered_by=name) for index, result in zip(rows, results, strict=True)}
