"""What a coder is asked, in the page and in the sheet."""

from typing import NamedTuple

from stancekit.corpus.audits import Kind
from stancekit.spans.task import BUILT_IN, Task

_STANCE = {
    "favor": "The author supports it, outright or by implication.",
    "against": "The author opposes it, outright or by implication.",
    "none": "The author takes no side: the text is unrelated, or only reports or asks.",
}
_TASKS = {
    "toxic": "toxic language",
    "offensive": "offensive or profane language",
    "aspects": "an aspect under review, or an opinion of one",
    "claims": "a claim that could be checked",
}


class Choices(NamedTuple):
    """A question, and what each answer to it means."""

    question: str
    meanings: dict[str, str]


def choices_for(kind: Kind, subject: str) -> Choices:
    """Return the question on a target or a task."""
    if kind == "stance":
        return Choices(f"Where does the author stand on “{subject}”?", _STANCE)
    labels = Task.load(subject).labels.values() if subject in BUILT_IN else ()
    definition = " ".join(label.definition.partition(" Mark ")[0] for label in labels)
    return Choices(
        f"Does the text hold {_TASKS.get(subject, f'a span of the task “{subject}”')}?",
        {"yes": definition or "There is at least one.", "no": "There is none."},
    )
