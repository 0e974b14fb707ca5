"""Fitting models. The two `train_` functions need the `torch` extra, and import it only when asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stancekit.errors import require_extra
from stancekit.training.settings import Monitor, Trained, TrainingSettings

__all__ = ["Monitor", "Trained", "TrainingSettings", "train_spans", "train_stance"]

if TYPE_CHECKING:
    from stancekit.training.spans import train_spans
    from stancekit.training.stance import train_stance
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(name)
        require_extra("torch", "Training", "torch", "transformers", "onnx")
        return getattr(import_module(f"{__name__}.{name.removeprefix('train_')}"), name)
