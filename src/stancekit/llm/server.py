"""An OpenAI-compatible server, through the official client."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import openai

from stancekit.errors import InputError, ModelError
from stancekit.llm.chat import CUT_OFF, LLM, OVERFLOW, Message, Reply, Request
from stancekit.llm.dialect import Dialect
from stancekit.llm.forms import rate, without_thinking

RETRIES = 5
_NO_KEY = "none"
_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length|max_model_len|too long", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _](filter|policy|management)|invalid_prompt", re.IGNORECASE)
_FILTER_ERROR = "The server's content filter blocked this text. Use another server, or a model in this process."
_SURELY_FITS = 4096  # Ollama's smallest default window; a token is at least a byte
_MOST_OUTAGES = 24


class ServerChat:
    """Sends several requests at once. The client retries 429 and 5xx with back-off, obeying `Retry-After`."""

    def __init__(self, llm: LLM) -> None:
        assert llm.base_url
        self._llm, self._dialect, self._outages = llm, Dialect(llm.extra), 0
        self._url, local = llm.base_url.rstrip("/"), _is_loopback(llm.base_url)
        self._key = _key_for(self._url, local)
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key=self._key,
            max_retries=RETRIES,
            # Neither a redirect nor, for this machine, a proxy may take the texts to an address that was not named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
        )
        self.batch = 8 * llm.concurrency
        self.description: dict[str, Any] = {"llm": llm.name, "base_url": self._url, "options": dict(llm.extra)}
        served = self._served()
        if len(served) == 1 and llm.name not in (served[0], served[0].removesuffix(":latest")):
            # llama.cpp answers to any name with the model that it has.
            self.description["served_model"] = re.split(r"[/\\]", served[0])[-1]
        self._proven = False

    def count(self, messages: Sequence[Message]) -> int:
        """Estimate a prompt's tokens, at four bytes each."""
        return sum(len(message["content"].encode()) // 4 + 4 for message in messages)

    def ask(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield replies as they come. After a fault that stops the run, those already paid for still arrive."""
        waiting = list(enumerate(requests))
        if not self._proven:  # One request alone finds a wrong model's name, and what the server takes.
            yield 0, self._reply(waiting.pop(0)[1])
            self._proven = True
        stopped, fault = threading.Event(), None

        def attempt(request: Request) -> Reply | None:
            try:
                return None if stopped.is_set() else self._reply(request)
            except ModelError:
                stopped.set()
                raise

        pool = ThreadPoolExecutor(self._llm.concurrency)
        try:
            numbers = {pool.submit(attempt, request): number for number, request in waiting}
            for future in as_completed(numbers):
                if future.exception():
                    fault = fault or future.exception()
                elif reply := future.result():
                    yield numbers[future], reply
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if fault:
            raise fault

    def _served(self) -> list[str]:
        """Return the server's models, if it lists them. This finds a wrong address or key before any text is sent."""
        try:
            return [model.id for model in self._client.with_options(max_retries=0, timeout=20).models.list().data]
        except (openai.APIConnectionError, openai.AuthenticationError) as error:
            # A dry run needs no server, and a key may be allowed to chat but not to list.
            if not self._llm.dry_run and "scope" not in error.message:
                raise self._fault(error) from None
        except (openai.APIError, AttributeError, TypeError, ValueError):
            pass
        return []

    def _reply(self, request: Request) -> Reply:
        while True:
            body = self._dialect.body(request)
            try:
                completion = self._create(body)
                reply, thought = _read(completion, request)
                if completion.system_fingerprint == "fp_ollama" and self._truncated(body, reply):
                    return Reply(error=OVERFLOW.format(sizes=", which OLLAMA_CONTEXT_LENGTH can raise"))
            except openai.APIStatusError as error:
                if refusal := self._refusal(error, body):
                    return refusal
                continue
            except openai.APITimeoutError:
                return self._outage("timed out")
            except (openai.APIError, AttributeError, IndexError, TypeError, ValueError) as error:
                raise self._fault(error) from None
            self._outages = 0
            if not (thought and reply.error == CUT_OFF and self._dialect.allow_thinking(body, request)):
                limit = body.get("max_completion_tokens") or body.get("max_tokens", 0)
                return replace(reply, error=CUT_OFF.format(limit=limit)) if reply.error == CUT_OFF else reply

    def _create(self, body: dict[str, Any]) -> Any:
        return self._client.chat.completions.create(model=self._llm.name, messages=body["messages"], extra_body=body)

    def _refusal(self, error: openai.APIStatusError, body: dict[str, Any]) -> Reply | None:
        """Return the row's error, or None if the request has been mended for another try."""
        status, said = error.status_code, str(error.body)
        if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(said)):
            return Reply(error=OVERFLOW.format(sizes=""))
        if status == 400 and _FILTERED.search(said):
            return Reply(error=_FILTER_ERROR)
        if status in (400, 403, 422, 500, 501) and self._dialect.adapt(body, said):
            return None
        if (status >= 500 or status in (408, 409, 429)) and error.code != "insufficient_quota":
            return self._outage(f"answered {status}")
        if status in (400, 422) and self._proven:
            return Reply(error=f"The server refused this row: {self._quote(error)}", retryable=True)
        raise self._fault(error) from None

    def _outage(self, what: str) -> Reply:
        self._outages += 1
        cause = f"The server {what}, {RETRIES + 1} times in a row"
        if self._outages >= _MOST_OUTAGES:
            raise ModelError(f"{cause}, for {_MOST_OUTAGES} rows. Wait or lower --concurrency, and run this again.")
        return Reply(error=f"{cause}. Run this again.", retryable=True)

    def _truncated(self, body: dict[str, Any], reply: Reply) -> bool:
        """Ollama silently drops the start of a prompt that is too long. If it has, lengthening that changes nothing."""
        messages = [dict(message) for message in body["messages"]]
        if sum(len(message["content"].encode()) + 8 for message in messages) < _SURELY_FITS:
            return False
        first = next(message for message in messages if message["role"] == "user")
        first["content"] = "one two three " + first["content"]
        return bool(
            self._create(body | {"messages": messages, "max_tokens": 1}).usage.prompt_tokens == reply.prompt_tokens
        )

    def _fault(self, error: Exception) -> ModelError:
        if isinstance(error, openai.APIConnectionError):
            return ModelError(f"Could not reach {self._url}. Check the address, and that the server is running.")
        if not isinstance(error, openai.APIStatusError):
            return ModelError(f"{self._url} does not answer as a chat server does. Its address should end in /v1.")
        step = {
            401: "Set STANCEKIT_API_KEY to its key",
            403: "Check that the key in STANCEKIT_API_KEY may use this model",
            404: f"Check the model's name, {self._llm.name}, and that the address ends in /v1",
        }.get(error.status_code, "Check the address, the account and the options")
        return ModelError(f"{self._url} answered {error.status_code}: {self._quote(error)} {step}.")

    def _quote(self, error: openai.APIStatusError) -> str:
        said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)
        if self._key != _NO_KEY:  # Some servers repeat the key, or its two ends.
            said = re.sub(r"\S*\*{3}\S*", "[key]", said.replace(self._key, "[key]"))
        return " ".join(said.split())[:200].rstrip(".") + "."


def _read(completion: Any, request: Request) -> tuple[Reply, bool]:
    """Return the reply, and whether the model thought before it."""
    choice, usage = completion.choices[0], completion.usage
    content, finish = choice.message.content or "", choice.finish_reason
    thought = (
        "think>" in content
        or any(getattr(choice.message, name, None) for name in ("reasoning", "reasoning_content"))
        or bool(getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", 0))
    )
    tokens = [
        (one.token, [(other.token, other.logprob) for other in (one, *one.top_logprobs)])
        for one in getattr(choice.logprobs, "content", None) or ()
        if one.top_logprobs
    ]
    counts = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
    reply = Reply(without_thinking(content), rate(request, tokens), *counts)
    if choice.message.refusal:
        return replace(reply, error="The model refused this text. Use another model."), thought
    errors = {"stop": None, "length": CUT_OFF, "content_filter": _FILTER_ERROR}
    error = errors.get(finish, f"The server ended the reply early ({finish}). Run this again.")
    return replace(reply, error=error, retryable=finish not in errors), thought


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _key_for(url: str, local: bool) -> str:
    """OpenAI's variable goes only to OpenAI, to this machine, or to the address that its twin variable names."""
    its_own = local or url in ("https://api.openai.com/v1", os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))
    key = (os.environ.get("STANCEKIT_API_KEY") or (os.environ.get("OPENAI_API_KEY", "") if its_own else "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key has a character that no header can carry. Copy it into its variable again.")
    return key or _NO_KEY
