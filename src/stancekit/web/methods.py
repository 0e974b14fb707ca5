"""The methods that a server offers."""

from collections.abc import Callable, Sequence
from threading import Lock

from stancekit.corpus.jobs import Labeller
from stancekit.corpus.table import listing
from stancekit.detectors import SpanFinder, StanceDetector
from stancekit.errors import InputError
from stancekit.spans.task import BUILT_IN


class Methods:
    """A stance detector, or what loads one, and ready finders. Loading waits for the first request that needs it.

    `load_task` loads a built-in task by its name, where no finder has that task. With None, only the finders serve.
    """

    def __init__(
        self,
        stance: StanceDetector | Callable[[], StanceDetector] = StanceDetector.load,
        finders: Sequence[SpanFinder] = (),
        *,
        load_task: Callable[[str], SpanFinder] | None = SpanFinder.load,
    ) -> None:
        self._load_stance, self._load_task = stance, load_task
        self._ready: dict[str | None, Labeller] = {finder.task.name: Labeller(finder) for finder in finders}
        self.tasks = list(dict.fromkeys([*(BUILT_IN if load_task else ()), *(one.task.name for one in finders)]))
        if isinstance(stance, StanceDetector):
            self._ready[None] = Labeller(stance)
        self._loading = Lock()

    def loaded(self, task: str | None) -> Labeller | None:
        """Return a task's labeller, or for None the stance detector's, if it is ready. A task is never a path."""
        if task is not None and task not in self.tasks:
            raise InputError(f"There is no task {task[:60]!r} here. Name one of: {listing(self.tasks)}.")
        return self._ready.get(task)

    def load(self, task: str | None) -> Labeller:
        """Return the labeller, after loading it if need be."""
        if not self.loaded(task):
            with self._loading:
                if task not in self._ready:
                    self._ready[task] = Labeller(self._detector(task))
        return self._ready[task]

    def _detector(self, task: str | None) -> StanceDetector | SpanFinder:
        if task is None:
            return self._load_stance if isinstance(self._load_stance, StanceDetector) else self._load_stance()
        assert self._load_task
        return self._load_task(task)
