"""The two layouts of a reply with spans: JSON held to a form, and the span paper's free `Tag n: span` lines."""

import re
from collections.abc import Sequence
from typing import Any

from stancekit.llm import forms
from stancekit.llm.asking import Answer
from stancekit.llm.chat import Schema
from stancekit.spans.quotes import Link, Quote
from stancekit.spans.task import Task

_NOTHING = re.compile(r"\W*(none|null|nan|n/a|)\W*", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"^\W*(none|null|n/a)\W*$", re.IGNORECASE | re.MULTILINE)


class JsonReplies:
    """A list for each label, but one list of `pairs` for the two that pair. `reasoning` comes first, if it has room."""

    def __init__(self, task: Task, reasoning: int) -> None:
        self._task, self._pairing, self._reasoning = task, task.pairs, reasoning
        self._paired = [task.pairs.source, task.pairs.to] if task.pairs else []
        self._alone = [name for name in task.labels if name not in self._paired]
        taken = set(task.labels)
        self._pairs, self._label, self._thought = (
            name + "_" * (name in taken) for name in ("pairs", "label", "reasoning")
        )

    def schema(self, characters: int, most: int) -> Schema | None:
        """Return the form for a text of so many characters, with at most so many items in a list."""
        fields = {self._thought: forms.text(self._reasoning)} if self._reasoning else {}
        if self._pairing:
            item = self._fields(self._pairing.source, characters, optional=True)
            item |= self._fields(self._pairing.to, characters, optional=not self._pairing.from_optional)
            item[self._label] = forms.choice(self._pairing.labels)
            fields[self._pairs] = forms.series(forms.record(**item), most)
        for name in self._alone:
            item = self._fields(name, characters, optional=False)
            fields[name] = forms.series(forms.record(**item) if len(item) > 1 else item[name], most)
        return forms.record(**fields)

    def outline(self) -> str:
        """Show the layout in a prompt."""
        return forms.outline(self.schema(1, 1) or {})

    def write(self, links: Sequence[Link]) -> str:
        """Return the reply that gives these links."""
        reply: dict[str, list[Any]] = {name: [] for name in [self._pairs] * bool(self._pairing) + self._alone}
        for link in links:
            quote = link.to or link.source
            assert quote
            if self._pairing and quote.label in self._paired:
                label = link.label or (quote.polarity if self._by_pair(quote.label) else None)
                item = self._values(self._pairing.source, link.source) | self._values(self._pairing.to, link.to)
                reply[self._pairs].append(item | {self._label: label or list(self._pairing.labels)[-1]})
            else:
                item = self._values(quote.label, quote)
                reply[quote.label].append(item if len(item) > 1 else quote.text)
        return forms.as_data(reply)

    def read(self, answer: Answer) -> tuple[list[Link], str | None]:
        """Return a reply's links and its reasoning."""
        links = [
            Link(self._quote(self._paired[0], item), self._quote(self._paired[1], item), item[self._label])
            for item in (answer.fields[self._pairs] if self._pairing else ())
        ]
        links += [
            Link(None, self._quote(name, item if isinstance(item, dict) else {name: item}))
            for name in self._alone
            for item in answer.fields[name]
        ]
        return links, forms.whole_sentences(answer.fields[self._thought], self._reasoning) if self._reasoning else None

    def _by_pair(self, name: str) -> bool:
        """Say whether a label's polarities are its pair's labels, which need not be asked for twice."""
        polarities = set(self._task.labels[name].polarities)
        return self._pairing is not None and name in self._paired and polarities == set(self._pairing.labels)

    def _own_polarities(self, name: str) -> Sequence[str]:
        return () if self._by_pair(name) else self._task.labels[name].polarities

    def _fields(self, name: str, characters: int, *, optional: bool) -> dict[str, Schema]:
        polarities = self._own_polarities(name)
        polarity = {f"{name}_polarity": forms.choice(polarities)} if polarities else {}
        return {name: forms.text(characters, optional=optional), **polarity}

    def _values(self, name: str, quote: Quote | None) -> dict[str, str | None]:
        polarities = self._own_polarities(name)
        polarity = {f"{name}_polarity": (quote and quote.polarity) or polarities[-1]} if polarities else {}
        return {name: quote.text if quote else None, **polarity}

    def _quote(self, name: str, item: dict[str, Any]) -> Quote | None:
        polarity = item[self._label] if self._by_pair(name) else item.get(f"{name}_polarity")
        return Quote(name, item[name], polarity) if (item[name] or "").strip() else None


class LineReplies:
    """Lines such as `Target 1: these people`. As in the paper, they give no polarities and no labels for pairs."""

    def __init__(self, task: Task, reasoning: int) -> None:
        self._task, self._reasoning = task, reasoning
        self._names = {name.casefold(): name for name in task.labels}
        tags = "|".join(map(re.escape, task.labels))
        self._line = re.compile(rf"^[ \t>*-]*({tags})(?: span)? ?(\d+|n)?\**:\**(.*)$", re.IGNORECASE | re.MULTILINE)

    def schema(self, characters: int, most: int) -> Schema | None:
        """Return no form: these replies are free."""
        return None

    def outline(self) -> str:
        """Show the layout in a prompt."""
        return "\n".join(f"{name.capitalize()} n: <nth {name}>" for name in self._task.labels)

    def write(self, links: Sequence[Link]) -> str:
        """Return the reply that gives these links."""
        lines, pairing = [], self._task.pairs
        for number, link in enumerate(links, 1):
            if pairing and link.label and not link.source:
                lines.append(f"{pairing.source.capitalize()} {number}: None")
            lines += [f"{one.label.capitalize()} {number}: {forms.as_data(one.text)[1:-1]}" for one in link[:2] if one]
        return "\n".join(lines) or "None"

    def read(self, answer: Answer) -> tuple[list[Link], str | None]:
        """Return a reply's links and its reasoning, or raise ValueError. A line that is given again counts once."""
        lines = {
            (self._names[match[1].casefold()], match[2] if (match[2] or "").isdigit() else match[3]): match[3].strip()
            for match in self._line.finditer(answer.text)
        }
        if not lines and not _SAYS_NOTHING.search(answer.text):
            raise ValueError("it has no line `Label n: span`")
        quotes = [Quote(name, _unquoted(text)) for (name, _), text in lines.items() if not _NOTHING.fullmatch(text)]
        return [Link(None, quote) for quote in quotes], answer.text if self._reasoning else None


def _unquoted(text: str) -> str:
    text = text.replace('\\"', '"').replace("\\n", "\n").replace("\\u003c", "<").replace("\\u005b", "[")
    return text[1:-1] if text[0] == text[-1] == '"' else text
