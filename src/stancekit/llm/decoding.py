"""Batched decoding, in which no prompt's beginning is computed twice and a finished row costs nothing more.

`generate` would compute the instructions again for every row, and the whole conversation again for every step of a
chain. Here each row starts from the keys and values of whichever row of the last batch it has most in common with.
"""

from collections.abc import Iterator, Sequence
from statistics import median_high
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor
from transformers import DynamicCache

from stancekit.llm.generation import Generation
from stancekit.llm.past import Past, Trace

_READ_TOKENS = 4096  # in one pass, which bounds the memory of the activations
_USUAL_REPLY = 100
_USUAL_CHAIN = 800
_WORTH_SHARING = 16


class Decoder:
    """Runs generations on one model, `rows` at a time or as many as fit in memory."""

    def __init__(self, model: Any, rows: int) -> None:
        self._model = model
        self._traces: list[Trace] = []
        config = model.config.get_text_config()
        kinds = set(getattr(config, "layer_types", None) or ())
        # A recurrent layer's state cannot be cut back to a prefix, so such a model shares nothing.
        self._attends = kinds <= {"full_attention", "sliding_attention"} and not getattr(model, "_is_stateful", False)
        heads = getattr(config, "num_attention_heads", 1)
        width = config.hidden_size * (getattr(config, "num_key_value_heads", None) or heads) // heads
        self._token_bytes = 2 * config.num_hidden_layers * width * model.dtype.itemsize
        free = torch.cuda.mem_get_info()[0] if model.device.type == "cuda" else psutil.virtual_memory().available
        self._budget = free // 4  # The traces of a batch take as much again, or at worst twice as much.
        self.rows = max(1, min(rows, self._budget // (_USUAL_CHAIN * self._token_bytes)))

    def batches(self, generations: Sequence[Generation]) -> Iterator[list[Generation]]:
        """Group generations of like length."""
        waiting = sorted(generations, key=lambda one: -len(one.prompt))
        while waiting:
            tokens = len(waiting[0].prompt) + min(waiting[0].limit, _USUAL_REPLY)
            size = max(1, min(self.rows, self._budget // (tokens * self._token_bytes)))
            yield waiting[:size]
            waiting = waiting[size:]

    def run(self, batch: Sequence[Generation]) -> None:
        """Finish each generation."""
        rows, prompts = list(batch), [generation.tokens for generation in batch]
        shared = prompts[0][: min(_shared(prompts[0][:-1], prompt[:-1]) for prompt in prompts)]
        if self._attends and len(rows) > 1 and len(shared) > self._recall(shared)[1] + _WORTH_SHARING:
            self._remember([shared])
        if self._attends:
            self._catch_up(prompts)
        cache, mask, logits = self._read(prompts)
        self._traces, read = [], [len(prompt) for prompt in prompts]
        while True:
            for generation, seen, scores in zip(rows, read, logits.float().cpu().numpy(), strict=True):
                if seen == len(generation.prompt) + len(generation.written) and not generation.finished:
                    generation.choose(scores)
            for slot in reversed(range(len(rows))):
                if rows[slot].finished and self._attends:
                    self._traces.append(cache.trace(slot, rows[slot].tokens[: read[slot]], mask.size(1)))
                    cache.retire(slot)  # The last row takes its slot.
                    rows[slot], read[slot], mask[slot] = rows[-1], read[-1], mask[-1].clone()
                    rows, read, mask = rows[:-1], read[:-1], mask[:-1]
            if all(generation.finished for generation in rows):
                return
            ids = [
                [0 if one.finished else one.written[seen - len(one.prompt)]]
                for one, seen in zip(rows, read, strict=True)
            ]
            mask, read = torch.cat([mask, mask[:, -1:]], dim=1), [seen + 1 for seen in read]
            logits = self._forward(torch.tensor(ids, device=mask.device), mask, cache)

    def _catch_up(self, prompts: Sequence[list[int]]) -> None:
        """Read ahead in the prompts that have much more left than most, or all would be padded to their length."""
        left = [len(prompt) - self._recall(prompt[:-1])[1] for prompt in prompts]
        usual = median_high(left)
        if behind := [one[:-usual] for one, count in zip(prompts, left, strict=True) if count > usual + _WORTH_SHARING]:
            self._catch_up(behind)
            self._remember(behind)

    def _remember(self, prompts: Sequence[list[int]]) -> None:
        cache, mask, _ = self._read(prompts)
        self._traces += [cache.trace(row, prompt, mask.size(1)) for row, prompt in enumerate(prompts)]

    def _read(self, prompts: Sequence[list[int]]) -> tuple[Any, Tensor, Tensor]:
        """Read prompts, padded on the left. Return the cache, the mask and each row's last logits."""
        width, device = max(map(len, prompts)), self._model.device
        recalled = [self._recall(prompt[:-1]) for prompt in prompts]
        # Every row reads as many tokens as the one that has most to read, so that no row has a gap in it.
        start = width - max(len(prompt) - count for prompt, (_, count) in zip(prompts, recalled, strict=True))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts], device=device)
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=device)
        if not self._attends:
            cache = DynamicCache(config=self._model.config)
            return cache, mask, self._forward(ids, mask, cache)
        past = Past(
            [(trace, width - len(prompt)) for prompt, (trace, _) in zip(prompts, recalled, strict=True)], start, width
        )
        stride = max(1, _READ_TOKENS // len(prompts))
        for at in range(start, width, stride):
            logits = self._forward(ids[:, at : at + stride], mask[:, : at + stride], past)
        return past, mask, logits

    def _recall(self, prompt: list[int]) -> tuple[Trace | None, int]:
        """Return the trace that begins most like the prompt, and how many tokens the two share."""
        shares = [(trace, _shared(trace.tokens, prompt)) for trace in self._traces]
        return max(shares, key=lambda share: share[1], default=(None, 0))

    def _forward(self, ids: Tensor, mask: Tensor, cache: Any) -> Tensor:
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.size(1) :]
        outputs = self._model(
            input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
        )
        logits: Tensor = outputs.logits[:, -1]
        return logits


def _shared(one: list[int], other: list[int]) -> int:
    """Return how many tokens two lists begin with alike."""
    length = min(len(one), len(other))
    return int(np.append(np.not_equal(one[:length], other[:length]), True).argmax())
