"""Spans as an LLM gives them: quotations, alone or in pairs. They get their offsets here."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stancekit.examples import SpanExample
from stancekit.models.grounding import Grounder
from stancekit.results import Span


class Quote(NamedTuple):
    """Words that are said to be a span of one label."""

    label: str
    text: str
    polarity: str | None = None


class Link(NamedTuple):
    """Two quotations in a pair, with its label if it has one; or, with one side empty, a span alone."""

    source: Quote | None
    to: Quote | None
    label: str | None = None


@dataclass(frozen=True)
class Found:
    """A link with offsets. `dropped` counts its quotations that the text does not hold."""

    source: Span | None
    to: Span | None
    label: str | None
    dropped: int


def ground(text: str, links: Sequence[Link], offset: int = 0) -> Iterator[Found]:
    """Give offsets to quotations of `text`, which starts at `offset` in the whole.

    A repeat of one label takes the next occurrence. The source of a pair takes the one nearest to its partner.
    """
    grounder = Grounder(text, whole_words=True)

    def span(quote: Quote | None, place: tuple[int, int] | None) -> Span | None:
        if quote is None or place is None:
            return None
        return Span(offset + place[0], offset + place[1], text[slice(*place)], quote.label, polarity=quote.polarity)

    for link in links:
        to_place = link.to and grounder.take(link.to.text, link.to.label)
        source_place = None
        if link.source and to_place:
            places = grounder.occurrences(link.source.text)
            after = bisect_left(places, to_place)
            near = places[max(0, after - 1) : after + 1]
            source_place = min(near, key=lambda place: _gap(place, to_place), default=None)
        elif link.source:
            source_place = grounder.take(link.source.text, link.source.label)
        dropped = sum(
            quote is not None and place is None for quote, place in ((link.source, source_place), (link.to, to_place))
        )
        # A pair that lost its source is not one that never had any.
        label = None if dropped else link.label
        yield Found(span(link.source, source_place), span(link.to, to_place), label, dropped)


def links_of(example: SpanExample, source_label: str | None) -> list[Link]:
    """Return a labelled example as quotations, in the order of the text."""
    spans = example.spans or ()
    quotes = [Quote(span.label, span.text, span.polarity) for span in spans]
    placed = [
        (spans[pair.to].start, Link(None if pair.source is None else quotes[pair.source], quotes[pair.to], pair.label))
        for pair in example.pairs or ()
    ]
    paired = {number for pair in example.pairs or () for number in (pair.source, pair.to)}
    placed += [
        (span.start, Link(quote, None) if span.label == source_label else Link(None, quote))
        for number, (span, quote) in enumerate(zip(spans, quotes, strict=True))
        if number not in paired
    ]
    return [link for _, link in sorted(placed, key=lambda one: one[0])]


def _gap(one: tuple[int, int], other: tuple[int, int]) -> int:
    return max(one[0] - other[1], other[0] - one[1])
