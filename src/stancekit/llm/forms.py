"""The forms that replies fill in. Each is a JSON schema, within the subset that every server can enforce."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from stancekit.llm.chat import Request, Schema

Alternatives = Sequence[tuple[str, float]]  # tokens that could have come at one place, with their log-probabilities
UNFINISHED = "\u2026"
PERCENT: Schema = {"type": "integer", "minimum": 0, "maximum": 100}
# What could start a chat template's control token, such as <|im_end|>, </s> or [INST], and half of a broken emoji.
_CONTROL = re.compile(r"<(?=[|\uff5c/A-Za-z])|\[(?=/?[A-Z_]{3,}\])|[\ud800-\udfff]")
_FENCE = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)


def record(**fields: Schema) -> Schema:
    """Return the form of an object that has exactly these fields, in this order."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def text(longest: int, *, optional: bool = False) -> Schema:
    """Return the form of a text of at most so many characters."""
    form = {"type": "string", "maxLength": longest}
    return {"anyOf": [form, {"type": "null"}]} if optional else form


def choice(options: Iterable[str]) -> Schema:
    """Return the form of one of some words."""
    return {"type": "string", "enum": list(options)}


def series(item: Schema, most: int) -> Schema:
    """Return the form of a list."""
    return {"type": "array", "items": item, "maxItems": most}


def as_data(value: object) -> str:
    """Return JSON that cannot end its own quotation, start a line, or be read as a control token by any tokenizer."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def without_thinking(reply: str) -> str:
    """Take off the thoughts that some models put first. The opening tag may have been the end of the prompt."""
    thoughts, closed, answer = reply.partition("</think>")
    if closed and not thoughts.lstrip().startswith("{"):
        return answer.strip()
    return "" if reply.lstrip().startswith("<think>") else reply.strip()


def read_form(reply: str, schema: Schema) -> dict[str, Any]:
    """Return a reply's object, or raise ValueError. One object must be the whole reply, or its one code block.

    An object in the midst of prose is not taken: it could be one that the model quotes from the post.
    """
    blocks = [] if reply.startswith("{") else _FENCE.findall(reply)
    try:
        filled: dict[str, Any] = _conformed(json.loads(blocks[0] if len(blocks) == 1 else reply, strict=False), schema)
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    except json.JSONDecodeError:
        raise ValueError("it is not JSON") from None
    return filled


def whole_sentences(written: str, longest: int) -> str:
    """Take off the unfinished sentence of a text that its form stopped, or mark it if it is the only one.

    A form stops a text at its limit, and at a quotation mark that the model did not escape, after a space.
    """
    stopped = len(written) >= longest - 2 or written.endswith(" ")
    if not stopped or written.rstrip().endswith((".", "!", "?")):
        return written.strip()
    ends = [match.end() for match in re.finditer(r"[.!?][\"')]?(?=\s)", written)]
    return written[: ends[-1]].strip() if ends else written.strip() + UNFINISHED


def rate(request: Request, tokens: Sequence[tuple[str, Alternatives]]) -> dict[str, float] | None:
    """Return the probability of each choice, from the tokens that could have begun the rated field's value."""
    if request.schema is None or request.rated is None:
        return None
    written = "".join(token for token, _ in tokens)
    openings = [match.end() for match in re.finditer(rf'"{re.escape(request.rated)}"\s*:\s*"', written)]
    start = 0
    for token, alternatives in tokens:
        if openings and start + len(token) > openings[-1]:
            lead, options = written[start : openings[-1]], request.schema["properties"][request.rated]["enum"]
            shares = dict.fromkeys(options, 0.0)
            for other, log_probability in dict(alternatives).items():
                begun = other.removeprefix(lead).lower() if other.startswith(lead) else ""
                meant = [one for one in options if begun and (one.startswith(begun) or begun.startswith(one + '"'))]
                if len(meant) == 1:
                    shares[meant[0]] += math.exp(min(log_probability, 0))
            total = sum(shares.values())
            return {option: share / total for option, share in shares.items()} if total else None
        start += len(token)
    return None


def specimen(schema: Schema) -> Any:
    """Return a filled form of typical size, which stands for a reply in a dry run."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {name: specimen(field) for name, field in schema["properties"].items()}
        case "array":
            return [specimen(schema["items"])] * 2
        case "string":
            return "some text " * min(schema["maxLength"] // 20, 50)
    return None if "anyOf" in schema else 33


def _conformed(value: Any, schema: Schema) -> Any:
    """Check a value against its form, forgiving the letter case and the limits on size."""
    if "anyOf" in schema:
        return None if value is None else _conformed(value, schema["anyOf"][0])
    if "enum" in schema:
        options = {option.casefold(): option for option in schema["enum"]}
        if isinstance(value, str) and value.strip().casefold() in options:
            return options[value.strip().casefold()]
        raise ValueError(f"it has none of {', '.join(schema['enum'])}")
    match schema["type"], value:
        case "object", dict():
            if missing := [name for name in schema["properties"] if name not in value]:
                raise ValueError(f"it has no {missing[0]}")
            return {name: _conformed(value[name], field) for name, field in schema["properties"].items()}
        case "array", list():
            return [_conformed(item, schema["items"]) for item in value]
        case ("string", str()) | ("integer", int() | float()):
            return value
    raise ValueError(f"a value is no {schema['type']}")


def outline(schema: Schema) -> str:
    """Show a form in a prompt, for a model to follow and for a server that cannot enforce it."""
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "anyOf" in schema:
        return outline(schema["anyOf"][0]) + " | null"
    if schema["type"] == "object":
        return (
            "{" + ", ".join(f"{json.dumps(name)}: {outline(one)}" for name, one in schema["properties"].items()) + "}"
        )
    return f"[{outline(schema['items'])}]" if schema["type"] == "array" else str(schema["type"])
