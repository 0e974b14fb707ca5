"""Listening on an address, under the guard that it calls for."""

import ipaddress
import secrets
import socket
from typing import Self
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from stancekit.errors import InputError
from stancekit.web.guard import Guard

_SHORTEST_TOKEN = 16


class Server:
    """A bound port. Any address but loopback needs a token, and gets a random one unless `token` is given."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0, *, token: str | None = None) -> None:
        if token is not None and len(token) < _SHORTEST_TOKEN:
            raise InputError(f"The token has {len(token)} characters. Give at least {_SHORTEST_TOKEN}, or none at all.")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on {host} port {port}: {error}. Give another --port or --host.") from None
        # A reply goes out in two writes, and the second would otherwise wait 40 ms for the first to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, self.port = self._socket.getsockname()[:2]
        self._bound = ipaddress.ip_address(bound)
        self.loopback = self._bound.is_loopback
        self.guard = Guard(token if token or self.loopback else secrets.token_urlsafe(24))
        # Requests are not logged: they hold texts and tokens.
        settings = uvicorn.Config(
            "", log_level="warning", access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=3
        )
        self._uvicorn = uvicorn.Server(settings)

    @property
    def address(self) -> str:
        """What to open in a browser."""
        host = f"[{self._bound}]" if self._bound.version == 6 else str(self._bound)
        query = f"?token={quote(self.guard.token, safe='')}" if self.guard.token else ""
        return f"http://{socket.gethostname() if self._bound.is_unspecified else host}:{self.port}/{query}"

    def run(self, app: ASGIApp) -> None:
        """Serve until Ctrl-C or `stop`."""
        self._uvicorn.config.app = app
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Have `run` return, from another thread."""
        self._uvicorn.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
