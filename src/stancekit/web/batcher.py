"""One thread runs the models. Small requests share a batch, and large ones go a slice at a time between them."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Condition, Thread

from stancekit.corpus.jobs import Answer, Labeller, Question

# A slice is the longest that a small request waits for a large one: about a third of a second on a laptop.
_SLICE_TEXTS = 48
_SLICE_CHARACTERS = 5000
# Each slice ends with cores standing idle, so slices are larger once small requests have stopped coming.
_QUIET_SECONDS, _QUIET_FACTOR = 5, 4
_LINGER_SECONDS = 0.03
_SMALL_TURNS = 4


@dataclass(eq=False)
class Work:
    """Some questions for one labeller, with their places in the request that they come from."""

    labeller: Labeller
    places: list[int]
    questions: list[Question]
    done: Future[list[Answer]] = field(default_factory=Future)

    @property
    def characters(self) -> int:
        """How long the texts are together."""
        return sum(len(question.text or "") for question in self.questions)


def in_order(works: Sequence[Work]) -> list[Answer]:
    """Return finished slices' answers in the order in which they were asked."""
    answers = {place: answer for work in works for place, answer in zip(work.places, work.done.result(), strict=True)}
    return [answers[place] for place in range(len(answers))]


class Batcher:
    """Answers work from any thread."""

    def __init__(self) -> None:
        self._small: deque[Work] = deque()
        self._large: deque[Work] = deque()
        self._changed = Condition()
        self._closed = False
        self._expected = self._turns = 0
        self._busy_until = 0.0
        self._thread = Thread(target=self._serve, name="stancekit-models", daemon=True)

    def start(self) -> None:
        """Begin."""
        self._thread.start()

    def submit(self, labeller: Labeller, questions: Sequence[Question], *, awaited: bool) -> Iterator[Work]:
        """Queue questions a slice at a time, as each is asked for. A slice's texts are about as long as each other.

        Questions that someone has `awaited` are a small request if they fit one slice of the usual size.
        """
        lengths = [len(question.text or "") for question in questions]
        small = awaited and len(lengths) <= _SLICE_TEXTS and (len(lengths) == 1 or sum(lengths) <= _SLICE_CHARACTERS)
        waiting = deque(sorted(range(len(lengths)), key=lengths.__getitem__))
        while waiting:
            factor = 1 if time.monotonic() < self._busy_until else _QUIET_FACTOR
            places = [waiting.popleft()]
            room = factor * _SLICE_CHARACTERS - lengths[places[0]]
            while waiting and len(places) < factor * _SLICE_TEXTS and (room := room - lengths[waiting[0]]) >= 0:
                places.append(waiting.popleft())
            yield self._queue(Work(labeller, places, [questions[place] for place in places]), small=small)

    def close(self) -> None:
        """Drop what is waiting, and finish the batch in hand."""
        with self._changed:
            self._closed = True
            for work in (*self._small, *self._large):
                work.done.cancel()
            self._changed.notify()
        self._thread.join()

    def _queue(self, work: Work, *, small: bool) -> Work:
        with self._changed:
            if small:
                self._busy_until = time.monotonic() + _QUIET_SECONDS
            if self._closed:
                work.done.cancel()
            else:
                (self._small if small else self._large).append(work)
                self._changed.notify()
        return work

    def _serve(self) -> None:
        while (batch := self._next()) is not None:
            if not (batch := [work for work in batch if work.done.set_running_or_notify_cancel()]):
                continue
            try:
                answers = iter(batch[0].labeller.answer([question for work in batch for question in work.questions]))
            except Exception as error:  # It belongs to those who asked, and this thread must go on for the others.
                for work in batch:
                    work.done.set_exception(error)
            else:
                with self._changed:  # Those who asked meanwhile are counted before any of these can ask again.
                    self._expected = len(self._small) + (len(batch) if self._turns else 0)
                for work in batch:
                    work.done.set_result([next(answers) for _ in work.questions])

    def _next(self) -> list[Work] | None:
        with self._changed:
            # The clients of the last batch are likely about to ask again. Starting without them would split them
            # into small batches that take turns for ever.
            self._changed.wait_for(lambda: len(self._small) >= self._expected or self._closed, _LINGER_SECONDS)
            self._changed.wait_for(lambda: self._small or self._large or self._closed)
            if self._closed:
                return None
            if self._large and (not self._small or self._turns >= _SMALL_TURNS):
                self._turns = 0
                return [self._large.popleft()]
            self._turns += 1
            return self._gather()

    def _gather(self) -> list[Work]:
        """Take the oldest small request, and those behind it for the same labeller, up to a slice."""
        batch, texts, characters = [], 0, 0
        for work in self._small:
            if texts >= _SLICE_TEXTS or characters >= _SLICE_CHARACTERS:
                break
            if work.labeller is self._small[0].labeller:
                batch.append(work)
                texts, characters = texts + len(work.questions), characters + work.characters
        for work in batch:
            self._small.remove(work)
        return batch
