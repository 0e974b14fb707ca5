"""A file or a pipe that can be read more than once: first to check it, then to label it."""

import gzip
import hashlib
import io
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO

import chardet

from stancekit.errors import InputError

LONGEST_LINE = 64_000_000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def format_suffix(path: Path) -> str:
    """Return the extension that names a file's format, in lower case and under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Source:
    """The bytes of a path, or of standard input for `-`, unpacked if they are gzip or a zip of one file."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._named_encoding = path, encoding
        self.name = "standard input" if str(path) == "-" else str(path)
        self.suffix = format_suffix(path)
        self._spool: IO[bytes] | None = None
        if str(path) == "-" or not path.is_file():
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the source.
            with self._explained(), ExitStack() as stack:
                piped = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
                shutil.copyfileobj(piped, self._spool)
                self._spool.flush()
        self._member: str | None = None
        if self.suffix == ".zip":
            with self._explained(), zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"{self.name} holds {len(names)} files, not one. Unpack it and name the one to read.")
            self._member, self.suffix = names[0], Path(names[0].lower()).suffix

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes from their start."""
        with self._explained(), self._raw() as raw:
            if self._member:
                with zipfile.ZipFile(raw) as archive, archive.open(self._member) as member:
                    yield member
            elif raw.peek(2)[:2] == b"\x1f\x8b":
                with gzip.open(raw) as unpacked:
                    yield unpacked  # type: ignore[misc]
            else:
                yield raw

    def lines(self) -> Iterator[str]:
        """Yield the lines with their ends, whichever kind those are."""
        encoding = self.encoding  # Finding it reads the file, and a pipe's copy has only one position.
        with self.binary() as binary:
            text = io.TextIOWrapper(binary, encoding, newline="")
            number = 0
            try:
                for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
                    if len(line) > LONGEST_LINE:
                        raise InputError(
                            f"Line {number:,} of {self.name} is over the limit of {LONGEST_LINE:,} characters. "
                            "Save the file with one row to a line, as CSV or JSON Lines."
                        )
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except UnicodeError:
                raise InputError(
                    f"{self.name} is not {self.encoding} text from about line {number + 1:,}. "
                    "Save it as UTF-8, or name its encoding with --encoding."
                ) from None
            finally:
                text.detach()

    @cached_property
    def encoding(self) -> str:
        """The named encoding, or the one that the file's first lines other than plain ASCII are in."""
        if self._named_encoding:
            return self._named_encoding
        with self.binary() as binary:
            lines = iter(partial(binary.readline, 1 << 16), b"")
            sample = b"".join(islice((line for line in lines if not line.isascii() or b"\0" in line), 500))
        return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"

    @cached_property
    def sha256(self) -> str:
        """The hash of the bytes as they are on disk."""
        with self._explained(), self._raw() as raw:
            return hashlib.file_digest(raw, "sha256").hexdigest()

    def _raw(self) -> io.BufferedReader:
        if self._spool is None:
            return self.path.open("rb")
        os.lseek(self._spool.fileno(), 0, os.SEEK_SET)
        return open(self._spool.fileno(), "rb", closefd=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.name}: {cause}. Check the path and the file.") from error
