"""Teaching the evidence head by experiment: delete some words, see what the label loses, and learn to foresee it.

The head then says in the labelling pass itself what a second pass for every word would have found.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from stancekit.metrics.calibration import Floats, softmax
from stancekit.models.batching import group_by_length, pad
from stancekit.models.tokens import Frame, Passage
from stancekit.stance.encoder import EncoderStance
from stancekit.training.apprentice import Apprentice
from stancekit.training.settings import Monitor

_TRIALS_PER_TEXT = 5
_TEXTS_PER_ROUND = 128
_TEXTS_PER_STEP = 16
_EPOCHS = 5


@dataclass(frozen=True)
class Experiment:
    """One text's token states, the side that it takes, which tokens each trial deleted, and what each one cost."""

    states: Tensor
    side: int
    deleted: Tensor
    costs: Tensor


def fit_evidence(
    apprentice: Apprentice,
    method: EncoderStance,
    pairs: Sequence[tuple[str, str]],
    trials: int,
    seed: int,
    monitor: Monitor,
) -> None:
    """Run about `trials` deletions on texts that the model finds to take a side, and fit the head to them."""
    generator, wanted = random.Random(seed), trials // _TRIALS_PER_TEXT
    pairs = generator.sample(pairs, len(pairs))
    experiments: list[Experiment] = []
    for start in range(0, len(pairs), _TEXTS_PER_ROUND):
        if len(experiments) < wanted:
            experiments += _experiments(apprentice, method, pairs[start : start + _TEXTS_PER_ROUND], generator)
            done = max(len(experiments) / wanted, (start + _TEXTS_PER_ROUND) / len(pairs))
            monitor.progress("Finding evidence", min(100, round(100 * done)), 100)
    if experiments:
        fit_head(apprentice, experiments, generator)


@torch.no_grad()
def _experiments(
    apprentice: Apprentice, method: EncoderStance, pairs: Sequence[tuple[str, str]], generator: random.Random
) -> Iterator[Experiment]:
    passages = apprentice.encoder.splitter.passages([text for text, _ in pairs])
    rows = [
        (passage, frame)
        for passage, frame in zip(passages, method.frames([target for _, target in pairs]), strict=True)
        if len(passage.windows) == 1 and len(passage.reading.words) >= 4
    ]
    inputs = [frame.around(passage.ids) for passage, frame in rows]
    sided: list[tuple[Passage, Frame, Floats, Tensor]] = []
    for group in group_by_length([len(ids) for ids in inputs], apprentice.runtime.batch_tokens):
        pooled, states = apprentice.runtime.states(*pad([inputs[index] for index in group]))
        for index, logits, tokens in zip(group, apprentice.network.row_head(pooled).cpu().numpy(), states, strict=True):
            passage, frame = rows[index]
            if logits.argmax() < 2:
                sided.append((passage, frame, logits, tokens[len(frame.before) :][: len(passage.ids)].half()))
    deletions = [np.stack([_deletion(passage, generator) for _ in range(_TRIALS_PER_TEXT)]) for passage, *_ in sided]
    shortened = [
        frame.around(passage.ids[~deleted])
        for (passage, frame, *_), some in zip(sided, deletions, strict=True)
        for deleted in some
    ]
    outputs = iter(apprentice.encoder.run(shortened))
    for (_, _, logits, tokens), deleted in zip(sided, deletions, strict=True):
        side = int(logits.argmax())
        kept = softmax(np.stack([logits, *(next(outputs).row for _ in deleted)]))[:, side]
        # Log-odds show a small loss in a sure answer, and the floor keeps one flipped answer from outweighing the rest.
        odds = np.log((kept + 0.02) / (1.02 - kept))
        tensor = apprentice.runtime.tensor
        yield Experiment(tokens, side, tensor(deleted).float(), tensor(odds[0] - odds[1:]).float())


def _deletion(passage: Passage, generator: random.Random) -> np.ndarray:
    """Pick the tokens of two runs of words, each up to a quarter of the text."""
    edges = [*passage.first_tokens.tolist(), len(passage.ids)]
    words, deleted = len(edges) - 1, np.zeros(len(passage.ids), dtype=bool)
    for _ in range(2):
        length = generator.randint(1, max(1, words // 4))
        first = generator.randint(1 - length, words - 1)
        deleted[edges[max(first, 0)] : edges[min(first + length, words)]] = True
    return deleted


def fit_head(apprentice: Apprentice, experiments: Sequence[Experiment], generator: random.Random) -> None:
    """Fit the head so that the effects of a trial's deleted tokens add up to its cost."""
    head = apprentice.network.token_head
    optimizer = torch.optim.AdamW(head.parameters(), lr=5e-4, weight_decay=0.1)
    order = [one for _ in range(_EPOCHS) for one in generator.sample(experiments, len(experiments))]
    starts = range(0, len(order), _TEXTS_PER_STEP)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 30, 1 - step / len(starts)))
    for start in starts:
        batch = order[start : start + _TEXTS_PER_STEP]
        effects = softplus(head(torch.cat([one.states for one in batch]).float())).split(
            [len(one.states) for one in batch]
        )
        foreseen = [one.deleted @ effect[:, one.side] for one, effect in zip(batch, effects, strict=True)]
        smooth_l1_loss(torch.cat(foreseen), torch.cat([one.costs for one in batch]), beta=2.0).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
