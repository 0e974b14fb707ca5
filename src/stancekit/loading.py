"""A name or a model folder becomes a method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from stancekit.errors import InputError, require_extra
from stancekit.examples import SpanExample, StanceExample
from stancekit.llm.asking import Asker
from stancekit.llm.chat import LLM
from stancekit.llm.knowledge import write_knowledge
from stancekit.llm.wording import Prompts
from stancekit.models.encoder import Encoder
from stancekit.models.folder import SHIPPED, TEACHER, Manifest, ModelFolder, Record, Teacher, WriterManifest
from stancekit.models.runtime import Device
from stancekit.screening import target_problem, text_problem
from stancekit.spans.method import SpanMethod
from stancekit.spans.prompted import PromptedSpans
from stancekit.spans.tagger import Tagger, TaggerSettings
from stancekit.spans.task import BUILT_IN, Task
from stancekit.stance.cascade import Cascade
from stancekit.stance.encoder import EncoderStance, StanceSettings
from stancekit.stance.method import StanceMethod
from stancekit.stance.prompted import PromptedStance

DEFAULT_THRESHOLD = 0.5
Explain = Literal["short", "long"]
_OPTIONS = {"cache": "no-cache", "extra": "llm-option"}
_USUAL_SHOTS = {"stance": 4, "spans": 5}  # the papers'


class TunedSettings(Record):
    """The `settings` of a tuned LLM's manifest: how it was asked in training, and so how it is asked in use."""

    method: str
    prompts: Prompts
    task: Task | None = None
    apart: bool = False


@dataclass(frozen=True)
class Prompting:
    """Which LLM to ask, and how. `StanceDetector.load` and `SpanFinder.load` describe each field."""

    llm: LLM | Asker | None = None
    method: str | None = None
    examples: Sequence[Any] = ()
    shots: int | None = None
    prompts: Prompts | None = None
    describe: Mapping[str, str] | None = None
    apart: bool = False

    @property
    def named(self) -> bool:
        """Whether an LLM is named. One without a name only has options for a tuned folder."""
        return isinstance(self.llm, Asker) or bool(self.llm and self.llm.name)

    def asker(self, device: Device, tuned: ModelFolder[WriterManifest] | None = None) -> Asker:
        """Return the LLM, ready to ask."""
        return self.llm if isinstance(self.llm, Asker) else Asker.load(self.llm or LLM(), device, tuned)

    def shown(self, kind: str) -> dict[str, Any]:
        """Return the examples that can be shown, and how many to show."""
        usable: list[StanceExample | SpanExample] = [
            one
            for one in self.examples
            if not text_problem(one.text, english_only=False) and not (kind == "stance" and target_problem(one.target))
        ]
        return {"examples": usable, "shots": min(_USUAL_SHOTS[kind], len(usable)) if self.shots is None else self.shots}

    def refuse(self, *allowed: str) -> None:
        """Refuse what the method at hand would ignore."""
        given = [
            name for name in ("method", "examples", "shots", "prompts", "describe", "apart") if getattr(self, name)
        ]
        if isinstance(self.llm, LLM) and "llm" not in allowed:
            given += [
                _OPTIONS.get(name, name) for name, usual in vars(LLM()).items() if getattr(self.llm, name) != usual
            ]
        if unused := [name.replace("_", "-") for name in given if name not in allowed]:
            step = "set STANCEKIT_PRECISION" if unused[0] == "precision" else "leave it out"
            raise InputError(f"--{unused[0]} is for an LLM, and this model cannot use it. Give --llm NAME, or {step}.")

    def as_tuned(self, folder: ModelFolder[WriterManifest]) -> "Prompting":
        """Return the way in which a tuned folder was asked in training."""
        settings = TunedSettings(**folder.manifest.settings)
        if self.named or (self.llm and isinstance(self.llm, LLM) and self.llm.base_url):
            raise InputError(f"{folder.path.name} runs its own LLM in this process. Leave out --llm and --base-url.")
        if self.method not in (None, settings.method):
            raise InputError(f"{folder.path.name} was tuned for the method {settings.method}. Leave out --method.")
        return replace(self, method=settings.method, prompts=self.prompts or settings.prompts, apart=settings.apart)


def load_stance(
    model: str | Path | None, device: Device, prompting: Prompting, escalate: float | None, explain: Explain | None
) -> StanceMethod:
    """Load the shipped model, a folder, an LLM, or a model with an LLM behind it."""
    folder = ModelFolder.find(model or SHIPPED / "stance", "stance")
    writer = getattr(folder.manifest, "writer", None)
    recipe: Teacher | None = getattr(folder.manifest, "teacher", None)
    if explain and writer != "logic":
        raise InputError("--explain is for LOGIC models. Give --model logic, or leave it out.")
    if recipe:
        return _student(folder, recipe, device, prompting, escalate)
    if not prompting.named and writer != "llm":
        if escalate is not None:
            raise InputError("--escalate sends rows to an LLM. Give --llm NAME.")
        prompting.refuse()
        return _own_model(folder, device, explain)
    if writer == "logic" and escalate is None:
        prompting.refuse("llm", "prompts")
        return _own_model(folder, device, explain, prompting)
    if model and writer is None and escalate is None:
        raise InputError("There are both --model and --llm. Give one, or --escalate P to use the LLM after the model.")
    tuned = folder if writer == "llm" else None
    prompting = prompting.as_tuned(tuned) if tuned else prompting
    prompted = PromptedStance(
        prompting.asker(device, tuned),
        Prompts.load(prompting.prompts).stance,
        prompting.method or "chain",
        definitions=prompting.describe,
        **prompting.shown("stance"),
    )
    prompted.seen |= tuned.trained_on if tuned else frozenset()
    if escalate is None:
        return prompted
    first = _own_model(ModelFolder.open(SHIPPED / "stance") if tuned else folder, device, explain)
    return Cascade(first, prompted, escalate, ("model", "llm"))


def load_spans(
    wanted: Task | None, model: str | Path | None, threshold: float, device: Device, prompting: Prompting
) -> SpanMethod:
    """Load a task's shipped tagger, an LLM, or a folder."""
    if not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Make it a probability, from 0 to 1.")
    if model is None and wanted and prompting.named:
        return _prompted_spans(wanted, threshold, device, prompting)
    if model is None and (wanted is None or wanted.name not in BUILT_IN):
        raise InputError(
            f"No model ships for the task {wanted and wanted.name}. Name one of {', '.join(BUILT_IN)}, give --llm, "
            "or fit one with `stancekit train spans` and give its folder as the model."
        )
    folder = ModelFolder.find(model or SHIPPED / (wanted.name if wanted else ""), "spans")
    own = Task(**folder.manifest.settings["task"])
    if wanted and (wanted.name, set(wanted.labels)) != (own.name, set(own.labels)):
        raise InputError(
            f"The model {folder.path.name} marks {own.name} ({', '.join(own.labels)}), not "
            f"{wanted.name} ({', '.join(wanted.labels)}). Name a model that was trained for this task."
        )
    if isinstance(folder.manifest, WriterManifest):
        return _prompted_spans(own, threshold, device, prompting.as_tuned(folder), folder)
    if prompting.named:
        raise InputError("There are both a model and --llm. Give one or the other.")
    prompting.refuse()
    encoder, settings = Encoder.load(folder, device), TaggerSettings(**folder.manifest.settings)
    return Tagger(encoder, settings, threshold, _describe(folder, encoder), folder.trained_on)


def _prompted_spans(
    task: Task, threshold: float, device: Device, prompting: Prompting, tuned: ModelFolder[WriterManifest] | None = None
) -> PromptedSpans:
    if threshold != DEFAULT_THRESHOLD:
        raise InputError("An LLM gives a row no score for --threshold to cut. Leave it out.")
    prompts, style = Prompts.load(prompting.prompts).spans, prompting.method or "direct"
    asker = prompting.asker(device, tuned)
    method = PromptedSpans(asker, task, prompts, style, apart=prompting.apart, **prompting.shown("spans"))
    method.seen |= tuned.trained_on if tuned else frozenset()
    return method


def _student(
    folder: ModelFolder[Manifest], recipe: Teacher, device: Device, prompting: Prompting, escalate: float | None
) -> Cascade:
    """Put a student before its teacher, or before another LLM that the user names."""
    if recipe.llm and not prompting.named:
        if not recipe.self_contained:
            raise InputError(
                f"{folder.path.name} hands its doubtful rows to {recipe.llm}. "
                "Give --llm, with the options that it had in `stancekit distill`."
            )
        prompting = replace(
            prompting, llm=replace(prompting.llm if isinstance(prompting.llm, LLM) else LLM(), name=recipe.llm)
        )
    prompting = replace(prompting, method=prompting.method or recipe.method)
    teacher = load_stance(None if prompting.named else _original(folder.path / TEACHER), device, prompting, None, None)
    below = recipe.below if escalate is None else escalate
    return Cascade(load_encoder(folder, device), teacher, below, ("student", "teacher"), recipe.targets)


def _original(copy: Path) -> Path:
    """Prefer the shipped model to an unchanged copy of it, since its compiled network is kept."""
    shipped = SHIPPED / "stance"
    return shipped if ModelFolder.open(copy).fingerprint == ModelFolder.open(shipped).fingerprint else copy


def load_encoder(folder: ModelFolder[Manifest], device: Device) -> EncoderStance:
    """Load a stance encoder alone, without any teacher."""
    encoder, settings = Encoder.load(folder, device), StanceSettings(**folder.manifest.settings)
    return EncoderStance(encoder, settings, _describe(folder, encoder), folder.trained_on)


def _own_model(
    folder: ModelFolder[Any], device: Device, explain: Explain | None, teacher: Prompting | None = None
) -> StanceMethod:
    if isinstance(folder.manifest, Manifest):
        return load_encoder(folder, device)
    require_extra("torch", "A LOGIC model", "torch", "transformers")
    from stancekit.stance.logic.method import LogicStance

    logic = LogicStance.load(folder, device, explain)
    if teacher:
        logic.asker = teacher.asker(device)
        logic.encyclopedia = partial(write_knowledge, logic.asker, Prompts.load(teacher.prompts).teach)
        logic.description["knowledge"] = logic.asker.chat.description
    return logic


def _describe(folder: ModelFolder[Manifest], encoder: Encoder) -> dict[str, Any]:
    return folder.describe() | {"precision": encoder.runtime.precision}
