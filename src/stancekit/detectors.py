"""The two public classes. They put the same checks and the same care for failures around every method."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

from stancekit.errors import InputError, StancekitError
from stancekit.loading import load_spans, load_stance
from stancekit.models.runtime import Device
from stancekit.results import Result, Results, SpanResult, StanceResult
from stancekit.screening import as_text, target_problem, text_problem
from stancekit.spans.method import SpanMethod
from stancekit.spans.task import BUILT_IN
from stancekit.stance.method import StanceMethod

MOST_TARGETS = 1000
# A chunk bounds the memory of a call, and the work that a crash can lose: a few seconds on a laptop.
_CHUNK_ITEMS = 1024
_CHUNK_CHARACTERS = 80_000

Item = TypeVar("Item")
Question = TypeVar("Question", bound=tuple[Any, ...])


class _Detector:
    def __init__(self, method: object) -> None:
        self.description: dict[str, Any] = getattr(method, "description", None) or {"method": type(method).__name__}
        self._reload: Callable[[], Self] | None = None

    def _text_problem(self, text: str | None) -> str | None:
        return text_problem(text, english_only=self.description.get("english_only", False))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A compiled network cannot be pickled, so another process loads it again by name.
        return (self._reload, ()) if self._reload else super().__reduce_ex__(protocol)


class StanceDetector(_Detector):
    """Says where each text's author stands on a target."""

    def __init__(self, method: StanceMethod) -> None:
        super().__init__(method)
        self.method = method

    @classmethod
    def load(cls, model: str | Path | None = None, *, device: Device = "auto") -> Self:
        """Load the shipped model or a model folder. The first use downloads the backbone."""
        detector = cls(load_stance(model, device))
        detector._reload = partial(cls.load, _portable(model), device=device)
        return detector

    def predict(
        self, texts: Iterable[Any], target: str | Iterable[Any] | None = None, *, targets: Iterable[str] | None = None
    ) -> Results[StanceResult]:
        """Judge texts on `target`, which is one for all or one per text; or judge every text on each of `targets`."""
        cleaned = _texts(texts)
        if (target is None) == (targets is None):
            raise InputError(
                "Give either target (one for all texts, or one per text) or targets (each for every text)."
            )
        shared = [target] if isinstance(target, str) else targets
        questions: list[tuple[str | None, str | None]]
        if shared is not None:
            checked = check_targets(shared)
            questions = [(text, one) for text in cleaned for one in checked]
        else:
            each = _texts(() if target is None else target)
            if len(each) != len(cleaned):
                raise InputError(
                    f"There are {len(cleaned):,} texts and {len(each):,} targets. Give one target per text, "
                    "or use targets=[...] to judge every text on each."
                )
            questions = list(zip(cleaned, each, strict=True))
        problem_of_text = cache(self._text_problem)
        return _answer(
            questions,
            lambda text, target: problem_of_text(text) or target_problem(target),
            self.method.predict,
            StanceResult,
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
        threshold: float = 0.5,
        device: Device = "auto",
    ) -> Self:
        """Load `toxic`, `offensive`, `aspects`, `claims` or a model folder. Texts below `threshold` get no spans."""
        finder = cls(load_spans(task, model, threshold, device))
        by_name = (_portable(task), None) if model is None else (None, _portable(model))
        finder._reload = partial(cls.load, *by_name, threshold=threshold, device=device)
        return finder

    def predict(self, texts: Iterable[Any]) -> Results[SpanResult]:
        """Mark each text."""
        questions = [(text,) for text in _texts(texts)]
        return _answer(questions, self._text_problem, self.method.predict, partial(SpanResult, task=self.task.name))


def check_targets(targets: Iterable[str]) -> list[str]:
    """Return the different targets of a run, or refuse them."""
    different = list(dict.fromkeys(_texts(targets)))
    if not 1 <= len(different) <= MOST_TARGETS:
        raise InputError(f"There are {len(different):,} targets. Give from 1 to {MOST_TARGETS:,} in one run.")
    for target in different:
        if problem := target_problem(target):
            raise InputError(f'{problem} Name a thing, a person or a claim, such as "nuclear power".')
    return [target for target in different if target]


def chunks(items: Iterable[Item], text_of: Callable[[Item], str | None]) -> Iterator[list[Item]]:
    """Cut items into runs of bounded size. The cuts depend on the texts alone, so a rerun makes the same ones."""
    chunk: list[Item] = []
    characters = 0
    for item in items:
        size = len(text_of(item) or "")
        if chunk and (len(chunk) == _CHUNK_ITEMS or characters + size > _CHUNK_CHARACTERS):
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
    return name if name is None or str(name) in BUILT_IN or not Path(name).exists() else Path(name).resolve()


def _answer(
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
                answers[batch[0]] = failure(*batch[0], error=f"{type(error).__name__}: {error}", retryable=True)
            else:
                ask(batch[: len(batch) // 2])
                ask(batch[len(batch) // 2 :])

    for question in dict.fromkeys(questions):
        if problem := problem_of(*question):
            answers[question] = failure(*question, error=problem)
    for batch in chunks([question for question in dict.fromkeys(questions) if question not in answers], lambda q: q[0]):
        ask(batch)
    return Results(answers[question] for question in questions)
