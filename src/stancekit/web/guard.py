"""Who may use a page, and how much at once."""

import hashlib
import hmac
import ipaddress
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stancekit.analysis.markup import asset, policy, render
from stancekit.corpus.formats.values import as_json
from stancekit.errors import InputError, StancekitError

Body = TypeVar("Body", bound=BaseModel)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Guard:
    """A page's token and limits. Without a token, it answers only under a loopback name."""

    token: str | None = None
    body_bytes: int = 2_000_000
    upload_bytes: int = 200_000_000
    open_requests: int = 128
    waiting_texts: int = 4096
    waiting_jobs: int = 4

    def protect(self, routes: Sequence[Route], lifespan: Callable[[Starlette], Any] | None = None) -> ASGIApp:
        """Return an app of these routes, in which every request passes the guard and every failure is JSON."""
        kinds = (HTTPException, StancekitError, OSError, ClientDisconnect)
        return _Gate(
            self, Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, _failure), lifespan=lifespan)
        )

    async def parse(self, request: Request, kind: type[Body]) -> Body:
        """Read a JSON body."""
        body = b"".join([chunk async for chunk in bounded(request, self.body_bytes)])
        try:
            return kind.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))[:80] or "The body"
            raise InputError(f"{where}: {first['msg']}. Send JSON as /openapi.json describes it.") from None


async def bounded(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yield a body, and refuse it as soon as it is declared or found to be over the limit."""
    refusal = HTTPException(413, f"The request is over the limit of {limit:,} bytes. Send it in smaller parts.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    async for chunk in request.stream():
        if (limit := limit - len(chunk)) < 0:
            raise refusal
        yield chunk


def too_busy(what: str, limit: int) -> HTTPException:
    """Return the refusal of one more than a queue holds."""
    return HTTPException(429, f"The limit of {limit:,} {what} is reached. Try again shortly.", {"Retry-After": "1"})


def reply(value: object, status: int = 200) -> Response:
    """Return JSON. Half of a broken emoji becomes its escape."""
    return Response(as_json(value).encode("utf-8", "backslashreplace"), status, media_type="application/json")


def page(name: str, /, **values: Any) -> Response:
    """Return a page of this package, which runs its own script and talks only to its own server."""
    script = asset("client.js", __package__) + asset(f"{name}.js", __package__)
    markup = render(f"{name}.html", package=__package__, script=script, css=asset("pages.css", __package__), **values)
    return HTMLResponse(markup, headers={"Content-Security-Policy": policy(script, "connect-src 'self'")})


class _Gate:
    def __init__(self, guard: Guard, app: ASGIApp) -> None:
        self._guard, self._app = guard, app
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        try:
            answer = self._admit(request) or self._app
        except HTTPException as refusal:
            answer = _failure(request, refusal)
        self._open += 1
        try:
            await answer(scope, receive, with_headers)
        finally:
            self._open -= 1

    def _admit(self, request: Request) -> Response | None:
        """Refuse a request, or answer it here, or return None to let it through."""
        headers, token = request.headers, self._guard.token
        host = headers.get("host", "").lower()
        # A site can point a name of its own at this machine, and its pages then count as this server's.
        if token is None and not _is_loopback(host):
            raise HTTPException(403, f"The host is {host[:80]!r}. Open this page as 127.0.0.1 or localhost.")
        front_door = request.method == "GET" and request.scope["path"] == "/"
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not front_door
        if foreign or headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "The request comes from another site. Use this server's own page, or a program.")
        if token is not None:
            # Browsers keep cookies by host alone, so each token has a cookie of its own.
            secret = hashlib.sha256(token.encode()).hexdigest()
            cookie = f"stancekit-{hashlib.sha256(secret.encode()).hexdigest()[:8]}"
            if front_door and _same(request.query_params.get("token", ""), token):
                entry = RedirectResponse(".", 303)
                entry.set_cookie(cookie, secret, httponly=True)
                return entry
            if not (
                _same(headers.get("authorization", ""), f"Bearer {token}")
                or _same(request.cookies.get(cookie, ""), secret)
            ):
                message = (
                    "The token is missing or wrong. Open the address that the command printed, or send it as Bearer."
                )
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if self._open >= self._guard.open_requests:
            raise too_busy("requests at once", self._guard.open_requests)
        return None


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _is_loopback(host: str) -> bool:
    name, _, port = host.rpartition(":")
    name = name if port.isdecimal() else host
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False


def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = reply({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    return reply({"error": str(error)}, 400 if isinstance(error, InputError | ClientDisconnect) else 500)
