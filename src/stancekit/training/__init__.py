"""Fitting models. The functions that need the `torch` extra import it only when asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stancekit.errors import require_extra
from stancekit.training.settings import LogicLosses, Monitor, Trained, TrainingSettings
from stancekit.training.teaching import teach

__all__ = [
    "LogicLosses",
    "Monitor",
    "Trained",
    "TrainingSettings",
    "teach",
    "train_logic",
    "train_spans",
    "train_stance",
    "tune_spans",
    "tune_stance",
]

if TYPE_CHECKING:
    from stancekit.training.llm import tune_spans, tune_stance
    from stancekit.training.logic import train_logic
    from stancekit.training.spans import train_spans
    from stancekit.training.stance import train_stance
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(name)
        require_extra("torch", "Training", "torch", "transformers", "onnx")
        module = "llm" if name.startswith("tune_") else name.removeprefix("train_")
        return getattr(import_module(f"{__name__}.{module}"), name)
