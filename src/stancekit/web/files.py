"""The routes that take a file, run a job over it, and hand back its result and report."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response

from stancekit.analysis import Report, Scope
from stancekit.analysis.cards import LONGEST_SHOWN
from stancekit.corpus.columns import STANCE_COLUMNS, span_columns
from stancekit.corpus.files import make_plan
from stancekit.corpus.reading import read_table
from stancekit.corpus.record import record_path
from stancekit.corpus.table import ReadOptions
from stancekit.errors import InputError
from stancekit.screening import as_text
from stancekit.web.guard import Guard, bounded, reply
from stancekit.web.jobs import Job, Jobs, Upload
from stancekit.web.methods import Methods
from stancekit.web.schemas import JobRequest
from stancekit.web.texts import as_cards

READING = ("sheet", "encoding", "text_column")
REPORTING = ("by", "time", "period", "date_order", "unit", "author", "weight")
_PREVIEW_ROWS = 8
Value = TypeVar("Value")


class FileRoutes:
    """Reading a file takes a while, so it happens off the loop that answers requests."""

    def __init__(self, methods: Methods, jobs: Jobs, guard: Guard) -> None:
        self._methods, self._jobs, self._guard = methods, jobs, guard

    async def upload_file(self, request: Request) -> Response:
        """Upload a file as the body. The extension of `name` gives its format."""
        sheet, encoding, named = (request.query_params.get(name) or None for name in READING)
        path = self._jobs.new_path(request.query_params.get("name", "texts"))
        try:
            with path.open("wb") as file:
                async for chunk in bounded(request, self._guard.upload_bytes):
                    file.write(chunk)
            table = await self._apart(read_table, path, ReadOptions(None, encoding, sheet, [named] if named else []))
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        table, text = replace(table, name=path.name), None
        with suppress(InputError):
            text = str(await self._apart(table.text_column, named))
        facts = {"rows": table.count, "columns": list(table.columns), "text_column": text, "notes": list(table.notes)}
        return reply({"id": self._jobs.keep(Upload(path, table)), **facts}, 201)

    async def start_job(self, request: Request) -> Response:
        """Start labelling an uploaded file."""
        body = await self._guard.parse(request, JobRequest)
        upload, stance = self._jobs.upload(body.file), bool(body.targets or body.target_column)
        tasks = list(dict.fromkeys(body.tasks))
        if not stance and not tasks:
            raise InputError("There is nothing to look for. Name a target or a task.")
        for task in tasks:
            self._methods.loaded(task)
        plan = await self._apart(
            make_plan, upload.table, body.text_column, body.targets or None, body.target_column, body.prefix
        )
        plan.added([STANCE_COLUMNS] * stance + [span_columns(task, polarity=False) for task in tasks])
        return self._status(self._jobs.start(upload, plan, [*[None] * stance, *tasks], body.format), 202)

    async def get_job(self, request: Request) -> Response:
        """Say how far a job has come."""
        return self._status(request.path_params["id"], 200)

    async def delete_job(self, request: Request) -> Response:
        """Stop a job, and remove its result."""
        self._jobs.delete(request.path_params["id"])
        return Response(status_code=204)

    async def get_result(self, request: Request) -> Response:
        """Download the labelled file."""
        out = self._finished(request).out
        return FileResponse(out, filename=out.name, media_type="application/octet-stream")

    async def get_record(self, request: Request) -> Response:
        """Download the run record, which belongs beside the labelled file."""
        record = record_path(self._finished(request).out)
        return FileResponse(record, filename=record.name, media_type="application/json")

    async def get_report(self, request: Request) -> Response:
        """Download the report. `by` may be given several times."""
        job, query = self._finished(request), request.query_params
        given: dict[str, Any] = {name: query[name] for name in REPORTING if query.get(name)}
        given["by"] = [name for name in query.getlist("by") if name]
        scope = Scope(**given)
        markup = await self._apart(lambda: Report.read(job.out, scope).to_html())
        return HTMLResponse(markup, headers={"Content-Disposition": 'attachment; filename="report.html"'})

    async def preview(self, request: Request) -> Response:
        """Return a job's first rows, highlighted."""
        job = self._finished(request)
        rows = await self._apart(lambda: list(islice(read_table(job.out).rows(), _PREVIEW_ROWS)))
        texts = [as_text(job.plan.text.of(row)) or "" for row in rows]
        return HTMLResponse(await self._apart(as_cards, rows, texts, LONGEST_SHOWN))

    async def _apart(self, function: Callable[..., Value], *arguments: object) -> Value:
        try:
            return await run_in_threadpool(partial(function, *arguments))
        except InputError as error:
            raise InputError(self._jobs.without_paths(error)) from None

    def _finished(self, request: Request) -> Job:
        job = self._jobs.job(request.path_params["id"])
        if job.state != "done":
            raise HTTPException(409, job.error or f"The job is {job.state}. Ask again when its state is done.")
        return job

    def _status(self, name: str, status: int) -> Response:
        job = self._jobs.job(name)
        progress = {"state": job.state, "done": min(int(job.done), job.plan.count), "rows": job.plan.count}
        summary = {"error": job.error, "counts": job.summary.counts, "errors": job.summary.errors}
        return reply({"id": name, **progress, **summary}, status)
