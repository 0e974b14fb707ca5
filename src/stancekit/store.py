"""Work in progress on disk: a locked folder beside an output, and the results already computed."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stancekit.errors import InputError, StancekitError

_KEYS_PER_QUERY = 900


class Workspace:
    """The folder `OUT.partial`, which one process holds at a time. It outlives a run that raises or sets `keep`."""

    def __init__(self, out: Path) -> None:
        self.path = out.with_name(out.name + ".partial")
        self.keep = False
        self._lock = FileLock(self.path / "lock")

    def __enter__(self) -> "Workspace":
        if self.path.exists() and not (self.path / ".gitignore").exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} is in the way of this run's work folder. Move it, or name another output.")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # This marks the folder as ours to delete, and keeps the users' text in it out of a repository.
        (self.path / ".gitignore").write_text("*\n")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run holds {self.path}. Wait for it, or name another output.") from None
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        finished = failure is None and not self.keep
        if finished:  # The work goes while the lock is held, so that no other run can pick up half of it.
            for path in self.path.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                elif path.name not in ("lock", ".gitignore"):
                    path.unlink()
        self._lock.release()
        if finished:
            shutil.rmtree(self.path, ignore_errors=True)


class Store:
    """Results by method, text and target. Without a path, it lives in a temporary file that has no name.

    Several processes may use a `shared` one at once.
    """

    def __init__(self, path: Path | None = None, *, shared: bool = False) -> None:
        self._path = path
        with self._explained():
            self._database = sqlite3.connect(path or "", timeout=60)
            self._database.executescript(
                ("" if shared else "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
                + "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000;"
                "CREATE TABLE IF NOT EXISTS results_1 (key BLOB NOT NULL UNIQUE, value TEXT NOT NULL)"
            )

    @staticmethod
    def key(fingerprint: str, *question: object) -> bytes:
        """Return the key of one question to one method."""
        return hashlib.blake2b(ascii((fingerprint, *question)).encode(), digest_size=16).digest()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        """Return the stored results among these keys."""
        found: dict[bytes, Any] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT key, value FROM results_1 WHERE key IN ({','.join('?' * len(some))})"
            with self._explained():
                found.update((key, json.loads(value)) for key, value in self._database.execute(query, some))
        return found

    def put(self, results: Mapping[bytes, Any]) -> None:
        """Keep these results: all of them, or after a crash none."""
        rows: Iterable[tuple[bytes, str]] = ((key, json.dumps(value)) for key, value in results.items())
        with self._explained(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO results_1 VALUES (?, ?)", rows)

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            step = "Free some space" if isinstance(error, sqlite3.OperationalError) else "Delete that file"
            where = self._path or "the temporary folder"
            raise StancekitError(f"Could not keep results in {where}: {error}. {step}, and run this again.") from error
