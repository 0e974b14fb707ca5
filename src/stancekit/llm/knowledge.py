"""What an LLM knows about a target, in the three parts that LOGIC asks for."""

from collections.abc import Sequence

from stancekit.llm import forms
from stancekit.llm.asking import Asker
from stancekit.llm.chat import Request, conversation
from stancekit.llm.wording import TeachPrompts, fill
from stancekit.results import Failure

_LONGEST = 180  # characters a part, so that all three fit the tokens that LOGIC reads
_FORM = forms.record(**dict.fromkeys(("definition", "significance", "usage"), forms.text(_LONGEST)))


def write_knowledge(asker: Asker, prompts: TeachPrompts, targets: Sequence[str]) -> list[str | Failure]:
    """Return a note on each target. The prompt holds the target alone, so the note cannot give a label away."""
    questions = [fill(prompts.knowledge, target=forms.as_data(target), form=forms.outline(_FORM)) for target in targets]
    answers = asker.ask([Request(conversation(prompts.system, one), 4 * _LONGEST, _FORM) for one in questions])
    return [
        answer
        if isinstance(answer, Failure)
        else " ".join(_sentence(forms.whole_sentences(part, _LONGEST)) for part in answer.fields.values())
        for answer in answers
    ]


def _sentence(part: str) -> str:
    return part[:1].upper() + part[1:] + "." * part[-1:].isalnum()
