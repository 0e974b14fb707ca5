"""`stancekit serve`, and opening a page for any command."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from stancekit.cli import methods, options
from stancekit.cli.terminal import say
from stancekit.detectors import SpanFinder
from stancekit.errors import InputError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from stancekit.web import Guard


def add_commands(commands: Any) -> None:
    """Add the command."""
    serve = options.add_command(commands, "serve", "Open a page and a JSON API for labelling texts and files.")
    methods.add_method(serve, "stance")
    serve.add_argument("--tagger", action="append", default=[], metavar="FOLDER", help="a span model to offer too")
    options.add_threshold(serve)
    options.add_device(serve)
    add_address(serve, 8765)
    serve.set_defaults(run=_serve, labels=None)


def add_address(parser: argparse.ArgumentParser, port: int) -> None:
    """Add where a page is served."""
    group = parser.add_argument_group("the page")
    group.add_argument("--host", default="127.0.0.1", help="the address to listen on; any but loopback needs a token")
    group.add_argument("--port", type=int, default=port, metavar="N", help=f"0 takes a free one ({port})")
    group.add_argument("--no-browser", action="store_true", help="only print the page's address")


def open_page(arguments: argparse.Namespace, make: Callable[["Guard"], "ASGIApp"]) -> None:
    """Serve an app until Ctrl-C."""
    import threading
    import webbrowser

    from stancekit.web import Server

    with Server(arguments.host, arguments.port, token=os.environ.get("STANCEKIT_TOKEN") or None) as server:
        app = make(server.guard)
        with suppress(KeyboardInterrupt):
            say(f"Open {server.address} and press Ctrl-C here when you have finished.")
            if not server.loopback:
                say("Anyone with that address can use the page, and its traffic is not encrypted.", style="yellow")
            if not arguments.no_browser and sys.stderr.isatty():
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            server.run(app)


def _serve(arguments: argparse.Namespace) -> int:
    from stancekit.web import Methods, labelling_app

    if arguments.dry_run:
        raise InputError("A server has no rows to count. Give --dry-run to `stancekit stance`.")
    load = partial(SpanFinder.load, threshold=arguments.threshold, device=arguments.device)

    def make(guard: "Guard") -> "ASGIApp":
        stance = methods.stance_detector(arguments, None, None)
        return labelling_app(
            Methods(stance, [load(folder) for folder in arguments.tagger], load_task=load), guard=guard
        )

    open_page(arguments, make)
    return 0
