"""The routes that answer at once, about texts that come in the request."""

import asyncio
from collections.abc import Sequence

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from stancekit.analysis.answers import result_sets
from stancekit.analysis.cards import Card
from stancekit.analysis.markup import render
from stancekit.corpus.jobs import Question
from stancekit.corpus.table import Row, Table
from stancekit.detectors import check_targets
from stancekit.errors import InputError
from stancekit.web.batcher import Batcher, in_order
from stancekit.web.guard import Guard, reply, too_busy
from stancekit.web.methods import Methods
from stancekit.web.schemas import MOST_QUESTIONS, SpansRequest, StanceRequest, TextRequest


class TextRoutes:
    """Hands texts to the batcher, as long as its queue has room."""

    def __init__(self, methods: Methods, batcher: Batcher, guard: Guard) -> None:
        self._methods, self._batcher, self._guard = methods, batcher, guard
        self._waiting = 0

    async def stance(self, request: Request) -> Response:
        """Say where each text's author stands on each target."""
        body = await self._guard.parse(request, StanceRequest)
        return reply({"results": await self._stances(body.texts, body.targets)})

    async def spans(self, request: Request) -> Response:
        """Mark the spans of some tasks in each text."""
        body = await self._guard.parse(request, SpansRequest)
        return reply({"results": await self._spans(body.texts, body.tasks)})

    async def cards(self, request: Request) -> Response:
        """Return a pasted text's results, highlighted."""
        body = await self._guard.parse(request, TextRequest)
        if not body.targets and not body.tasks:
            raise InputError("There is nothing to look for. Name a target, or tick a task.")
        rows = await self._stances([body.text], body.targets) if body.targets else []
        rows += await self._spans([body.text], body.tasks) if body.tasks else []
        return HTMLResponse(await run_in_threadpool(as_cards, rows, [body.text] * len(rows)))

    async def _stances(self, texts: Sequence[str | None], targets: Sequence[str]) -> list[Row]:
        checked = check_targets(targets)
        self._check_size(texts, len(checked))
        return await self._ask(None, [Question(text, target) for text in texts for target in checked])

    async def _spans(self, texts: Sequence[str | None], tasks: Sequence[str]) -> list[Row]:
        self._check_size(texts, len(set(tasks)))
        rows: list[Row] = [{} for _ in texts]
        for task in tasks:
            self._methods.loaded(task)
        for task in dict.fromkeys(tasks):
            marked = await self._ask(task, [Question(text, None) for text in texts])
            rows = [row | more for row, more in zip(rows, marked, strict=True)]
        return rows

    def _check_size(self, texts: Sequence[str | None], times: int) -> None:
        results, characters = len(texts) * times, sum(len(text or "") for text in texts) * times
        if results > MOST_QUESTIONS or characters > self._guard.body_bytes:
            raise HTTPException(
                413,
                f"The request asks for {results:,} results on {characters:,} characters, and the limits are "
                f"{MOST_QUESTIONS:,} and {self._guard.body_bytes:,}. Send fewer, or upload a file.",
            )

    async def _ask(self, task: str | None, questions: Sequence[Question]) -> list[Row]:
        if self._waiting + len(questions) > self._guard.waiting_texts:
            raise too_busy("waiting texts", self._guard.waiting_texts)
        self._waiting += len(questions)
        try:
            labeller = self._methods.loaded(task) or await run_in_threadpool(self._methods.load, task)
            works = []
            for work in self._batcher.submit(labeller, questions, awaited=True):
                works.append(work)
                await asyncio.wrap_future(work.done)
        finally:
            self._waiting -= len(questions)
        return [
            {"text": question.text, **dict(zip(labeller.columns, answer.cells, strict=True))}
            for question, answer in zip(questions, in_order(works), strict=True)
        ]


def as_cards(rows: Sequence[Row], texts: Sequence[str], longest: int | None = None) -> str:
    """Return the markup of every result in some rows."""
    cards = [
        Card.of(results, row, text, results.cell(row, "target") or results.name, longest=longest)
        for row, text in zip(rows, texts, strict=True)
        for results in result_sets(Table("the result", list(row), [row].__iter__, 1), ())
    ]
    return render("cards.html", cards=cards)
