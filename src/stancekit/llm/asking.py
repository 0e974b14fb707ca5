"""Asking a back end: each reply is cached, counted and read, so that methods see only answers and failures."""

import json
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from platformdirs import user_cache_path

from stancekit.errors import InputError, require_extra
from stancekit.llm.chat import LLM, Chat, Message, Reply, Request
from stancekit.llm.forms import as_data, read_form, specimen
from stancekit.models.folder import ModelFolder, WriterManifest
from stancekit.models.runtime import Device
from stancekit.results import Failure
from stancekit.store import Store

_REPLY_FORMAT = 1


@dataclass(frozen=True)
class Answer:
    """A usable reply: its text and, if it was asked to fill in a form, the `fields`."""

    text: str
    fields: dict[str, Any]
    probabilities: dict[str, float] | None = None


@dataclass
class Usage:
    """The calls that were made, or that a dry run would make, and their tokens. `cached` calls cost nothing."""

    calls: int = 0
    cached: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    first_prompt: Sequence[Message] = ()

    def __str__(self) -> str:
        return (
            f"{self.calls:,} calls, with {self.prompt_tokens:,} prompt tokens and {self.reply_tokens:,} reply tokens; "
            f"{self.cached:,} more came from the cache"
        )


class Asker:
    """An LLM, ready to ask. Threads may share one."""

    def __init__(self, chat: Chat, *, cache: bool = True, dry_run: bool = False) -> None:
        self.chat, self.usage = chat, Usage()
        self._cache, self.dry_run, self._lock = cache, dry_run, threading.Lock()
        self._recipe: tuple[Any, ...] = ()

    @classmethod
    def load(cls, llm: str | LLM, device: Device = "auto", tuned: ModelFolder[WriterManifest] | None = None) -> Self:
        """Connect to a server, or get ready to load a model in this process, with a `tuned` folder's adapter."""
        llm = LLM(llm) if isinstance(llm, str) else llm
        if not llm.name and not tuned:
            raise InputError("The LLM has no name. Give --llm NAME.")
        chat: Chat
        if llm.base_url:
            require_extra("llm", "An LLM server", "openai")
            from stancekit.llm.server import ServerChat

            chat = ServerChat(llm)
        else:
            require_extra("torch", "An LLM in this process", "torch", "transformers", "llguidance", "accelerate")
            from stancekit.llm.local import LocalChat

            chat = LocalChat(llm, device, tuned)
        asker = cls(chat, cache=llm.cache, dry_run=llm.dry_run)
        asker._recipe = llm, device, tuned
        return asker

    def ask(self, requests: Sequence[Request]) -> list[Answer | Failure]:
        """Answer each request. A reply is kept as soon as it comes, so that none is paid for twice."""
        keys = [self._key(request) for request in requests]
        with self._lock, closing(self._store()) as store:
            replies = {key: Reply(**stored) for key, stored in store.get(keys).items()}
            new = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}
            self.usage.cached += len(keys) - len(new)
            if requests and not self.usage.first_prompt:
                self.usage.first_prompt = requests[0].messages
            new_keys, ask = list(new), self._pretend if self.dry_run else self.chat.ask
            for number, reply in ask(list(new.values())) if new else ():
                replies[new_keys[number]] = reply
                self.usage.calls += 1
                self.usage.prompt_tokens += reply.prompt_tokens
                self.usage.reply_tokens += reply.reply_tokens
                # An overflow costs nothing to repeat, and may be mended on the server.
                if reply.reply_tokens + len(reply.text) and not reply.retryable and not self.dry_run:
                    store.put({new_keys[number]: asdict(reply)})
        return [_read(request, replies[key]) for request, key in zip(requests, keys, strict=True)]

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Neither a connection nor a model is pickled, so another process makes its own.
        return (Asker.load, self._recipe) if self._recipe else super().__reduce_ex__(protocol)

    def _key(self, request: Request) -> bytes:
        # A folder's name changes no reply, and its adapter only those that it writes.
        identity = self.chat.description | {"model": None} | ({} if request.tuned else {"fingerprint": None})
        named = {name: value for name, value in identity.items() if value is not None}
        return Store.key(json.dumps([_REPLY_FORMAT, named], sort_keys=True), json.dumps(asdict(request)))

    def _store(self) -> Store:
        if not self._cache:
            return Store()
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        return Store(cache_folder() / "replies.sqlite", shared=True)

    def _pretend(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        for number, request in enumerate(requests):
            text = as_data(specimen(request.schema)) if request.schema else "some text " * (request.max_tokens // 10)
            # Stand-ins differ as real replies do, or the requests that quote them would pass for repeats.
            text = text.replace("some text", self._key(request).hex()[:9], 1)
            yield number, Reply(text, None, self.chat.count(request.messages), len(text) // 4)


def cache_folder() -> Path:
    """Return where replies are kept."""
    return Path(os.environ.get("STANCEKIT_CACHE") or user_cache_path("stancekit", appauthor=False)) / "llm-replies"


def clear_cache() -> None:
    """Delete every cached reply."""
    if cache_folder().exists():
        shutil.rmtree(cache_folder())


def _read(request: Request, reply: Reply) -> Answer | Failure:
    if reply.error:
        return Failure(reply.error, reply.retryable)
    try:
        if not reply.text:
            raise ValueError("it is empty")
        return Answer(reply.text, read_form(reply.text, request.schema) if request.schema else {}, reply.probabilities)
    except ValueError as error:
        return unreadable(error)


def unreadable(cause: ValueError) -> Failure:
    """Return the failure of a reply that is not in the form that was asked for."""
    return Failure(f"The model's reply is unreadable: {cause}. Use another model, or other prompts.")
