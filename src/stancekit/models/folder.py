"""The model folder: a versioned manifest, an adapter with its heads, and the network's graph without weights."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stancekit.errors import InputError, ModelError

FORMAT = 1
MANIFEST = "manifest.json"
WEIGHTS = "adapter.safetensors"
GRAPH = "graph.onnx"
SHIPPED = Path(__file__).parent / "shipped"

Kind = Literal["stance", "spans"]


class Record(BaseModel):
    """A frozen part of a stored file, in which a misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Backbone(Record):
    """A hub encoder at a fixed commit, or a local `transformers` folder, which has no revision."""

    name: str
    revision: str | None = None


class Architecture(Record):
    """Everything needed to rebuild the network around its backbone."""

    backbone: Backbone
    rank: int
    frozen_layers: int
    row_outputs: int
    token_outputs: int
    window: int


class Reference(Record):
    """One input and the network's fp32 answer, against which every runtime is checked at load."""

    ids: list[int]
    row: list[float]


class Manifest(Record):
    """The contents of `manifest.json`. `settings` belongs to the method that `kind` names."""

    format: int = FORMAT
    kind: Kind
    architecture: Architecture
    embeddings: str
    reference: Reference
    english_only: bool
    settings: dict[str, Any]
    training: dict[str, Any]


@dataclass(frozen=True)
class ModelFolder:
    """A model folder whose manifest has been read."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read and check a folder's manifest."""
        for name in (MANIFEST, WEIGHTS, GRAPH):
            if not (path / name).is_file():
                raise InputError(f"{path} is not a model folder: it has no {name}. Make one with `stancekit train`.")
        try:
            stored = json.loads((path / MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise ModelError(
                    f"{path} has model format {stored['format']}, and this version reads up to {FORMAT}. "
                    "Upgrade stancekit."
                )
            return cls(path, Manifest.model_validate(stored))
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path / MANIFEST} is damaged. Copy the folder again, or retrain it.") from error

    @classmethod
    def find(cls, name: str | Path, kind: Kind) -> Self:
        """Open a model folder, or else a shipped model of that name, and check what it does."""
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
        if name not in shipped and not Path(name).is_dir():
            raise InputError(
                f"There is no model {str(name)!r}. Name a folder that `stancekit train` made, "
                f"or one of {', '.join(shipped)}."
            )
        folder = cls.open(Path(name) if name not in shipped or Path(name, MANIFEST).exists() else SHIPPED / name)
        if folder.manifest.kind != kind:
            raise InputError(f"{name} is a model for {folder.manifest.kind}, not {kind}. Name one for {kind}.")
        return folder

    def save(self) -> None:
        """Write the manifest."""
        (self.path / MANIFEST).write_text(self.manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @property
    def fingerprint(self) -> str:
        """A hash that changes whenever the model's answers can."""
        digest = hashlib.sha256((self.path / WEIGHTS).read_bytes())
        digest.update(self.manifest.model_dump_json(exclude={"training"}).encode())
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """Identify the model for a run record or a score's signature."""
        backbone = self.manifest.architecture.backbone
        return {
            "model": self.path.resolve().name,
            "fingerprint": self.fingerprint,
            "backbone": backbone.name,
            "revision": backbone.revision,
            "english_only": self.manifest.english_only,
        }
