"""What a span method is."""

from collections.abc import Sequence
from typing import Protocol

from stancekit.results import SpanResult
from stancekit.spans.task import Task


class SpanMethod(Protocol):
    """Anything that marks one task's spans. Like a stance method, it may have a `description`."""

    @property
    def task(self) -> Task:
        """The task."""

    def predict(self, texts: Sequence[str]) -> Sequence[SpanResult]:
        """Mark each text. None is ever empty."""
