"""Instruction tuning: an adapter on an LLM, for stance or a span task, with the loss on the answer alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stancekit.detectors import SpanFinder
from stancekit.errors import InputError
from stancekit.examples import Example, SpanExample, StanceExample
from stancekit.llm import LLM, Asker, Prompts
from stancekit.llm.chat import Request
from stancekit.llm.forms import as_data
from stancekit.llm.local import LocalChat
from stancekit.loading import TunedSettings
from stancekit.metrics.spans import SpanScorer
from stancekit.models.folder import ModelFolder, WriterManifest
from stancekit.models.lora import adapt, trainable
from stancekit.models.writers import save_trained
from stancekit.spans.prompted import PromptedSpans
from stancekit.spans.task import Task
from stancekit.stance.prompted import PromptedStance
from stancekit.training.loop import fit
from stancekit.training.settings import Monitor, Trained, TrainingSettings
from stancekit.training.stance_dev import predict, score, split_stances
from stancekit.training.workshop import check_destination, split_dev, usable, work_folder

Lesson = tuple[Request, str]
_IGNORED = -100


def tune_stance(
    examples: Sequence[StanceExample],
    llm: str | LLM,
    out: str | Path,
    *,
    method: str = "chain",
    prompts: str | Path | Prompts | None = None,
    describe: Mapping[str, str] | None = None,
    dev: Sequence[StanceExample] | None = None,
    settings: TrainingSettings | None = None,
    monitor: Monitor | None = None,
) -> Trained:
    """Fit a model folder at `out`. For the chain, the base model writes the steps and only the decision is taught."""
    if method not in ("chain", "direct"):
        raise InputError(f"The method {method} has no answer apart from its reasoning to tune on. Use chain or direct.")
    tuning = _Tuning(llm, out, TunedSettings(method=method, prompts=Prompts.load(prompts)), settings, monitor)
    train, dev = split_stances(examples, dev, tuning.settings, tuning.monitor)
    stance = PromptedStance(tuning.asker, tuning.asked.prompts.stance, method, definitions=describe)

    def lessons(rows: Sequence[StanceExample]) -> list[Lesson]:
        texts, targets, contexts = ([getattr(row, name) for row in rows] for name in ("text", "target", "context"))
        return [
            (stance.request(dialogue), as_data({stance.prompts.steps[-1].name: row.label}))
            for row, dialogue in zip(rows, stance.converse(texts, targets, contexts, -1), strict=True)
            if not dialogue.failure
        ]

    return tuning.run(train, dev, lessons, lambda: score(predict(stance, dev), dev))


def tune_spans(
    examples: Sequence[SpanExample],
    task: Task,
    llm: str | LLM,
    out: str | Path,
    *,
    prompts: str | Path | Prompts | None = None,
    apart: bool = False,
    dev: Sequence[SpanExample] | None = None,
    settings: TrainingSettings | None = None,
    monitor: Monitor | None = None,
) -> Trained:
    """Fit a model folder at `out`, which marks the task's spans by the method `direct`."""
    asked = TunedSettings(method="direct", prompts=Prompts.load(prompts), task=task, apart=apart)
    tuning = _Tuning(llm, out, asked, settings, monitor)
    marked = [[one for one in usable(some, tuning.monitor) if one.spans is not None] for some in (examples, dev or ())]
    train, dev = split_dev(marked[0], dev and marked[1], tuning.settings)
    spans, texts = PromptedSpans(tuning.asker, task, asked.prompts.spans, apart=apart), [one.text for one in dev]
    return tuning.run(
        train,
        dev,
        lambda rows: [lesson for row in rows for lesson in spans.lessons(row)],
        lambda: SpanScorer(texts, dev, SpanFinder(spans).predict(texts), list(task.labels))(np.ones(len(dev))),
    )


class AnswerObjective:
    """The likelihood of each answer after its prompt. Rows are padded on the left, so the answers end together."""

    def __init__(self, model: Any, rows: Sequence[tuple[list[int], list[int]]]) -> None:
        self._model, self._rows = model, rows
        self.lengths = [len(prompt) + len(answer) for prompt, answer in rows]

    def loss(self, indexes: Sequence[int]) -> Tensor:
        """Return the summed loss of the answers' tokens."""
        rows = [self._rows[index] for index in indexes]

        def padded(lists: Sequence[list[int]], filler: int) -> Tensor:
            width = max(map(len, lists))
            return torch.tensor([[filler] * (width - len(one)) + one for one in lists], device=self._model.device)

        inputs = [prompt + answer[:-1] for prompt, answer in rows]
        mask, wanted = padded([[1] * len(one) for one in inputs], 0), padded([answer for _, answer in rows], _IGNORED)
        logits = self._model(
            input_ids=padded(inputs, 0),
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0),
            use_cache=False,
            logits_to_keep=wanted.size(1),
        ).logits
        wanted = wanted.to(logits.device)
        taught = wanted != _IGNORED
        return torch.nn.functional.cross_entropy(logits[taught].float(), wanted[taught], reduction="sum")


class _Tuning:
    def __init__(
        self,
        llm: str | LLM,
        out: str | Path,
        asked: TunedSettings,
        settings: TrainingSettings | None,
        monitor: Monitor | None,
    ) -> None:
        llm = LLM(llm) if isinstance(llm, str) else llm
        if llm.base_url or llm.dry_run:
            raise InputError("Tuning needs the model's weights in this process. Leave out --base-url.")
        self.out, self.asked, self.monitor = Path(out), asked, monitor or Monitor()
        self.settings = settings or TrainingSettings.preset("llm-lora")
        check_destination(self.out)
        if self.settings.precision != "auto":
            llm = replace(llm, precision=self.settings.precision)
        self._chat: LocalChat = LocalChat(llm, self.settings.device, to_train=True)
        self.asker = Asker(self._chat, cache=llm.cache)

    def run(
        self,
        train: Sequence[Example],
        dev: Sequence[Example],
        lessons_of: Callable[[Sequence[Example]], list[Lesson]],
        scores: Callable[[], dict[str, float]],
    ) -> Trained:
        chat, settings, monitor = self._chat, self.settings, self.monitor
        how = asdict(replace(settings, base=chat.backbone.public_name))
        with work_folder(self.out, (train, self.asked, how, chat.description), [*train, *dev]) as (checkpoint, draft):
            before = scores()
            monitor.say(f"Before: {Trained.headline(before)}")
            objective = AnswerObjective(chat.model, self._tokenized(train, lessons_of))
            torch.manual_seed(settings.seed)
            adapt(chat.model, settings.rank, scale=settings.scale, dropout=settings.dropout)
            chat.forget()
            chat.model.train(settings.dropout > 0)
            if chat.device == "cpu":  # The fused kernel's backward pass is slow there.
                chat.model.set_attn_implementation("eager")
            groups = [(trainable(chat.model).values(), 1.0)]
            fit(groups, objective, settings, checkpoint, monitor, half=chat.precision == "f16")
            chat.model.eval()
            manifest = WriterManifest(
                kind="spans" if self.asked.task else "stance",
                writer="llm",
                backbone=chat.backbone,
                rank=settings.rank,
                scale=settings.scale,
                english_only=False,
                settings=self.asked.model_dump(),
                training={},
            )
            save_trained(chat.model, draft, manifest)
            chat.adopt(ModelFolder(draft, manifest))
            trained = Trained(self.out, before, scores())
            monitor.say(f"After: {Trained.headline(trained.after)}")
            ModelFolder(draft, manifest.model_copy(update={"training": trained.record(how, len(train))})).save()
        return trained

    def _tokenized(
        self, train: Sequence[Example], lessons_of: Callable[[Sequence[Example]], list[Lesson]]
    ) -> list[tuple[list[int], list[int]]]:
        rows: list[tuple[list[int], list[int]]] = []
        chat, done = self._chat, 0
        for start in range(0, len(train), 2 * chat.batch):
            some = train[start : start + 2 * chat.batch]
            for request, answer in lessons_of(some):
                rows.append((chat.encode(request.messages), chat.encode_reply(answer)))
            done += len(some)
            self.monitor.progress("Writing the prompts", done, len(train))
        fitting = [row for row in rows if len(row[0]) + len(row[1]) <= chat.window]
        if not fitting:
            raise InputError(f"No row fits the model's window of {chat.window:,} tokens. Label shorter passages.")
        self.monitor.say(
            f"{len(train):,} rows gave {len(fitting):,} prompts that are whole and fit the model's window."
        )
        return fitting
