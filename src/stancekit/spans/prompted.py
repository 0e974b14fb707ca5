"""Spans from an LLM, for any task, with no training: asked directly or after a chain of thought."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from stancekit.errors import InputError
from stancekit.examples import SpanExample, text_digest
from stancekit.llm.asking import Answer, Asker, unreadable
from stancekit.llm.chat import Request, conversation
from stancekit.llm.forms import as_data
from stancekit.llm.shots import NearestShots
from stancekit.llm.wording import SpanPrompts, digest, fill
from stancekit.models.tokens import cover
from stancekit.models.words import read
from stancekit.results import Failure, Pair, Span, SpanResult
from stancekit.spans.quotes import Found, Link, ground, links_of
from stancekit.spans.replies import JsonReplies, LineReplies
from stancekit.spans.task import Task

STYLES = ("direct", "cot")
WINDOW_WORDS = 240  # punctuation marks included
_TOKENS_PER_ITEM = 32


@dataclass(frozen=True)
class Window:
    """A stretch of a text, and the part of it whose spans it answers for. The rest is shared with its neighbours."""

    start: int
    text: str
    words: int
    own: range


def windows_of(text: str) -> list[Window]:
    """Cut a text into overlapping stretches of whole words."""
    words = read(text).words.tolist()
    if len(words) <= WINDOW_WORDS:
        return [Window(0, text, len(words), range(len(text)))]
    cuts = cover(len(words), WINDOW_WORDS)
    edges = [0, *(words[(before.stop + after.start) // 2][0] for before, after in pairwise(cuts)), len(text)]
    return [
        Window(
            words[cut.start][0], text[words[cut.start][0] : words[cut.stop - 1][1]], cut.stop - cut.start, range(*own)
        )
        for cut, own in zip(cuts, pairwise(edges), strict=True)
    ]


class _Question:
    """One prompt: for the whole task or, when labels are asked for apart, for one of them."""

    def __init__(self, task: Task, prompts: SpanPrompts, reasoning: int) -> None:
        self._task, self._prompts, self._reasoning = task, prompts, reasoning
        self.replies = (JsonReplies if prompts.reply == "json" else LineReplies)(task, reasoning)
        defined = [(name, label.definition) for name, label in task.labels.items()]
        defined += list(task.pairs.labels.items()) if task.pairs and prompts.reply == "json" else []
        labels = "\n".join(fill(prompts.label, label=name, definition=definition) for name, definition in defined)
        self._slots = {"description": task.description, "labels": labels, "form": self.replies.outline()}

    def request(self, window: Window, examples: Sequence[SpanExample]) -> Request:
        prompts, most = self._prompts, _rounded_up(max(4, window.words // 2))
        shown = "".join(fill(prompts.example, text=as_data(one.text), answer=self.answer(one)) for one in examples)
        shown = shown and fill(prompts.examples, examples=shown)
        question = fill(prompts.question, text=as_data(window.text), examples=shown, **self._slots)
        return Request(
            conversation(fill(prompts.system, **self._slots), question + prompts.cot * bool(self._reasoning)),
            min(most, 40) * _TOKENS_PER_ITEM + len(window.text.encode(errors="replace")) // 2 + self._reasoning,
            self.replies.schema(_rounded_up(max(64, len(window.text))), most),
        )

    def answer(self, example: SpanExample) -> str:
        pairing = self._task.pairs
        if not pairing:
            example = SpanExample(
                example.text, tuple(one for one in example.spans or () if one.label in self._task.labels)
            )
        return self.replies.write(links_of(example, pairing.source if pairing else None))

    def read(self, answer: Answer | Failure) -> tuple[list[Link], str | None] | Failure:
        try:
            return answer if isinstance(answer, Failure) else self.replies.read(answer)
        except ValueError as error:
            return unreadable(error)


class PromptedSpans:
    """With `apart`, each label gets a call of its own and there are no pairs, as in the paper's ablation."""

    def __init__(
        self,
        asker: Asker,
        task: Task,
        prompts: SpanPrompts,
        style: str = "direct",
        *,
        examples: Sequence[SpanExample] = (),
        shots: int = 0,
        apart: bool = False,
    ) -> None:
        if style not in STYLES:
            raise InputError(f"There is no span method {style!r}. Name one of {', '.join(STYLES)}.")
        if shots and "{examples}" not in prompts.question:
            raise InputError("The prompts' spans.question has no place for the examples. Add {examples} to it.")
        self.asker, self.task = asker, task
        examples = [part for example in examples if shots for _, part in _parts(example)]
        self._shots = NearestShots(examples, shots)
        alone = [task.model_copy(update={"labels": {name: one}, "pairs": None}) for name, one in task.labels.items()]
        reasoning = prompts.reasoning_characters if style == "cot" else 0
        self._questions = [_Question(one, prompts, reasoning) for one in (alone if apart else [task])]
        self.chunk, self.extras = 2 * asker.chat.batch, ("rationale", "dropped") if reasoning else ("dropped",)
        self.seen = frozenset(text_digest(example.text) for example in examples)
        self.description = {
            "method": style,
            "task": task.name,
            **asker.chat.description,
            "prompts": digest(prompts, task),
            "shots": shots,
            "apart": apart,
            **({"examples": digest(examples)} if shots else {}),
        }

    def predict(self, texts: Sequence[str]) -> list[SpanResult]:
        """Mark each text. If any of its calls fails, a text has no result."""
        windows = [windows_of(text) for text in texts]
        flat = [window for some in windows for window in some]
        shown = self._shots.choose([window.text for window in flat])
        answers = [
            iter(self.asker.ask([question.request(*row) for row in zip(flat, shown, strict=True)]))
            for question in self._questions
        ]
        asked = list(zip(self._questions, answers, strict=True))
        return [
            self._result(text, [(window, question.read(next(its))) for window in some for question, its in asked])
            for text, some in zip(texts, windows, strict=True)
        ]

    def lessons(self, example: SpanExample) -> Iterator[tuple[Request, str]]:
        """Yield the requests that an example would get, each with its right reply."""
        for window, part in _parts(example):
            yield from ((question.request(window, ()), question.answer(part)) for question in self._questions)

    def _result(
        self, text: str, replies: Sequence[tuple[Window, tuple[list[Link], str | None] | Failure]]
    ) -> SpanResult:
        found: list[Found] = []
        thoughts, dropped = [], 0
        for window, reply in replies:
            if isinstance(reply, Failure):
                return SpanResult(text, self.task.name, error=reply.error, retryable=reply.retryable)
            thoughts.append(reply[1])
            for one in ground(window.text, reply[0], window.start):
                dropped += one.dropped
                anchor = one.to or one.source
                found += [one] if anchor and anchor.start in window.own else []
        spans, pairs = self._assemble(found)
        rationale = "\n".join(filter(None, thoughts)) or None
        return SpanResult(text, self.task.name, spans, None, pairs, rationale=rationale, dropped=dropped)

    def _assemble(self, found: Sequence[Found]) -> tuple[tuple[Span, ...], tuple[Pair, ...]]:
        def key(span: Span) -> tuple[int, int, str]:
            return span.start, span.end, span.label

        optional = self.task.pairs is not None and self.task.pairs.from_optional
        spans = {key(span): span for one in reversed(found) for span in (one.source, one.to) if span}
        number = {place: index for index, place in enumerate(sorted(spans))}
        labels: dict[tuple[int | None, int], str] = {}
        for one in found:
            if one.label and one.to and (one.source or optional):
                labels.setdefault((number[key(one.source)] if one.source else None, number[key(one.to)]), one.label)
        return tuple(spans[place] for place in number), tuple(Pair(*ends, label) for ends, label in labels.items())


def _rounded_up(size: int) -> int:
    """Return the next power of two. A server compiles each different form, so there should be few."""
    return 1 << (size - 1).bit_length()


def _parts(example: SpanExample) -> Iterator[tuple[Window, SpanExample]]:
    """Yield an example's windows, each with the spans and pairs that lie wholly in it."""
    if example.spans is None or not example.text.strip():
        return
    for window in windows_of(example.text):
        start, stop = window.start, window.start + len(window.text)
        inside = [at for at, span in enumerate(example.spans) if start <= span.start and span.end <= stop]
        number: dict[int | None, int | None] = {None: None, **{at: new for new, at in enumerate(inside)}}
        spans = [
            replace(span, start=span.start - start, end=span.end - start)
            for span in map(example.spans.__getitem__, inside)
        ]
        pairs = [
            Pair(number[pair.source], inside.index(pair.to), pair.label)
            for pair in example.pairs or ()
            if pair.source in number and pair.to in number
        ]
        yield window, SpanExample(window.text, tuple(spans), tuple(pairs))
