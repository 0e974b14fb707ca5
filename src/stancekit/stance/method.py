"""What a stance method is."""

from collections.abc import Sequence
from typing import Any, Protocol

from stancekit.results import StanceResult


class StanceMethod(Protocol):
    """Anything that judges texts on targets. It may also have any of these attributes.

    `description` is a JSON-ready dictionary of all that its answers depend on. That goes into run records, and decides
    what a run may resume; `"english_only": True` in it has other languages refused. With `reads_context`, `predict`
    takes a third list: the post that each text replies to, or None. `extras` names the optional fields that its results
    have, `chunk` is the most rows that a slow method wants at once, and `seen` has the digests of its own examples.
    """

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> Sequence[StanceResult]:
        """Judge each text on the target beside it. Neither is ever empty."""


def description_of(method: object) -> dict[str, Any]:
    """Return a method's description, or else the name of its class."""
    return getattr(method, "description", None) or {"method": type(method).__name__}
