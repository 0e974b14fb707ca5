"""The mean of two stages' weights, which keeps what the later one learnt and loses less of the earlier one."""

from collections.abc import Sequence
from pathlib import Path

import torch

from stancekit.corpus import StanceExample
from stancekit.models.folder import ModelFolder
from stancekit.models.lora import trainable
from stancekit.models.network import Network
from stancekit.results import LABELS
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.training import TrainingSettings
from stancekit.training.apprentice import Apprentice
from stancekit.training.settings import Trained
from stancekit.training.stance_dev import calibrate, predict, score


@torch.no_grad()
def blend(earlier: Path, later: Path, out: Path, dev: Sequence[StanceExample]) -> None:
    """Write the mean as a model folder, with a temperature of its own."""
    apprentice = Apprentice.start(str(later), "stance", TrainingSettings(), len(LABELS), 2)
    other = trainable(Network.from_folder(ModelFolder.open(earlier)))
    for name, weight in trainable(apprentice.network).items():
        weight.lerp_(other[name].to(weight), 0.5)
    manifest = ModelFolder.open(later).manifest
    method, made = EncoderStance(apprentice.encoder, StanceSettings(**manifest.settings)), manifest.training
    temperature, results = calibrate(predict(method, dev), dev, method.settings.temperature)
    settings = method.settings.model_copy(update={"temperature": temperature})
    out.mkdir(exist_ok=True)
    trained = Trained(out, made["dev_before"], score(results, dev))
    apprentice.save(out, "stance", settings, made["settings"] | {"blended": 0.5}, made["rows"], trained)
