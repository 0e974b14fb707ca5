"""What the library returns: frozen results, and a sequence of them that becomes a data frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from stancekit.highlight import as_html

Label = Literal["favor", "against", "none"]
LABELS: tuple[Label, ...] = ("favor", "against", "none")

_NOTEBOOK_ROWS = 30


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the untouched text, in half-open code-point positions: `text[start:end] == span.text`."""

    start: int
    end: int
    text: str
    label: str
    score: float = 1.0
    polarity: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the span as output files hold it."""
        cells = {"start": self.start, "end": self.end, "text": self.text, "label": self.label, "score": self.score}
        return cells if self.polarity is None else cells | {"polarity": self.polarity}


@dataclass(frozen=True, slots=True)
class Pair:
    """A link between two of a result's spans, by index. `source` is None for an argument that has no target."""

    source: int | None
    to: int
    label: str

    def to_dict(self) -> dict[str, Any]:
        """Return the pair as output files hold it."""
        return {"from": self.source, "to": self.to, "label": self.label}


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a part of a row's work has no result, and whether another try could give one."""

    error: str
    retryable: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """One step of an LLM's reasoning."""

    name: str
    text: str

    def to_dict(self) -> dict[str, Any]:
        """Return the step as output files hold it."""
        return {"name": self.name, "text": self.text}


@dataclass(frozen=True, slots=True)
class StanceResult:
    """Where one text's author stands on one target.

    With an `error` there is no label, and `retryable` says whether another try could give one. Only a chain has
    `steps`, and only a cascade of two methods says which one a row was `answered_by`.
    """

    text: str | None
    target: str | None
    label: Label | None = None
    probabilities: Mapping[Label, float] | None = None
    evidence: tuple[Span, ...] | None = None
    rationale: str | None = None
    error: str | None = None
    retryable: bool = False
    steps: tuple[Step, ...] | None = None
    answered_by: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the columns that this result adds to its row."""
        return {
            "stance_target": self.target,
            "stance_label": self.label,
            **{f"stance_p_{label}": self.probabilities[label] if self.probabilities else None for label in LABELS},
            "stance_evidence": _dicts(self.evidence),
            "stance_rationale": self.rationale,
            **_present(stance_steps=_dicts(self.steps), stance_answered_by=self.answered_by),
            "stance_error": self.error,
        }

    def _repr_html_(self) -> str:
        verdict = f"{self.label} {self.probabilities[self.label]:.0%}" if self.label and self.probabilities else None
        heading = f"{self.target}: {self.error or verdict or self.label}"
        return as_html(heading, self.text or "", _dicts(self.evidence) or [], named=False)


@dataclass(frozen=True, slots=True)
class SpanResult:
    """One text's spans for one task. `score` is the probability that it has any.

    With an `error` the spans are None, and `retryable` says whether another try could give them. Only an LLM has a
    `rationale`, and a count of the quotes that were `dropped` because the text does not hold them.
    """

    text: str | None
    task: str
    spans: tuple[Span, ...] | None = None
    score: float | None = None
    pairs: tuple[Pair, ...] | None = None
    error: str | None = None
    retryable: bool = False
    rationale: str | None = None
    dropped: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the columns that this result adds to its row."""
        cells: dict[str, Any] = {"spans": _dicts(self.spans), "score": self.score, "pairs": _dicts(self.pairs)}
        cells |= _present(rationale=self.rationale, dropped=self.dropped) | {"error": self.error}
        return {f"{self.task}_{name}": value for name, value in cells.items()}

    def _repr_html_(self) -> str:
        verdict = "" if self.score is None else f"{self.score:.0%}"
        return as_html(f"{self.task}: {self.error or verdict}", self.text or "", _dicts(self.spans) or [], named=True)


Result = TypeVar("Result", StanceResult, SpanResult)


class Results(Sequence[Result]):
    """Results in input order."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._results: tuple[Result, ...] = tuple(results)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results[Result]": ...
    def __getitem__(self, index: int | slice) -> "Result | Results[Result]":
        return Results(self._results[index]) if isinstance(index, slice) else self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._results == tuple(other)

    def __repr__(self) -> str:
        more = f", and {len(self) - 3:,} more" if len(self) > 3 else ""
        return f"Results([{', '.join(map(repr, self._results[:3]))}{more}])"

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each text with the columns that the command line would add."""
        return [{"text": result.text, **result.to_dict()} for result in self._results]

    def to_pandas(self) -> Any:
        """Return a pandas data frame."""
        import pandas

        return pandas.DataFrame(self.to_dicts())

    def to_polars(self) -> Any:
        """Return a Polars data frame."""
        import polars

        return polars.DataFrame(self.to_dicts(), infer_schema_length=None)

    def _repr_html_(self) -> str:
        shown = "".join(result._repr_html_() for result in self._results[:_NOTEBOOK_ROWS])
        return shown + (f"<p>and {len(self) - _NOTEBOOK_ROWS:,} more</p>" if len(self) > _NOTEBOOK_ROWS else "")


def rounded_shares(shares: Iterable[float]) -> tuple[Label, dict[Label, float]]:
    """Return the likeliest label, and the three probabilities rounded so that they still sum to 1."""
    exact = dict(zip(LABELS, shares, strict=True))
    label = max(LABELS, key=exact.__getitem__)
    by_label = {one: round(share, 6) for one, share in exact.items()}
    by_label[label] = round(1 - sum(share for other, share in by_label.items() if other != label), 6)
    return label, by_label


def _present(**cells: Any) -> dict[str, Any]:
    return {name: value for name, value in cells.items() if value is not None}


def _dicts(items: Sequence[Span | Pair | Step] | None) -> list[dict[str, Any]] | None:
    return None if items is None else [item.to_dict() for item in items]
