"""A name or a model folder becomes a method."""

from pathlib import Path
from typing import Any

from stancekit.errors import InputError
from stancekit.models.encoder import Encoder
from stancekit.models.folder import SHIPPED, ModelFolder
from stancekit.models.runtime import Device
from stancekit.spans.method import SpanMethod
from stancekit.spans.tagger import Tagger, TaggerSettings
from stancekit.spans.task import BUILT_IN, Task
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.stance.method import StanceMethod


def load_stance(model: str | Path | None, device: Device) -> StanceMethod:
    """Load a stance model: the shipped one, or a folder."""
    folder = ModelFolder.find(model or SHIPPED / "stance", "stance")
    encoder = Encoder.load(folder, device)
    return EncoderStance(encoder, StanceSettings(**folder.manifest.settings), _describe(folder, encoder))


def load_spans(task: str | Path | None, model: str | Path | None, threshold: float, device: Device) -> SpanMethod:
    """Load a task's tagger: the shipped one, or a folder, which may be named in place of the task."""
    if not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Make it a probability, from 0 to 1.")
    if model is None and task is not None and str(task) not in BUILT_IN and Path(task).is_dir():
        task, model = None, task
    wanted = None if task is None else Task.load(task)
    if model is None and (wanted is None or wanted.name not in BUILT_IN):
        raise InputError(
            f"No model ships for the task {wanted and wanted.name}. Name one of {', '.join(BUILT_IN)}, "
            "or fit one with `stancekit train spans` and give its folder as the model."
        )
    folder = ModelFolder.find(model or SHIPPED / (wanted.name if wanted else ""), "spans")
    settings = TaggerSettings(**folder.manifest.settings)
    if wanted and (wanted.name, set(wanted.labels)) != (settings.task.name, set(settings.task.labels)):
        raise InputError(
            f"The model {folder.path.name} marks {settings.task.name} ({', '.join(settings.task.labels)}), not "
            f"{wanted.name} ({', '.join(wanted.labels)}). Name a model that was trained for this task."
        )
    encoder = Encoder.load(folder, device)
    return Tagger(encoder, settings, threshold, _describe(folder, encoder))


def _describe(folder: ModelFolder, encoder: Encoder) -> dict[str, Any]:
    return folder.describe() | {"precision": encoder.runtime.precision}
