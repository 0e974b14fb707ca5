"""The fields of a chat request. Servers differ in which they take, and each says so by refusing one by name."""

import re
from collections.abc import Mapping
from typing import Any

from stancekit.llm.chat import Request, without_system

THINKING_TOKENS = 16_384
_NAMED_AS = {
    "max_tokens": r"max_completion_tokens",  # OpenAI's reasoning models ask for this name; Ollama knows only the old.
    "reasoning_effort": r"reasoning[_. ]effort|does not support thinking",
    "logprobs": r"logprobs",
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "response_format": r"response_format|json_schema",
    "system": r"system role|roles must alternate",
}


class Dialect:
    """Starts with every field that helps, and learns to leave out those that this server refuses."""

    def __init__(self, extra: Mapping[str, Any]) -> None:
        self._extra, self._thinking = extra, 0
        self._refused: set[str] = set()

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request's fields. One that the user sets to null is left out."""
        refused = self._refused
        fields: dict[str, Any] = {"temperature": 0, "seed": 0, "reasoning_effort": "none"}
        if request.schema:
            form = {"name": "answer", "schema": request.schema, "strict": True}
            fields["response_format"] = {"type": "json_schema", "json_schema": form}
        if request.rated and "logprobs" not in refused:
            fields |= {"logprobs": True, "top_logprobs": 20}
        fields = {name: value for name, value in fields.items() if name not in refused}
        fields["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = (
            request.max_tokens + self._thinking
        )
        fields["messages"] = without_system(request.messages) if "system" in refused else list(request.messages)
        return {name: value for name, value in (fields | dict(self._extra)).items() if value is not None}

    def adapt(self, body: Mapping[str, Any], complaint: str) -> bool:
        """Stop sending the field that a complaint names. Say whether there was one."""
        sent = {*body, body["messages"][0]["role"]} - set(self._extra)
        named = [name for name, pattern in _NAMED_AS.items() if name in sent and re.search(pattern, complaint, re.I)]
        self._refused.update(named[:1])
        return bool(named)

    def allow_thinking(self, body: Mapping[str, Any], request: Request) -> bool:
        """Make room for a model that thinks although it was asked not to. Say whether this request had less."""
        self._thinking = THINKING_TOKENS
        return bool(self.body(request) != body)
