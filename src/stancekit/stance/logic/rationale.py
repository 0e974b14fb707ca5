"""Writing a rationale, greedily, in which whatever stands in quotation marks is really in the post."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from transformers import DynamicCache

from stancekit.models.batching import group_by_length
from stancekit.models.grounding import Grounder
from stancekit.models.words import read
from stancekit.results import Span, StanceResult
from stancekit.stance.logic.network import LogicNetwork
from stancekit.stance.logic.template import RATIONALE_TOKENS, Template

_CANDIDATES = 64
# Added to a full stop's logit. A small model invents most in the clauses that it tacks on to a finished sentence.
_BREVITY = 3.0, 9.0
_BATCH_FACTOR = 4  # A step reads all the decoder's weights for one token a row, so wide batches pay.


@dataclass
class Draft:
    """A rationale under way: its row, the encoder's input, the tokens that it must open with, and those it has."""

    post: str
    target: str
    asked: list[int]
    opening: list[int]
    written: list[int] = field(default_factory=list)
    finished: bool = False


def write(network: LogicNetwork, drafts: Sequence[Draft], longest: int) -> list[str]:
    """Finish each draft. One that runs half as long again as any in training ends in an ellipsis."""
    limit, decode = min(longest * 3 // 2, RATIONALE_TOKENS), network.template.splitter.decode
    for group in group_by_length([len(draft.asked) for draft in drafts], _BATCH_FACTOR * network.batch_tokens):
        _write_batch(network, [drafts[index] for index in group], limit)
    return [decode(draft.written).strip() + ("" if draft.finished else "\u2026") for draft in drafts]


def quoted_evidence(result: StanceResult, rationale: str) -> tuple[Span, ...]:
    """Return the words of the post that the rationale for a side quotes."""
    text, label = result.text or "", result.label
    if label is None or label == "none":
        return ()
    grounder = Grounder(text)
    places = {place for quote in re.findall(r'"(.*?)"', rationale) for place in grounder.occurrences(quote)[:1]}
    return tuple(Span(start, end, text[start:end], label) for start, end in sorted(places))


def _write_batch(network: LogicNetwork, drafts: list[Draft], limit: int) -> None:
    template, past = network.template, DynamicCache()
    posts = [_plain(read(draft.post).clean) for draft in drafts]
    encoded = network.encode([draft.asked for draft in drafts])
    # Rows advance together, so one with a long target is still given its opening while the others write.
    position = min(len(draft.opening) for draft in drafts)
    fed = [[template.start, *draft.opening[:position]] for draft in drafts]
    while drafts:
        states = network.decode(encoded, fed, past)[:, -1]
        logits = network.logits(states)
        logits[:, template.stop[-1]] += torch.tensor([_brevity(template, one) for one in drafts]).to(logits)
        ranked = logits.topk(_CANDIDATES).indices.tolist()
        fed, going = [], []
        for row, (draft, post, candidates) in enumerate(zip(drafts, posts, ranked, strict=True)):
            if position < len(draft.opening):
                token = draft.opening[position]
            else:
                token = _choose(template, draft.written, post, candidates)
                draft.finished = token == template.end
                draft.written += [] if draft.finished else [token]
            if not draft.finished and len(draft.written) < limit:
                fed.append([token])
                going.append(row)
        if going and len(going) < len(drafts):
            encoded = encoded.select(going)
            past.batch_select_indices(going)  # type: ignore[arg-type]
        drafts, posts, position = [drafts[row] for row in going], [posts[row] for row in going], position + 1


def _brevity(template: Template, draft: Draft) -> float:
    """Return the nudge to end the sentence: none in a quotation, and most once the target follows one."""
    parts = template.splitter.decode(draft.written).split('"')
    if len(parts) % 2 == 0 or not parts[-1][-1:].isalnum():
        return 0.0
    said = len(parts) > 1 and "." not in parts[-1] and _plain(draft.target).rstrip(".") in _plain(parts[-1])
    return _BREVITY[said]


def _choose(template: Template, written: list[int], post: str, candidates: list[int]) -> int:
    """Return the likeliest token that misquotes nothing; failing that, a closing quotation mark."""
    for token in candidates:
        parts = template.splitter.decode([*written, token]).split('"')
        unclosed = len(parts) % 2 == 0
        quote = parts[-1] if unclosed else parts[-2] if len(parts) > 1 else ""
        # A character of several bytes reads as U+FFFD until its last token.
        if _plain(quote).rstrip("\ufffd") in post and not (unclosed and token == template.end):
            return token
    return template.words('"', spaced=False)[-1]


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace('"', "").split())
