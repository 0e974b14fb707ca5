"""The app behind `stancekit audit`. Nothing that it sends depends on the model's answers or another coder's."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from stancekit.analysis import Audit
from stancekit.analysis.questions import choices_for
from stancekit.corpus.audits import Answer
from stancekit.web.guard import Guard, page, reply


class _Given(BaseModel, extra="forbid"):
    item: str
    label: str | None


class _More(BaseModel, extra="forbid"):
    rows: int


def audit_app(audit: Audit, *, coder: str = "coder", then: str = "", guard: Guard | None = None) -> ASGIApp:
    """Return one coder's page as an ASGI app. `then` is the command that it suggests at the end."""
    limits, one_at_a_time, asked = guard or Guard(), Lock(), cache(choices_for)

    async def locked(work: Callable[[], Any]) -> Response:
        def run() -> Response:
            with one_at_a_time:
                return reply(work() or {})

        return await run_in_threadpool(run)

    def state() -> dict[str, Any]:
        audit.file.refresh()
        items = [
            {"id": item.id, "text": item.text, "context": item.context, **asked(item.kind, item.subject)._asdict()}
            for item in audit.file.items.values()
        ]
        return {"items": items, "answers": list(audit.file.answers.get(coder, {}).items())}

    async def get_state(_: Request) -> Response:
        return await locked(state)

    async def answer(request: Request) -> Response:
        given = await limits.parse(request, _Given)
        return await locked(lambda: audit.file.append([Answer(item=given.item, coder=coder, label=given.label)]))

    async def add_rows(request: Request) -> Response:
        more = await limits.parse(request, _More)
        return await locked(lambda: {"added": audit.add(more.rows)})

    return limits.protect(
        [
            Route("/", lambda _: page("audit", name=audit.file.path.name, coder=coder, then=then)),
            Route("/api/state", get_state),
            Route("/api/answers", answer, methods=["POST"]),
            Route("/api/rows", add_rows, methods=["POST"]),
        ]
    )
