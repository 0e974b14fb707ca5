"""Drawing spans over their text. Spans are plain dictionaries, so saved results draw without a model."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any

Marks = Sequence[Mapping[str, Any]]

_TINTS = {"favor": "46,160,67", "against": "229,83,75", "toxic": "229,83,75", "argument": "229,83,75"}


def pieces(text: str, spans: Marks) -> Iterator[tuple[str, Marks, Marks]]:
    """Cut a text at every span's edges. Yield each piece, the spans over it, and those that end with it."""
    waiting = sorted(spans, key=lambda span: span["start"], reverse=True)
    over: list[Mapping[str, Any]] = []
    for start, end in pairwise(sorted({0, len(text), *(span[edge] for span in spans for edge in ("start", "end"))})):
        over = [span for span in over if span["end"] > start]
        while waiting and waiting[-1]["start"] == start:
            over.append(waiting.pop())
        yield text[start:end], over, [span for span in over if span["end"] == end]


def caption(span: Mapping[str, Any]) -> str:
    """Name a span by its label and polarity."""
    return " ".join(filter(None, (span["label"], span.get("polarity"))))


def as_html(heading: str, text: str, spans: Marks, *, named: bool) -> str:
    """Return a highlighted text for a notebook, with each span's label after it if `named`."""
    body = []
    for piece, over, ending in pieces(text, spans):
        if over:
            tint = _TINTS.get(over[-1]["label"], "84,140,255")
            body.append(f'<mark style="background:rgba({tint},.28);color:inherit">{escape(piece)}</mark>')
        else:
            body.append(escape(piece))
        body += [f"<sub> {escape(caption(span))}</sub>" for span in ending if named]
    # The two classes keep MathJax from reading a post's dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="margin:.6em 0">'
        f'<b>{escape(heading)}</b><div style="white-space:pre-wrap">{"".join(body)}</div></div>'
    )
