"""The two public classes. They put the same checks and the same care for failures around every method."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

from stancekit.errors import InputError, StancekitError
from stancekit.examples import Example, Labelled, SpanExample, StanceExample
from stancekit.llm import LLM, Asker, Prompts
from stancekit.loading import DEFAULT_THRESHOLD, Explain, Prompting, load_spans, load_stance
from stancekit.models.folder import MANIFEST, SHIPPED, ModelFolder
from stancekit.models.runtime import Device
from stancekit.results import Result, Results, SpanResult, StanceResult
from stancekit.screening import as_text, target_problem, text_problem
from stancekit.spans.method import SpanMethod
from stancekit.spans.task import BUILT_IN, Task
from stancekit.stance.method import StanceMethod, description_of

MOST_TARGETS = 1000
# A chunk bounds the memory of a call, and the work that a crash can lose: a few seconds on a laptop.
CHUNK_ITEMS = 1024
_CHUNK_CHARACTERS = 80_000

Item = TypeVar("Item")
Detector = TypeVar("Detector", bound="_Detector")
Question = TypeVar("Question", bound=tuple[Any, ...])


class _Detector:
    def __init__(self, method: object) -> None:
        self.description = description_of(method)
        self.asker: Asker | None = getattr(method, "asker", None)
        self.extras: Sequence[str] = getattr(method, "extras", ())
        self.chunk: int = getattr(method, "chunk", CHUNK_ITEMS)
        self.seen: frozenset[str] = getattr(method, "seen", frozenset())
        self._reload: Callable[[], Self] | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A compiled network cannot be pickled, so another process loads it again by name.
        return (self._reload, ()) if self._reload else super().__reduce_ex__(protocol)

    def _text_problem(self, text: str | None) -> str | None:
        return text_problem(text, english_only=self.description.get("english_only", False))

    def _answer(
        self,
        questions: list[Question],
        problem_of: Callable[..., str | None],
        predict: Callable[..., Sequence[Result]],
        failure: Callable[..., Result],
    ) -> Results[Result]:
        """Ask the method each different question that passes screening, once."""
        answers: dict[Question, Result] = {}

        def ask(batch: list[Question]) -> None:
            try:
                answers.update(zip(batch, predict(*map(list, zip(*batch, strict=True))), strict=True))
            except StancekitError:
                raise
            except Exception as error:  # Halving finds the rows at fault, so that the others keep their results.
                if len(batch) == 1:
                    answers[batch[0]] = failure(*batch[0][:2], error=f"{type(error).__name__}: {error}", retryable=True)
                else:
                    ask(batch[: len(batch) // 2])
                    ask(batch[len(batch) // 2 :])

        for question in dict.fromkeys(questions):
            if problem := problem_of(*question):
                answers[question] = failure(*question[:2], error=problem)
        waiting = [question for question in dict.fromkeys(questions) if question not in answers]
        for batch in chunks(waiting, lambda question: question[0], self.chunk):
            ask(batch)
        if self.asker and self.asker.dry_run:  # Its stand-ins for replies must not pass for results.
            answers.update((one, failure(*one[:2], error="This was a dry run.", retryable=True)) for one in waiting)
        return Results(answers[question] for question in questions)


class StanceDetector(_Detector):
    """Says where each text's author stands on a target. With an LLM, `asker.usage` counts its calls and tokens."""

    folder: Path | None = None  # the model folder, if that is all that the answers depend on
    default_prompts = True

    def __init__(self, method: StanceMethod) -> None:
        super().__init__(method)
        self.method = method

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        *,
        device: Device = "auto",
        explain: Explain | None = None,
        llm: str | LLM | Asker | None = None,
        base_url: str | None = None,
        method: str | None = None,
        examples: Labelled[StanceExample] | Sequence[StanceExample] = (),
        shots: int | None = None,
        prompts: str | Path | Prompts | None = None,
        describe: Mapping[str, str] | None = None,
        escalate: float | None = None,
    ) -> Self:
        """Load the shipped model, `logic`, a model folder or an `llm`. The first use downloads the backbone.

        A LOGIC model can `explain`. An LLM's `method` is chain, chain-brief or direct; it is shown `shots` of the
        `examples`, and each target's definition in `describe`. With `escalate`, it gets only the rows on which the
        model's confidence is below that.
        """
        prompting = replace(_prompting(llm, base_url, method, examples, shots, prompts), describe=describe)
        detector = _made(cls, partial(load_stance, _portable(model), device, prompting, escalate, explain))
        detector.default_prompts = prompts is None
        if not (prompting.named or prompting.examples or prompts or describe) and escalate is None:
            detector.folder = ModelFolder.find(model or SHIPPED / "stance", "stance").path
        return detector

    def predict(
        self,
        texts: Iterable[Any],
        target: str | Iterable[Any] | None = None,
        *,
        targets: Iterable[str] | None = None,
        contexts: Iterable[Any] | None = None,
    ) -> Results[StanceResult]:
        """Judge texts on `target`, which is one for all or one per text; or judge every text on each of `targets`.

        `contexts` has the post that each text replies to, or None. Only an LLM can use them.
        """
        cleaned = _texts(texts)
        if (target is None) == (targets is None):
            raise InputError(
                "Give either target (one for all texts, or one per text) or targets (each for every text)."
            )
        if contexts is not None:
            self.require_context()
        parents = (
            [()] * len(cleaned) if contexts is None else [(one,) for one in _one_each(contexts, cleaned, "context")]
        )
        shared = [target] if isinstance(target, str) else targets
        questions: list[tuple[str | None, ...]]
        if shared is not None:
            checked = check_targets(shared)
            questions = [(text, one, *parent) for text, parent in zip(cleaned, parents, strict=True) for one in checked]
        else:
            each = _one_each(() if target is None else target, cleaned, "target")
            questions = [(text, one, *parent) for text, one, parent in zip(cleaned, each, parents, strict=True)]
        problem_of_text = cache(self._text_problem)
        return self._answer(
            questions,
            lambda text, target, *_: problem_of_text(text) or target_problem(target),
            self.method.predict,
            StanceResult,
        )

    def predict_examples(self, examples: Sequence[StanceExample]) -> Results[StanceResult]:
        """Judge labelled examples, without sight of their labels."""
        contexts = [one.context for one in examples]
        texts, targets = [one.text for one in examples], [one.target for one in examples]
        return self.predict(texts, targets, contexts=contexts if any(contexts) else None)

    def require_context(self) -> None:
        """Refuse context if the method would ignore it."""
        if not getattr(self.method, "reads_context", False):
            raise InputError(
                f"The method {self.description['method']} cannot use the post that a text replies to. "
                "Give --llm NAME, or leave out --context-column."
            )


class SpanFinder(_Detector):
    """Marks one task's spans."""

    def __init__(self, method: SpanMethod) -> None:
        super().__init__(method)
        self.method, self.task = method, method.task

    @classmethod
    def load(
        cls,
        task: str | Path | None = None,
        model: str | Path | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        device: Device = "auto",
        llm: str | LLM | Asker | None = None,
        base_url: str | None = None,
        method: str | None = None,
        examples: Labelled[SpanExample] | Sequence[SpanExample] = (),
        shots: int | None = None,
        prompts: str | Path | Prompts | None = None,
        apart: bool = False,
    ) -> Self:
        """Load `toxic`, `offensive`, `aspects`, `claims` or a model folder. Texts below `threshold` get no spans.

        An `llm` takes any task's TOML file too. Its `method` is direct or cot; it is shown the `shots` nearest of the
        `examples`, and with `apart` it is asked for each label in a call of its own.
        """
        prompting = replace(_prompting(llm, base_url, method, examples, shots, prompts), apart=apart)
        if model is None and task is not None and str(task) not in BUILT_IN and Path(task).is_dir():
            task, model = None, task
        named = None if task is None else Task.load(task)
        return _made(cls, partial(load_spans, named, _portable(model), threshold, device, prompting))

    def predict(self, texts: Iterable[Any]) -> Results[SpanResult]:
        """Mark each text."""
        questions = [(text,) for text in _texts(texts)]
        return self._answer(
            questions, self._text_problem, self.method.predict, partial(SpanResult, task=self.task.name)
        )


def check_targets(targets: Iterable[str]) -> list[str]:
    """Return the different targets of a run, or refuse them."""
    different = list(dict.fromkeys(_texts(targets)))
    if not 1 <= len(different) <= MOST_TARGETS:
        raise InputError(f"There are {len(different):,} targets. Give from 1 to {MOST_TARGETS:,} in one run.")
    for target in different:
        if problem := target_problem(target):
            raise InputError(f'{problem} Name a thing, a person or a claim, such as "nuclear power".')
    return [target for target in different if target]


def chunks(
    items: Iterable[Item], text_of: Callable[[Item], str | None], most: int = CHUNK_ITEMS
) -> Iterator[list[Item]]:
    """Cut items into runs of bounded size. The cuts depend on the texts alone, so a rerun makes the same ones.

    A method that takes more items than usual gets more characters too.
    """
    room = _CHUNK_CHARACTERS * max(1, most // CHUNK_ITEMS)
    chunk: list[Item] = []
    characters = 0
    for item in items:
        size = len(text_of(item) or "")
        if chunk and (len(chunk) == most or characters + size > room):
            yield chunk
            chunk, characters = [], 0
        chunk.append(item)
        characters += size
    if chunk:
        yield chunk


def _texts(values: Iterable[Any]) -> list[str | None]:
    if hasattr(values, "columns"):
        raise InputError('That is a whole data frame. Pass one column of it, such as frame["text"].')
    return [as_text(value) for value in ([values] if isinstance(values, str) else values)]


def _portable(name: str | Path | None) -> str | Path | None:
    return Path(name).resolve() if name is not None and Path(name, MANIFEST).exists() else name


def _one_each(values: Iterable[Any], texts: Sequence[object], what: str) -> list[str | None]:
    each = _texts(values)
    if len(each) != len(texts):
        other = ", or use targets=[...] to judge every text on each" * (what == "target")
        raise InputError(f"There are {len(texts):,} texts and {len(each):,} {what}s. Give one {what} per text{other}.")
    return each


def _prompting(
    llm: str | LLM | Asker | None,
    base_url: str | None,
    method: str | None,
    examples: Labelled[Example] | Sequence[Example],
    shots: int | None,
    prompts: str | Path | Prompts | None,
) -> Prompting:
    if base_url and not isinstance(llm, str):
        raise InputError("base_url goes with a model's name. Give llm=NAME, or put the address in LLM(...).")
    if isinstance(examples, str | Path):
        raise InputError("examples is a path. Read it with read_stance_labels or read_span_labels, and give that.")
    rows = examples.examples if isinstance(examples, Labelled) else examples
    chosen = LLM(llm, base_url) if isinstance(llm, str) else llm
    return Prompting(chosen, method, list(rows), shots, Prompts.load(prompts) if prompts else None)


def _made(kind: Callable[[Any], Detector], load: Callable[[], object]) -> Detector:
    detector = kind(load())
    detector._reload = partial(_made, kind, load)
    return detector
