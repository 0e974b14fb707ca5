"""What the API takes and gives, and its OpenAPI description."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from stancekit.results import Label
from stancekit.web.jobs import State

MOST_QUESTIONS = 1000
Texts = Annotated[list[str | None], Field(min_length=1, description=f"At most {MOST_QUESTIONS:,} results in all.")]


class _Request(BaseModel, extra="forbid"):
    pass


class StanceRequest(_Request):
    """Judge every text on each target."""

    texts: Texts
    targets: list[str] = Field(min_length=1)


class SpansRequest(_Request):
    """Mark each task's spans in every text."""

    texts: Texts
    tasks: list[str] = Field(min_length=1, max_length=64)


class TextRequest(_Request):
    """What the page asks about a pasted text."""

    text: str
    targets: list[str]
    tasks: list[str] = Field(max_length=64)


class JobRequest(_Request):
    """Label an uploaded file on some targets, or on each row's own, and with some tasks."""

    file: str
    targets: list[str] = []
    target_column: str | None = None
    tasks: list[str] = Field([], max_length=64)
    text_column: str | None = None
    prefix: str = Field("", max_length=40)
    format: Literal["csv", "tsv", "xlsx", "json", "jsonl", "parquet"] = "csv"


class Span(BaseModel):
    """Half-open positions in code points, not in the UTF-16 units that JavaScript counts."""

    start: int
    end: int
    text: str
    label: str
    score: float


class StanceRow(BaseModel):
    """A text with the columns that `stancekit stance` adds. With an error, the result is null."""

    text: str | None
    stance_target: str
    stance_label: Label | None
    stance_p_favor: float | None
    stance_p_against: float | None
    stance_p_none: float | None
    stance_evidence: list[Span] | None
    stance_rationale: str | None
    stance_error: str | None


class SpansRow(BaseModel, extra="allow"):
    """A text with TASK_spans, TASK_score, TASK_pairs and TASK_error for each task."""

    text: str | None


class StanceReply(BaseModel):
    """One result for each text and target, in order."""

    results: list[StanceRow]


class SpansReply(BaseModel):
    """One result for each text, in order."""

    results: list[SpansRow]


class Offer(BaseModel):
    """What this server can do."""

    version: str
    tasks: list[str]


class FileReply(BaseModel):
    """An upload that has been read and checked. `text_column` is null if it is not evident."""

    id: str
    rows: int
    columns: list[str]
    text_column: str | None
    notes: list[str]


class JobReply(BaseModel):
    """A job's progress. `counts` and `errors` are filled when it is done."""

    id: str
    state: State
    done: int
    rows: int
    error: str | None
    counts: dict[str, dict[str, int]]
    errors: dict[str, int]


class Failure(BaseModel):
    """What went wrong, and what to do next."""

    error: str


class Operation(NamedTuple):
    """A route. Its handler's docstring is its summary. A body or a reply is a model, or else a media type."""

    method: str
    path: str
    handler: Callable[..., Any]
    body: type[BaseModel] | str | None = None
    reply: type[BaseModel] | str | None = None
    status: int = 200
    query: Sequence[str] = ()


_FAILURES = {
    400: "Bad input",
    401: "The token is missing or wrong",
    403: "Another site or host",
    404: "No such file or job",
    409: "The job is not done",
    413: "Too large",
    429: "The queue is full",
    500: "A model or the disk failed",
}


def openapi(operations: Sequence[Operation], *, token: bool) -> dict[str, Any]:
    """Describe the operations."""
    models: list[type[BaseModel]] = [Failure]
    models += [kind for one in operations for kind in (one.body, one.reply) if isinstance(kind, type)]
    _, schemas = models_json_schema(
        [(one, "validation") for one in dict.fromkeys(models)], ref_template="#/components/schemas/{model}"
    )
    failures = {str(status): {"description": meaning, **_content(Failure)} for status, meaning in _FAILURES.items()}
    paths: dict[str, dict[str, Any]] = {}
    for one in operations:
        parameters = [{"name": name, "in": "path", "required": True} for name in re.findall(r"{(\w+)}", one.path)]
        parameters += [{"name": name, "in": "query"} for name in one.query]
        paths.setdefault(one.path, {})[one.method.lower()] = {
            "operationId": one.handler.__name__,
            "summary": one.handler.__doc__,
            "parameters": [parameter | {"schema": {"type": "string"}} for parameter in parameters],
            **({"requestBody": {"required": True, **_content(one.body)}} if one.body else {}),
            "responses": {str(one.status): {"description": "Success", **_content(one.reply)}, **failures},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "stancekit", "version": version("stancekit")},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if token else [],
    }


def _content(kind: type[BaseModel] | str | None) -> dict[str, Any]:
    if isinstance(kind, type):
        return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}}
    return {"content": {kind: {}}} if kind else {}
