"""Prompts are data. This reads them, checks them, and fills them in."""

import hashlib
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from stancekit.errors import InputError
from stancekit.models.folder import Record
from stancekit.results import LABELS

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "prompts").glob("*.toml"))}
_SLOT = re.compile(r"\{(\w+)\}")


def fill(template: str, **values: str) -> str:
    """Fill in a template, in one pass, so that braces in a value or in a JSON example stay as they are."""
    return _SLOT.sub(lambda match: values[match[1]], template)


class _Section(Record):
    def _slots(self, **allowed: str) -> None:
        """Refuse a slot that nothing fills, and the lack of one that is marked with `!`."""
        for key, slots in allowed.items():
            used, known = set(_SLOT.findall(getattr(self, key))), slots.replace("!", "").split()
            if unknown := used.difference(known):
                raise ValueError(f"{key} has {{{min(unknown)}}}, and can have only: {', '.join(known) or 'no slot'}")
            if missing := {slot[:-1] for slot in slots.split() if slot.endswith("!")} - used:
                raise ValueError(f"{key} must have {{{min(missing)}}}")


class ChainStep(_Section):
    """One question of the chain. `brief` is its wording in the single call, and by default the same."""

    name: str = Field(pattern=r"^[A-Za-z]\w{0,39}$")
    ask: str
    brief: str = ""
    answer: Literal["text", "probabilities", "label"] = "text"

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._slots(ask="target", brief="target")
        return self


class StancePrompts(_Section):
    """The wording of `direct`, `chain` and `chain-brief`."""

    system: str
    question: str
    definition: str
    context: str
    examples: str
    example: str
    direct: str
    brief: str
    step: str
    step_characters: int = Field(ge=20, le=20_000)
    brief_characters: int = Field(ge=20, le=20_000)
    steps: tuple[ChainStep, ...] = Field(min_length=1, max_length=32)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._slots(system="", question="text! target! examples definition context", definition="definition!")
        self._slots(context="context!", examples="examples!", example="text! target label!")
        self._slots(direct="form target", brief="form steps target", step="ask! form")
        answers, names = [step.answer for step in self.steps], [step.name for step in self.steps]
        if answers[-1] != "label" or answers.count("label") > 1 or answers.count("probabilities") > 1:
            raise ValueError('the last step alone must have answer = "label", and one at most "probabilities"')
        if len({*names, *LABELS}) < len(names) + len(LABELS):
            raise ValueError("each step needs a name of its own, which is not a label")
        return self


class SpanPrompts(_Section):
    """The wording of prompted spans."""

    reply: Literal["json", "lines"]
    system: str
    label: str
    question: str
    examples: str
    example: str
    cot: str
    reasoning_characters: int = Field(ge=20, le=20_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._slots(system="description labels form", question="text! description labels form examples")
        self._slots(label="label definition", examples="examples!", example="text! answer!", cot="")
        return self


class TeachPrompts(_Section):
    """The wording of `stancekit teach`."""

    system: str
    knowledge: str
    short: str
    long: str
    check: str
    favor: str
    against: str
    none: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        row = "text target stance label other1 other2 form"
        self._slots(system="", knowledge="target! form", short=f"{row} text!", long=row, check="target rationale! form")
        return self


class JudgePrompts(_Section):
    """The wording of the judge of mistakes."""

    system: str
    question: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._slots(system="", question="text! target gold label rationale form")
        return self


class Prompts(Record):
    """Every prompt."""

    stance: StancePrompts
    spans: SpanPrompts
    teach: TeachPrompts
    judge: JudgePrompts

    @classmethod
    def load(cls, name: "str | Path | Prompts | None" = None) -> "Prompts":
        """Return the default prompts, with the keys of a preset or a TOML file in their place."""
        if isinstance(name, Prompts):
            return name
        path = PRESETS.get(str(name or "default"), Path(name or ""))
        if not path.is_file():
            raise InputError(f"There are no prompts {str(name)!r}. Name a TOML file, or one of {', '.join(PRESETS)}.")
        try:
            default, own = (_parse(one) for one in (PRESETS["default"], path))
            return cls.model_validate(own | {key: part | own.get(key, {}) for key, part in default.items()})
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
        except (ValueError, TypeError, RecursionError) as error:
            cause = str(error)
        raise InputError(f"{path} does not hold prompts ({cause}). Start from what `stancekit prompts` prints.")


def digest(*parts: object) -> str:
    """Return a short hash of prompts or examples, for a method's description."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _parse(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))
