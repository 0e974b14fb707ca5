"""Spans, polarities, pairs and a row score from one pass of an encoder."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from stancekit.metrics.calibration import Floats, softmax
from stancekit.models.encoder import Encoder
from stancekit.models.folder import Record
from stancekit.models.words import Reading
from stancekit.results import Pair, Span, SpanResult
from stancekit.spans.layout import Layout
from stancekit.spans.tags import BEGIN, OUTSIDE, decode
from stancekit.spans.task import Pairing, Task

_FURTHEST_PAIR = 80  # words; it keeps pairing linear in the length of the text


class TaggerSettings(Record):
    """The `settings` of a span model's manifest.

    A label's `eagerness` is taken off its tag `outside`, and its `cohesion` off `begin`, which keeps a span whole.
    """

    task: Task
    temperature: float = 1.0
    eagerness: dict[str, float] = Field(default_factory=dict)
    cohesion: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Marking:
    """The network's view of one text: the logits of having no span and of having one, and each word's outputs."""

    reading: Reading
    row: Floats
    words: Floats


class Tagger:
    """The default span method. A text has spans exactly when its score reaches `threshold`."""

    def __init__(
        self,
        encoder: Encoder,
        settings: TaggerSettings,
        threshold: float = 0.5,
        description: dict[str, Any] | None = None,
        seen: frozenset[str] = frozenset(),
    ) -> None:
        self.encoder, self.settings, self.threshold, self.seen = encoder, settings, threshold, seen
        self.task, self.layout = settings.task, Layout(settings.task)
        self.description = {"method": "tagger", "task": self.task.name, "threshold": threshold, **(description or {})}

    def predict(self, texts: Sequence[str]) -> list[SpanResult]:
        """Mark each text."""
        return [self.decode(marking) for marking in self.mark(texts)]

    def mark(self, texts: Sequence[str]) -> list[Marking]:
        """Run the network. A long text's row logits are those of its most suspect window."""
        passages = self.encoder.splitter.passages(texts)
        outputs = self.encoder.read(passages, [self.encoder.splitter.frame()] * len(passages))
        return [
            Marking(
                passage.reading,
                max((window.row for window in windows), key=lambda row: row[1] - row[0]),
                passage.stitch([window.tokens for window in windows])[passage.first_tokens],
            )
            for passage, windows in zip(passages, outputs, strict=True)
        ]

    def decode(self, marking: Marking) -> SpanResult:
        """Turn the network's outputs into a result."""
        text, pairing = marking.reading.text, self.task.pairs
        score = round(float(softmax(marking.row / self.settings.temperature)[1]), 6)
        if score < self.threshold or not len(marking.words):
            return SpanResult(text, self.task.name, (), score, ())
        found = self._find(marking.words)
        pairs = self._pair(marking.words, found, pairing) if pairing else []
        kept = [(label, words) for label, spans in found.items() for words in spans]
        if pairing and pairing.from_optional:
            paired = {source for source, _, _ in pairs}
            kept = [(label, words) for label, words in kept if label != pairing.source or words in paired]
        kept.sort(key=lambda span: (span[1].start, span[1].stop))
        number = {span: index for index, span in enumerate(kept)}
        links = [
            Pair(None if source is None else number[pairing.source, source], number[pairing.to, to], label)
            for source, to, label in pairs
            if pairing
        ]
        spans = tuple(self._span(marking, label, words) for label, words in kept)
        return SpanResult(text, self.task.name, spans, score, tuple(links))

    def _find(self, words: Floats) -> dict[str, list[range]]:
        """Decode each label. If none of those that can stand alone has a span, the likeliest one is forced."""
        scores = {label: words[:, tags].astype(np.float64) for label, tags in self.layout.tags.items()}
        for label, tags in scores.items():
            tags[:, OUTSIDE] -= self.settings.eagerness.get(label, 0)
            tags[:, BEGIN] -= self.settings.cohesion.get(label, 0)
        found = {label: decode(tags) for label, tags in scores.items()}
        pairing = self.task.pairs
        alone = [pairing.to] if pairing and pairing.from_optional else list(scores)
        if not any(found[label] for label in alone):
            odds = {label: softmax(scores[label])[:, OUTSIDE] for label in alone}
            label = min(alone, key=lambda label: odds[label].min())
            scores[label][odds[label].argmin(), OUTSIDE] = -np.inf
            found[label] = decode(scores[label])
        return found

    def _span(self, marking: Marking, label: str, words: range) -> Span:
        start, end = int(marking.reading.words[words.start, 0]), int(marking.reading.words[words.stop - 1, 1])
        outputs = marking.words[words.start : words.stop]
        score = 1 - softmax(outputs[:, self.layout.tags[label]])[:, OUTSIDE].mean()
        names = self.task.labels[label].polarities
        polarity = names[outputs[:, self.layout.polarities[label]].mean(axis=0).argmax()] if names else None
        return Span(start, end, marking.reading.text[start:end], label, round(float(score), 4), polarity)

    def _pair(
        self, words: Floats, found: dict[str, list[range]], pairing: Pairing
    ) -> list[tuple[range | None, range, str]]:
        sources, layout = found[pairing.source], self.layout
        means = {span: words[span.start : span.stop].mean(axis=0) for span in sources + found[pairing.to]}
        starts = [source.start for source in sources]
        odds: dict[tuple[range, range], float] = {}
        for to in found[pairing.to]:
            near = sources[
                bisect_left(starts, to.start - _FURTHEST_PAIR) : bisect_left(starts, to.stop + _FURTHEST_PAIR)
            ]
            if near:
                links = layout.links(np.stack([means[source] for source in near]), means[to][None], near, [to])
                odds.update(zip([(source, to) for source in near], links[0].tolist(), strict=True))
        chosen: set[tuple[range | None, range]] = {link for link, value in odds.items() if value > 0}
        if pairing.from_optional:
            likeliest = dict(sorted(odds, key=odds.__getitem__))
            chosen |= set(likeliest.items())
            chosen |= {(None, to) for to in set(found[pairing.to]) - {to for _, to in chosen}}

        def label(source: range | None, to: range) -> str:
            votes = means[to][layout.to_votes] + (0 if source is None else means[source][layout.source_votes])
            return list(pairing.labels)[int(votes.argmax())]

        ordered = sorted(chosen, key=lambda link: (link[1].start, -1 if link[0] is None else link[0].start))
        return [(source, to, label(source, to)) for source, to in ordered]
