"""Finding a backbone's files, in the cache first and on the hub only when they are not there."""

import os
from collections.abc import Collection
from pathlib import Path

from stancekit.errors import ModelError
from stancekit.models.folder import Backbone

# The hub client reads this as it is imported, which `transformers` may do before any download here.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

DEFAULT_BACKBONE = Backbone(
    name="MoritzLaurer/deberta-v3-base-zeroshot-v2.0", revision="8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
)
SMALL_BACKBONE = Backbone(
    name="MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33", revision="262ae02f29173eec1c250f90804dc7edc677dcff"
)
# Both read English alone, have an entailment head, and have been measured in int8.
KNOWN_BACKBONES = DEFAULT_BACKBONE, SMALL_BACKBONE
CHECKPOINT = "model.safetensors"


def backbone_file(backbone: Backbone, filename: str) -> Path:
    """Return the path of one of the backbone's files. A cached file costs no request."""
    if backbone.revision is not None:
        return _hub_file(backbone.name, filename, backbone.revision)
    path = Path(backbone.name) / filename
    if not path.is_file():
        raise ModelError(f"The model is built on {backbone.name}, which has no {filename}. Put that file there.")
    return path


def pin_backbone(name: str) -> Backbone:
    """Fix a hub name at its present commit, or a local folder at its full path."""
    if Path(name).is_dir():
        return Backbone(name=str(Path(name).resolve()))
    known = {backbone.name: backbone for backbone in KNOWN_BACKBONES}
    return known.get(name) or Backbone(name=name, revision=_hub_file(name, "config.json", "main").parent.name)


def checkpoint_name(weight: str, stored: Collection[str]) -> str | None:
    """Find a network weight's name in a checkpoint, which may have a model prefix or BERT's old layer-norm names."""
    if not weight.startswith("encoder."):
        return None
    bare = weight.removeprefix("encoder.")
    old = bare.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
    if bare in stored:
        return bare
    return next((name for name in stored if name == old or name.partition(".")[2] in (bare, old)), None)


def _hub_file(name: str, filename: str, revision: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        # Without a network this fails at once, where the download would retry aloud for half a minute.
        get_hf_file_metadata(hf_hub_url(name, filename, revision=revision))
        return Path(hf_hub_download(name, filename, revision=revision))
    except Exception as error:  # The hub client raises its own, its HTTP library's and the system's errors.
        raise ModelError(
            f"Could not download {filename} of {name} from huggingface.co ({type(error).__name__}). "
            "Check the name, the connection and the disk space, then run this again: only the first run needs them."
        ) from error
