"""Stance from an LLM: Chain of Stance in six calls or in one, and the direct question that is its ablation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stancekit.errors import InputError
from stancekit.examples import StanceExample, target_key, text_digest
from stancekit.llm import forms
from stancekit.llm.asking import Answer, Asker
from stancekit.llm.chat import Request, Schema, conversation
from stancekit.llm.forms import as_data
from stancekit.llm.shots import BalancedShots
from stancekit.llm.wording import ChainStep, StancePrompts, digest, fill
from stancekit.results import LABELS, Failure, StanceResult, Step, rounded_shares

STYLES = ("chain", "chain-brief", "direct")
_FIELD_TOKENS = 24  # a field's name and punctuation, with room for a server that indents


@dataclass(frozen=True)
class _Call:
    """One turn of the conversation: what is asked, and the steps that its reply answers."""

    ask: str
    schema: Schema
    steps: Sequence[ChainStep]

    def about(self, target: str) -> str:
        return self.ask.replace("{target}", as_data(target))


@dataclass
class Dialogue:
    """One row's conversation so far. It ends at a `failure`, or with the `answer` that decides."""

    question: str
    target: str
    turns: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    answer: Answer | None = None
    failure: Failure | None = None


class PromptedStance:
    """Asks a batch of rows each step in turn. Every step sees the earlier ones, and is kept in the result."""

    reads_context = True

    def __init__(
        self,
        asker: Asker,
        prompts: StancePrompts,
        style: str = "chain",
        *,
        examples: Sequence[StanceExample] = (),
        shots: int = 0,
        definitions: Mapping[str, str] | None = None,
    ) -> None:
        if style not in STYLES:
            raise InputError(f"There is no stance method {style!r}. Name one of {', '.join(STYLES)}.")
        self.asker, self.prompts, self.style = asker, prompts, style
        self._shots = BalancedShots(examples, shots)
        self._definitions = {target_key(target): text for target, text in (definitions or {}).items()}
        self._longest = prompts.brief_characters if style == "chain-brief" else prompts.step_characters
        self._calls = self._plan()
        self.chunk, self.extras = 2 * asker.chat.batch, () if style == "direct" else ("steps",)
        self.seen = frozenset(text_digest(example.text) for example in examples if shots)
        self.description = {
            "method": style,
            **asker.chat.description,
            "prompts": digest(prompts),
            "shots": shots,
            **({"examples": digest(list(examples))} if shots else {}),
            **({"definitions": dict(definitions)} if definitions else {}),
        }

    def predict(
        self, texts: Sequence[str], targets: Sequence[str], contexts: Sequence[str | None] = ()
    ) -> list[StanceResult]:
        """Judge each text on the target beside it."""
        dialogues = self.converse(texts, targets, contexts, len(self._calls))
        return [self._result(*row) for row in zip(texts, targets, dialogues, strict=True)]

    def converse(
        self, texts: Sequence[str], targets: Sequence[str], contexts: Sequence[str | None], calls: int
    ) -> list[Dialogue]:
        """Make the first so many calls for each row; with a negative number, all but the last so many."""
        rows = zip(texts, targets, contexts or [None] * len(texts), strict=True)
        dialogues = [Dialogue(self._question(*row), row[1]) for row in rows]
        # A batch goes through every step before the next one starts, while its earlier turns are still computed.
        waiting, batch = sorted(dialogues, key=lambda dialogue: len(dialogue.question)), self.asker.chat.batch
        for start in range(0, len(waiting), batch):
            for call in self._calls[:calls]:
                going = [dialogue for dialogue in waiting[start : start + batch] if not dialogue.failure]
                for dialogue, answer in zip(going, self.asker.ask([self.request(one) for one in going]), strict=True):
                    self._hear(dialogue, call, answer)
        return dialogues

    def request(self, dialogue: Dialogue) -> Request:
        """Return a dialogue's next request. Of a tuned chain, only the decision is the adapter's to write."""
        call = self._calls[len(dialogue.turns) // 2]
        first, *later = [*dialogue.turns, call.about(dialogue.target)]
        deciding, fields = call is self._calls[-1], call.schema["properties"].values()
        return Request(
            conversation(self.prompts.system, dialogue.question + first, *later),
            sum(_FIELD_TOKENS + one.get("maxLength", 0) for one in fields),
            call.schema,
            call.steps[-1].name if deciding else None,
            tuned=deciding,
        )

    def _plan(self) -> list[_Call]:
        prompts = self.prompts

        def call(template: str, steps: Sequence[ChainStep], /, **values: str) -> _Call:
            schema = forms.record(**{name: form for step in steps for name, form in self._fields(step).items()})
            return _Call(fill(template, form=forms.outline(schema), target="{target}", **values), schema, steps)

        if self.style == "direct":
            return [call(prompts.direct, prompts.steps[-1:])]
        if self.style == "chain":
            return [call(prompts.step, [step], ask=step.ask) for step in prompts.steps]
        listed = "\n".join(f"{step.name}: {step.brief or step.ask}" for step in prompts.steps)
        return [call(prompts.brief, prompts.steps, steps=listed)]

    def _fields(self, step: ChainStep) -> dict[str, Schema]:
        if step.answer == "label":
            return {step.name: forms.choice(LABELS)}
        percentages: dict[str, Schema] = dict.fromkeys(LABELS if step.answer == "probabilities" else (), forms.PERCENT)
        return {step.name: forms.text(self._longest), **percentages}

    def _question(self, text: str, target: str, context: str | None) -> str:
        prompts, definition = self.prompts, self._definitions.get(target_key(target))
        shown = "".join(
            fill(prompts.example, text=as_data(example.text), target=as_data(example.target), label=example.label)
            for example in self._shots.choose(text, target)
        )
        optional = {
            "examples": shown and fill(prompts.examples, examples=shown),
            "definition": fill(prompts.definition, definition=as_data(definition)) if definition else "",
            "context": fill(prompts.context, context=as_data(context)) if context else "",
        }
        for slot, value in optional.items():
            if value and f"{{{slot}}}" not in prompts.question:
                raise InputError(f"The prompts' stance.question has no place for the {slot}. Add {{{slot}}} to it.")
        return fill(prompts.question, text=as_data(text), target=as_data(target), **optional)

    def _hear(self, dialogue: Dialogue, call: _Call, answer: Answer | Failure) -> None:
        if isinstance(answer, Failure):
            dialogue.failure = answer
            return
        prose = [step.name for step in call.steps if step.answer != "label"]
        fields = answer.fields | {name: forms.whole_sentences(answer.fields[name], self._longest) for name in prose}
        dialogue.turns += [call.about(dialogue.target), as_data(fields)]
        dialogue.fields |= fields
        dialogue.answer = answer

    def _result(self, text: str, target: str, dialogue: Dialogue) -> StanceResult:
        if dialogue.failure:
            return StanceResult(text, target, error=dialogue.failure.error, retryable=dialogue.failure.retryable)
        assert dialogue.answer
        fields, rated, decision = dialogue.fields, dialogue.answer.probabilities, self.prompts.steps[-1].name
        label, shares = fields[decision], None
        if rated:  # The hair's breadth settles a tie for the label that was written.
            label, shares = rounded_shares(rated[one] + 1e-9 * (one == label) for one in LABELS)
        if self.style == "direct":
            return StanceResult(text, target, label, shares)
        stated = f" ({', '.join(f'{one} {fields.get(one)}%' for one in LABELS)})"
        steps = [
            Step(one.name, fields[one.name] + stated * (one.answer == "probabilities"))
            for one in self.prompts.steps[:-1]
        ]
        rationale = " ".join(fields[step.name] for step in self.prompts.steps[:-1] if step.answer == "text")
        return StanceResult(text, target, label, shares, None, rationale or None, steps=(*steps, Step(decision, label)))
