"""What a stance method is."""

from collections.abc import Sequence
from typing import Protocol

from stancekit.results import StanceResult


class StanceMethod(Protocol):
    """Anything that judges texts on targets.

    It may also have a `description`: a JSON-ready dictionary of all that its answers depend on. That goes into run
    records, and decides what a run may resume. `"english_only": True` in it has other languages refused.
    """

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> Sequence[StanceResult]:
        """Judge each text on the target beside it. Neither is ever empty."""
