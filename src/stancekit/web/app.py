"""The app behind `stancekit serve`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from stancekit.web import schemas
from stancekit.web.batcher import Batcher
from stancekit.web.files import READING, REPORTING, FileRoutes
from stancekit.web.guard import Guard, page, reply
from stancekit.web.jobs import Jobs
from stancekit.web.methods import Methods
from stancekit.web.schemas import Operation
from stancekit.web.texts import TextRoutes

_BYTES = "application/octet-stream"


def labelling_app(methods: Methods | None = None, *, guard: Guard | None = None) -> ASGIApp:
    """Return the page and the API as an ASGI app. By default it has the shipped models, and answers only loopback."""
    offered, limits, batcher = methods or Methods(), guard or Guard(), Batcher()
    jobs = Jobs(offered, batcher, limits.waiting_jobs)
    texts, files = TextRoutes(offered, batcher, limits), FileRoutes(offered, jobs, limits)

    async def get_offer(_: Request) -> Response:
        """List the tasks that this server has."""
        return reply({"version": version("stancekit"), "tasks": offered.tasks})

    operations = [
        Operation("GET", "/api", get_offer, reply=schemas.Offer),
        Operation("POST", "/api/stance", texts.stance, schemas.StanceRequest, schemas.StanceReply),
        Operation("POST", "/api/spans", texts.spans, schemas.SpansRequest, schemas.SpansReply),
        Operation("POST", "/api/files", files.upload_file, _BYTES, schemas.FileReply, 201, ("name", *READING)),
        Operation("POST", "/api/jobs", files.start_job, schemas.JobRequest, schemas.JobReply, 202),
        Operation("GET", "/api/jobs/{id}", files.get_job, reply=schemas.JobReply),
        Operation("DELETE", "/api/jobs/{id}", files.delete_job, status=204),
        Operation("GET", "/api/jobs/{id}/result", files.get_result, reply=_BYTES),
        Operation("GET", "/api/jobs/{id}/record", files.get_record, reply="application/json"),
        Operation("GET", "/api/jobs/{id}/report", files.get_report, reply="text/html", query=REPORTING),
    ]

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        batcher.start()
        try:
            yield
        finally:
            batcher.close()
            jobs.close()

    routes = [
        Route("/", lambda _: page("serve", tasks=offered.tasks, upload_bytes=limits.upload_bytes)),
        Route("/openapi.json", lambda _: reply(schemas.openapi(operations, token=limits.token is not None))),
        Route("/page/text", texts.cards, methods=["POST"]),
        Route("/page/jobs/{id}", files.preview),
        *(Route(one.path, one.handler, methods=[one.method]) for one in operations),
    ]
    return limits.protect(routes, lifespan)
