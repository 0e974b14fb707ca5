"""The model folder: a versioned manifest, an adapter with its heads, and the network's graph without weights."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from stancekit.errors import InputError, ModelError

FORMAT = 1
MANIFEST = "manifest.json"
WEIGHTS = "adapter.safetensors"
GRAPH = "graph.onnx"
TRAINED_ON = "trained-on.txt"
SHIPPED = Path(__file__).parent / "shipped"

Kind = Literal["stance", "spans"]


class Record(BaseModel):
    """A frozen part of a stored file, in which a misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Backbone(Record):
    """A hub model at a fixed commit, or a local `transformers` folder, which has no revision."""

    name: str
    revision: str | None = None

    @property
    def public_name(self) -> str:
        """The name, without any path."""
        return self.name if self.revision else Path(self.name).name

    @property
    def stamp(self) -> str:
        """The revision or, for a local folder, a hash that changes when its files do."""
        if self.revision:
            return self.revision
        files = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(Path(self.name).glob("*"))]
        return hashlib.sha256(ascii(files).encode()).hexdigest()[:16]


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


class _Common(Record):
    format: int = FORMAT
    kind: Kind
    english_only: bool
    settings: dict[str, Any]
    training: dict[str, Any]


class Manifest(_Common):
    """An encoder's `manifest.json`. `settings` belongs to the method that `kind` names."""

    architecture: Architecture
    embeddings: str
    reference: Reference

    @property
    def backbone(self) -> Backbone:
        """What the adapter sits on."""
        return self.architecture.backbone


class WriterManifest(_Common):
    """The `manifest.json` of a model that writes: LOGIC, or a tuned LLM. With a `rank` of 0, it has every weight."""

    writer: Literal["logic", "llm"]
    backbone: Backbone
    rank: int
    scale: float


AnyManifest = TypeVar("AnyManifest", Manifest, WriterManifest)


@dataclass(frozen=True)
class ModelFolder(Generic[AnyManifest]):
    """A model folder whose manifest has been read."""

    path: Path
    manifest: AnyManifest

    @staticmethod
    def open(path: Path) -> "ModelFolder[Any]":
        """Read and check a folder's manifest."""
        _require(path, MANIFEST, WEIGHTS)
        try:
            stored = json.loads((path / MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise ModelError(
                    f"{path} has model format {stored['format']}, and this version reads up to {FORMAT}. "
                    "Upgrade stancekit."
                )
            if "writer" in stored:
                return ModelFolder(path, WriterManifest.model_validate(stored))
            folder = ModelFolder(path, Manifest.model_validate(stored))
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path / MANIFEST} is damaged. Copy the folder again, or retrain it.") from error
        _require(path, GRAPH)
        return folder

    @staticmethod
    def find(name: str | Path, kind: Kind) -> "ModelFolder[Any]":
        """Open a model folder, or else a shipped model of that name, and check what it does."""
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
        if name not in shipped and not Path(name).is_dir():
            raise InputError(
                f"There is no model {str(name)!r}. Name a folder that `stancekit train` made, "
                f"or one of {', '.join(shipped)}."
            )
        own = name not in shipped or Path(name, MANIFEST).exists()
        folder = ModelFolder.open(Path(name) if own else SHIPPED / name)
        if folder.manifest.kind != kind:
            raise InputError(f"{name} is a model for {folder.manifest.kind}, not {kind}. Name one for {kind}.")
        return folder

    def save(self) -> None:
        """Write the manifest."""
        (self.path / MANIFEST).write_text(self.manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @property
    def trained_on(self) -> frozenset[str]:
        """The digests of the texts that the model was fitted to. The shipped models list none."""
        path = self.path / TRAINED_ON
        return frozenset(path.read_text(encoding="ascii").split() if path.exists() else ())

    @property
    def fingerprint(self) -> str:
        """A hash that changes whenever the model's answers can."""
        with (self.path / WEIGHTS).open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256")
        digest.update(self.manifest.model_dump_json(exclude={"training"}).encode())
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """Identify the model for a run record or a score's signature."""
        return {
            "model": self.path.resolve().name,
            "fingerprint": self.fingerprint,
            "backbone": self.manifest.backbone.name,
            "revision": self.manifest.backbone.revision,
            "english_only": self.manifest.english_only,
        }


def _require(path: Path, *names: str) -> None:
    for name in names:
        if not (path / name).is_file():
            raise InputError(f"{path} is not a model folder: it has no {name}. Make one with `stancekit train`.")
