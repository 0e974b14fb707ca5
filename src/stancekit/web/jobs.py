"""Uploaded files and the runs over them, in a private folder that goes when the server stops."""

import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from starlette.exceptions import HTTPException

from stancekit.corpus.jobs import Answer, Labeller, Plan
from stancekit.corpus.run import Batch, Run, Summary
from stancekit.corpus.source import format_suffix
from stancekit.corpus.table import Table
from stancekit.errors import StancekitError
from stancekit.web.batcher import Batcher, in_order
from stancekit.web.guard import too_busy
from stancekit.web.methods import Methods

KEPT = 20
State = Literal["waiting", "running", "done", "failed"]
Held = TypeVar("Held")


@dataclass
class Upload:
    """A file that has been read and checked."""

    path: Path
    table: Table


@dataclass
class Job:
    """A run over an upload. `done` counts its finished rows."""

    upload: Upload
    plan: Plan
    out: Path
    state: State = "waiting"
    done: float = 0
    error: str | None = None
    summary: Summary = field(default_factory=Summary)
    cancelled: bool = False

    @property
    def active(self) -> bool:
        """Whether it has yet to end."""
        return self.state in ("waiting", "running")


class Jobs:
    """Runs one job at a time, and keeps the latest uploads and results. Each goes by a name that cannot be guessed."""

    def __init__(self, methods: Methods, batcher: Batcher, most_waiting: int) -> None:
        self._methods, self._batcher, self._most_waiting = methods, batcher, most_waiting
        self._folder = tempfile.TemporaryDirectory(prefix="stancekit-")
        self._runner = ThreadPoolExecutor(1, "stancekit-jobs")
        self._uploads: dict[str, Upload] = {}
        self._jobs: dict[str, Job] = {}

    def new_path(self, name: str) -> Path:
        """Return a path in a new folder, under what is safe of a name that a client gave."""
        safe = re.sub(r"[^\w. ()-]", "_", re.split(r"[/\\]", name)[-1]).strip(". ")[-60:].lstrip(". ")
        folder = Path(self._folder.name) / secrets.token_urlsafe(16)
        folder.mkdir()
        return folder / (safe or "texts.txt")

    def without_paths(self, message: object) -> str:
        """Return a message in which each file goes by its own name."""
        return re.sub(re.escape(self._folder.name) + r"[/\\][\w-]+[/\\]?", "", str(message))

    def keep(self, upload: Upload) -> str:
        """Hold an upload, and return its id."""
        self._uploads[upload.path.parent.name] = upload
        for name, old in list(self._uploads.items())[:-KEPT]:
            if not any(job.upload is old and job.active for job in self._jobs.values()):
                shutil.rmtree(self._uploads.pop(name).path.parent)
        return upload.path.parent.name

    def upload(self, name: str) -> Upload:
        """Find an upload."""
        return _found(self._uploads, name, "file")

    def job(self, name: str) -> Job:
        """Find a job."""
        return _found(self._jobs, name, "job")

    def start(self, upload: Upload, plan: Plan, tasks: Sequence[str | None], kind: str) -> str:
        """Queue a job, and return its id. Among its tasks, None is stance."""
        if sum(job.active for job in self._jobs.values()) >= self._most_waiting:
            raise too_busy("unfinished jobs", self._most_waiting)
        stem = upload.path.name.removesuffix(".gz")
        stem = stem[: len(stem) - len(format_suffix(upload.path))]
        job = Job(upload, plan, self.new_path(f"{stem}-labelled.{kind}"))
        self._jobs[job.out.parent.name] = job
        for name in [name for name, old in self._jobs.items() if not old.active][:-KEPT]:
            self.delete(name)
        self._runner.submit(self._run, job, tasks)
        return job.out.parent.name

    def delete(self, name: str) -> None:
        """Stop a job, and remove its result."""
        job = self.job(name)
        job.cancelled = True
        del self._jobs[name]
        if not job.active:
            shutil.rmtree(job.out.parent, ignore_errors=True)

    def close(self) -> None:
        """Stop every job, and remove every file."""
        for job in self._jobs.values():
            job.cancelled = True
        self._runner.shutdown()
        self._folder.cleanup()

    def _run(self, job: Job, tasks: Sequence[str | None]) -> None:
        finished = 0.0

        def advance(rows: float) -> None:
            nonlocal finished
            job.done = finished = finished + rows

        try:
            if not job.cancelled:
                job.state = "running"
                labellers = [self._methods.load(task) for task in tasks]
                job.summary = Run(job.plan, labellers, _BetweenRequests(self._batcher, job), advance).save(job.out)
                job.done, job.state = job.plan.count, "done"
        except Exception as error:  # No one else would hear of it.
            job.error = self.without_paths(error if isinstance(error, StancekitError) else repr(error))
            job.state = "failed"
        if job.cancelled:
            shutil.rmtree(job.out.parent, ignore_errors=True)


class _BetweenRequests:
    """A run's executor that hands the batcher one slice at a time."""

    wave = 1

    def __init__(self, batcher: Batcher, job: Job) -> None:
        self._batcher, self._job = batcher, job

    def map(self, labellers: Sequence[Labeller], batches: Sequence[Batch]) -> Iterator[tuple[int, list[Answer]]]:
        for number, (who, questions) in enumerate(batches):
            works = []
            for work in self._batcher.submit(labellers[who], questions, awaited=False):
                works.append(work)
                self._job.done += len(work.done.result()) / len(labellers)
                if self._job.cancelled:
                    raise CancelledError
            yield number, in_order(works)


def _found(held: dict[str, Held], name: str, what: str) -> Held:
    if name not in held:
        raise HTTPException(
            404, f"There is no such {what}. The server keeps the last {KEPT} while it runs; send it again."
        )
    return held[name]
