"""Keeping a shipped model's compiled network beside its backbone, which halves the time to a first result."""

import hashlib
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from stancekit.models.backbone import CHECKPOINT, backbone_file
from stancekit.models.folder import SHIPPED, Manifest, ModelFolder

_FORMAT = 2  # of the graph that `build` makes from a folder


def compiled(
    core: Any, folder: ModelFolder[Manifest], precision: str, settings: Mapping[str, Any], build: Callable[[], Any]
) -> Any:
    """Return the compiled network. Each shipped model keeps one file, which holds no text and may be deleted.

    Users' own models keep none, or every one that they tried would leave its copy behind.
    """
    if folder.path.parent != SHIPPED:
        return core.compile_model(build(), "CPU", settings)
    machine = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    identity = _FORMAT, folder.fingerprint, precision, machine, core.get_versions("CPU")["CPU"].build_number
    place = backbone_file(folder.manifest.backbone, CHECKPOINT).parents[2] / "stancekit"
    path = place / f"{folder.path.name}-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}.blob"
    with suppress(OSError, RuntimeError, ValueError):  # A missing or damaged file is made again.
        return core.import_model(path.read_bytes(), "CPU", settings)
    network = core.compile_model(build(), "CPU", settings)
    with suppress(OSError):  # A cache that cannot be written to costs only time.
        place.mkdir(exist_ok=True)
        for stale in place.glob(f"{folder.path.name}-*"):
            stale.unlink()
        with NamedTemporaryFile(dir=place, prefix=f"{folder.path.name}-", delete=False) as draft:
            network.export_model(buffer := io.BytesIO())
            draft.write(buffer.getbuffer())
        Path(draft.name).replace(path)
    return network
