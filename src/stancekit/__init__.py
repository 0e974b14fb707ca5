"""Read opinion in text: where authors stand, and the words that show it."""

from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError, ModelError, StancekitError
from stancekit.llm import LLM
from stancekit.results import Pair, Results, Span, SpanResult, StanceResult, Step

__version__ = "0.1.0"
__all__ = [
    "LLM",
    "InputError",
    "ModelError",
    "Pair",
    "Results",
    "Span",
    "SpanFinder",
    "SpanResult",
    "StanceDetector",
    "StanceResult",
    "StancekitError",
    "Step",
]
