"""What a chat back end is: which model, what it is asked, and what it says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlsplit

from stancekit.errors import InputError
from stancekit.models.runtime import Precision

Message = dict[str, str]
Schema = dict[str, Any]
MOST_CONCURRENCY = 256
CUT_OFF = "The reply was cut off at its limit of {limit:,} tokens. Ask for less, or use another model."
OVERFLOW = "The prompt does not fit the model's context window{sizes}. Shorten the text, or use fewer examples."


@dataclass(frozen=True)
class LLM:
    """A hub or local model to load in this process or, with `base_url`, a model of an OpenAI-compatible server.

    A server gets at most `concurrency` requests at once, each with the further fields of `extra`. In process,
    `several_gpus` spreads the layers over every GPU. With `dry_run`, requests are counted and none is sent.
    Without a name, these are the options for a tuned model folder.
    """

    name: str = ""
    base_url: str | None = None
    concurrency: int = 8
    extra: Mapping[str, Any] = field(default_factory=dict)
    precision: Precision = "auto"
    load_4bit: bool = False
    several_gpus: bool = False
    cache: bool = True
    dry_run: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MOST_CONCURRENCY:
            raise InputError(f"The concurrency is {self.concurrency}. Make it from 1 to {MOST_CONCURRENCY}.")
        if self.base_url is None:
            if self.extra:
                raise InputError("--llm-option adds fields to a server's requests. Give --base-url, or leave it out.")
            return
        try:
            place = urlsplit(self.base_url)
            valid = place.scheme in ("http", "https") and place.hostname and place.port != 0
        except ValueError:
            valid = False
        if not valid or place.username or place.query:  # The address is not repeated: it may hold a key.
            raise InputError(
                "The base URL must look like http://localhost:11434/v1, with no user or query. "
                "A key goes in the variable STANCEKIT_API_KEY."
            )
        if self.load_4bit or self.several_gpus or self.precision != "auto":
            raise InputError("A server chooses its own precision and GPUs. Leave those options out, or --base-url.")


@dataclass(frozen=True)
class Request:
    """With a `schema`, the reply is JSON. `rated` names its last field, a choice, if probabilities are wanted for it.

    `tuned` is false for a request that a tuned model's base should answer.
    """

    messages: Sequence[Message]
    max_tokens: int
    schema: Schema | None = None
    rated: str | None = None
    tuned: bool = True


@dataclass(frozen=True)
class Reply:
    """What came back, without any thinking text. With an `error`, the text is no answer."""

    text: str = ""
    probabilities: dict[str, float] | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0
    error: str | None = None
    retryable: bool = False


class Chat(Protocol):
    """A back end. `description` has all that its replies depend on, and `batch` is how many requests suit it."""

    description: dict[str, Any]
    batch: int

    def ask(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's number and reply as it comes. A fault that no row could get past is raised."""

    def count(self, messages: Sequence[Message]) -> int:
        """Return the tokens of a prompt or, where only a server could tell, an estimate."""


def conversation(system: str, *turns: str) -> list[Message]:
    """Return messages whose turns alternate, the user's first."""
    messages = [{"role": "assistant" if number % 2 else "user", "content": turn} for number, turn in enumerate(turns)]
    return [{"role": "system", "content": system}, *messages] if system else messages


def without_system(messages: Sequence[Message]) -> list[Message]:
    """Put the system message before the user's first, for a model whose template has no such role."""
    if messages[0]["role"] != "system":
        return list(messages)
    return [{"role": "user", "content": f"{messages[0]['content']}\n\n{messages[1]['content']}"}, *messages[2:]]
