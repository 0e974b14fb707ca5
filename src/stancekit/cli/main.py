"""The `stancekit` command: its subcommands, and what each kind of failure prints and returns."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from stancekit import __version__
from stancekit.cli import distill, evaluate, findings, label, llm, serve, train
from stancekit.cli.terminal import say
from stancekit.errors import InputError, StancekitError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command."""
    parser = _Parser(prog="stancekit", description="Read opinion in text: stance on any target, and subjective spans.")
    parser.add_argument("--version", action="version", version=f"stancekit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (label, findings, serve, evaluate, train, distill, llm):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 when done, 1 on a failure or rows to retry, 2 on bad usage or input."""
    try:
        arguments = build_parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
        return int(arguments.run(arguments))
    except BrokenPipeError:  # The reader has all it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except StancekitError as error:
        say(f"Error: {error}", style="red")
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        say(f"Error: {error}. Mend that, and run this again.", style="red")
        return 1
    except KeyboardInterrupt:
        say("Stopped. If it was writing with -o, the same command carries on from here.")
        return 130
