"""Fitting a tagger for any span task."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from stancekit.errors import InputError
from stancekit.examples import SpanExample
from stancekit.metrics.calibration import fit_temperature
from stancekit.metrics.spans import SpanScorer
from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.models.batching import pad
from stancekit.models.folder import SHIPPED
from stancekit.models.tokens import Frame, Ids, Passage
from stancekit.results import Pair
from stancekit.spans.layout import Layout
from stancekit.spans.tagger import Marking, Tagger, TaggerSettings
from stancekit.spans.tags import encode
from stancekit.spans.task import BUILT_IN, Task
from stancekit.training.apprentice import Apprentice
from stancekit.training.loop import fit
from stancekit.training.settings import Monitor, Trained, TrainingSettings
from stancekit.training.workshop import check_destination, split_dev, usable, work_folder

_KNOBS = {"eagerness": (0.0, 0.25, -0.25, 0.5, -0.5, 1.0, -1.0, 1.5, -1.5), "cohesion": (0.0, 0.5, 1.0, 2.0, 3.0)}


def train_spans(
    examples: Sequence[SpanExample],
    task: Task,
    out: str | Path,
    *,
    dev: Sequence[SpanExample] | None = None,
    settings: TrainingSettings | None = None,
    monitor: Monitor | None = None,
) -> Trained:
    """Fit a model folder at `out`. Called again after an interruption, it carries on.

    A built-in task starts from its shipped model, and any other from the default backbone.
    """
    settings, monitor, out = settings or TrainingSettings(), monitor or Monitor(), Path(out)
    check_destination(out)
    train, dev = split_dev(usable(examples, monitor), dev and usable(dev, monitor), settings)
    shipped = task.name in BUILT_IN and _shape(task) == _shape(Task.load(task.name))
    base = settings.base or (str(SHIPPED / task.name) if shipped else DEFAULT_BACKBONE.name)
    apprentice = Apprentice.start(base, "spans", settings, 2, Layout(task).width)
    start = TaggerSettings(**apprentice.parent.manifest.settings) if apprentice.parent else TaggerSettings(task=task)
    if _shape(start.task) != _shape(task):
        raise InputError(
            f"{base} marks {start.task.name}, whose labels are not {task.name}'s. Start from a hub encoder."
        )
    if not apprentice.parent:
        _check_coverage(train, task)
    monitor.say(f"Training on {len(train):,} texts; scoring on {len(dev):,} others.")
    tagger = Tagger(apprentice.encoder, start.model_copy(update={"task": task}))
    job = train, task, replace(settings, base=apprentice.origin)
    with work_folder(out, job, train + dev, apprentice.trained_on) as (checkpoint, draft):
        dev_texts = [example.text for example in dev]
        before = _score(tagger, tagger.mark(dev_texts), dev)
        monitor.say(f"Before: {Trained.headline(before)}")
        fit(apprentice.groups(head_factor=2), _TagObjective(apprentice, tagger, train), settings, checkpoint, monitor)
        trained = Trained(out, before, _tune(tagger, tagger.mark(dev_texts), dev))
        monitor.say(f"After: {Trained.headline(trained.after)}")
        apprentice.save(draft, "spans", tagger.settings, asdict(settings), len(train), trained)
    return trained


def _tune(tagger: Tagger, markings: Sequence[Marking], dev: Sequence[SpanExample]) -> dict[str, float]:
    """Set the row score's temperature, then each label's decoding in turn, and return the scores on dev."""
    has_spans = np.array([example.spans != () for example in dev], dtype=np.int64)
    temperature = fit_temperature(np.stack([marking.row for marking in markings]), has_spans)
    tagger.settings = TaggerSettings(task=tagger.task, temperature=temperature)
    for label, (knob, values) in product(tagger.task.labels, _KNOBS.items()):
        settled, tried = tagger.settings, []
        for value in values:
            tagger.settings = settled.model_copy(update={knob: getattr(settled, knob) | {label: value}})
            tried.append((_score(tagger, markings, dev), tagger.settings))
        scores, tagger.settings = max(tried, key=lambda one: sum(one[0].values()))
    return scores


@dataclass(frozen=True)
class _Lesson:
    """One window of an example. Spans are ranges of the window's words; `tokens` is where each word is in `ids`."""

    ids: Ids
    tokens: NDArray[np.int64]
    has_spans: bool
    spans: dict[int, tuple[str, range, str | None]] | None
    pairs: Sequence[Pair] | None


class _TagObjective:
    """The losses of the row score, each word's tags, each span's polarity, and the links between gold spans."""

    def __init__(self, apprentice: Apprentice, tagger: Tagger, examples: Sequence[SpanExample]) -> None:
        self._runtime, self._task, self._layout = apprentice.runtime, tagger.task, tagger.layout
        splitter = apprentice.encoder.splitter
        frame, passages = splitter.frame(), splitter.passages([example.text for example in examples])
        self._lessons = [
            _lesson(example, passage, cut, frame)
            for example, passage in zip(examples, passages, strict=True)
            for cut in passage.windows
            if example.spans is not None or len(passage.windows) == 1
        ]
        self.lengths = [len(lesson.ids) for lesson in self._lessons]

    def loss(self, indexes: Sequence[int]) -> Tensor:
        lessons = [self._lessons[index] for index in indexes]
        rows, tokens = self._runtime.forward(*pad([lesson.ids for lesson in lessons]))
        losses = [self._choice(rows, [int(lesson.has_spans) for lesson in lessons])]
        for lesson, outputs in zip(lessons, tokens.unbind(), strict=True):
            if lesson.spans is not None:
                words = outputs[self._runtime.tensor(lesson.tokens)]
                losses += self._span_losses(words, lesson.spans)
                if lesson.pairs is not None and self._task.pairs:
                    losses += self._pair_losses(words, lesson.spans, lesson.pairs)
        return torch.stack(losses).sum()

    def _choice(self, logits: Tensor, right: Sequence[int] | NDArray[np.int64]) -> Tensor:
        return cross_entropy(logits, self._runtime.tensor(right).long(), reduction="sum")

    def _span_losses(self, words: Tensor, spans: dict[int, tuple[str, range, str | None]]) -> list[Tensor]:
        # Between a sum and a mean: a long text has more to teach, but must not drown the row score.
        weight = 2 / max(len(words), 4) ** 0.5
        losses = [
            weight
            * self._choice(words[:, tags], encode([at for name, at, _ in spans.values() if name == label], len(words)))
            for label, tags in self._layout.tags.items()
        ]
        for label, at, polarity in spans.values():
            if polarity:
                votes = words[at.start : at.stop, self._layout.polarities[label]].mean(dim=0, keepdim=True)
                losses.append(self._choice(votes, [self._task.labels[label].polarities.index(polarity)]) / 2)
        return losses

    def _pair_losses(
        self, words: Tensor, spans: dict[int, tuple[str, range, str | None]], pairs: Sequence[Pair]
    ) -> list[Tensor]:
        pairing, layout = self._task.pairs, self._layout
        assert pairing
        means = {number: words[at.start : at.stop].mean(dim=0) for number, (_, at, _) in spans.items()}
        losses = []
        for pair in pairs:
            if pair.to in spans and (pair.source is None or pair.source in spans):
                votes = means[pair.to][layout.to_votes]
                votes = votes if pair.source is None else votes + means[pair.source][layout.source_votes]
                losses.append(self._choice(votes[None], [list(pairing.labels).index(pair.label)]) / 2)
        sources, tos = ([at for at, span in spans.items() if span[0] == side] for side in (pairing.source, pairing.to))
        if sources and tos:
            source_means, to_means = (torch.stack([means[at] for at in side]) for side in (sources, tos))
            links = layout.links(source_means, to_means, [spans[at][1] for at in sources], [spans[at][1] for at in tos])
            linked = {(pair.source, pair.to) for pair in pairs}
            right = self._runtime.tensor([[float((source, to) in linked) for source in sources] for to in tos])
            losses.append(binary_cross_entropy_with_logits(links, right, reduction="sum") / 2)
        return losses


def _lesson(example: SpanExample, passage: Passage, cut: slice, frame: Frame) -> _Lesson:
    first, stop = passage.first_tokens.searchsorted([cut.start, cut.stop]).tolist()
    spans = {}
    for number, span in enumerate(example.spans or ()):
        words = passage.reading.snap(span.start, span.end)
        if inside := range(max(words.start, first) - first, min(words.stop, stop) - first):
            spans[number] = (span.label, inside, span.polarity)
    tokens = passage.first_tokens[first:stop] - cut.start + len(frame.before)
    known = example.spans is not None
    return _Lesson(
        frame.around(passage.ids[cut]), tokens, bool(spans) or not known, spans if known else None, example.pairs
    )


def _score(tagger: Tagger, markings: Sequence[Marking], dev: Sequence[SpanExample]) -> dict[str, float]:
    known = [(example, marking) for example, marking in zip(dev, markings, strict=True) if example.spans is not None]
    gold, said = [example for example, _ in known], [tagger.decode(marking) for _, marking in known]
    return SpanScorer([example.text for example in gold], gold, said, list(tagger.task.labels))(np.ones(len(gold)))


def _shape(task: Task) -> object:
    """Return what a network's heads depend on."""
    pairs = task.pairs and (task.pairs.source, task.pairs.to, list(task.pairs.labels))
    return [(name, label.polarities) for name, label in task.labels.items()], pairs


def _check_coverage(train: Sequence[SpanExample], task: Task) -> None:
    """Refuse to leave a new head untrained, whose answers would be noise."""
    spans = [span for example in train for span in example.spans or ()]
    missing = [f"{name} spans" for name in task.labels if not any(span.label == name for span in spans)]
    polar = {span.label for span in spans if span.polarity}
    missing += [f"{name} polarities" for name, label in task.labels.items() if label.polarities and name not in polar]
    missing += ["pairs"] if task.pairs and not any(example.pairs for example in train) else []
    if missing:
        raise InputError(
            f"The training rows have no {' and no '.join(missing)}. Add some, or take them out of the task."
        )
