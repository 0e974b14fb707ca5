"""A span task is data: its labels, what they mean, and how they pair."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from stancekit.errors import InputError
from stancekit.models.folder import Record

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "tasks").glob("*.toml"))}


class SpanLabel(Record):
    """One kind of span. With `polarities`, each such span has one of them."""

    definition: str
    polarities: tuple[str, ...] = ()


class Pairing(Record):
    """Links from spans of one label to spans of another, each with one of `labels` (name and definition).

    With `from_optional`, every span is in a pair, and a `to` span that has no partner is paired with null.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    source: str = Field(alias="from")
    to: str
    labels: dict[str, str] = Field(min_length=1)
    from_optional: bool = False


class Task(Record):
    """What to mark. The name starts the names of the output columns."""

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")
    description: str = ""
    labels: dict[str, SpanLabel] = Field(min_length=1, max_length=64)
    pairs: Pairing | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name.lower() == "stance":
            raise ValueError("the name stance is taken")
        if self.pairs and len({self.pairs.source, self.pairs.to} & set(self.labels)) != 2:
            raise ValueError(f"pairs.from and pairs.to must be two of the labels ({', '.join(self.labels)})")
        return self

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Read a built-in task by name, or a TOML file."""
        path = BUILT_IN.get(str(name).lower(), Path(name))
        if not path.is_file():
            raise InputError(f"There is no task {str(name)!r}. Name one of {', '.join(BUILT_IN)}, or a TOML file.")
        try:
            return cls.model_validate({"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        except (ValueError, RecursionError) as error:
            cause = str(error)
        raise InputError(f"{path} is not a task ({cause}). Save it as UTF-8 TOML, laid out as docs/spans.md shows.")
