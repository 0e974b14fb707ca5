"""The `transformers` pipelines: as people usually run one, and on stancekit's backbone in sorted batches of 32.

To score one: stancekit evaluate stance FILE --method benchmarks/peers.py:ZeroShot
"""

import os
import time
from collections.abc import Sequence

import torch
from transformers import AutoModelForTokenClassification, logging, pipeline

from stancekit.models.backbone import DEFAULT_BACKBONE
from stancekit.models.pytorch import has_bf16

# Where the processor lacks bf16, or is told to do without, fp32 is the faster.
DTYPE = (
    torch.bfloat16
    if torch.cuda.is_available() or (has_bf16("cpu") and os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2")
    else torch.float32
)
BACKBONE = {"revision": DEFAULT_BACKBONE.revision, "dtype": DTYPE}
VERBS = {"supports": "favor", "opposes": "against", "is neutral about": "none"}

logging.set_verbosity_error()


class ZeroShot:
    """Zero-shot classification with a hypothesis for each label."""

    def __init__(self, device: str = "cpu") -> None:
        self.pipeline = pipeline("zero-shot-classification", DEFAULT_BACKBONE.name, device=device, **BACKBONE)

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[str]:
        """Label each text."""
        labels = {}
        for target in set(targets):
            some = sorted((text for text, other in zip(texts, targets, strict=True) if other == target), key=len)
            names = {f"The author of this text {verb} {target}.": label for verb, label in VERBS.items()}
            for answer in self.pipeline(some, list(names), hypothesis_template="{}", batch_size=32):
                labels[answer["sequence"], target] = names[answer["labels"][0]]
        return [labels[pair] for pair in zip(texts, targets, strict=True)]


class Usual:
    """`bart-large-mnli` as its model card shows: fp32, one text at a time."""

    def __init__(self, device: str = "cpu") -> None:
        self.pipeline = pipeline("zero-shot-classification", "facebook/bart-large-mnli", device=device)

    def predict(self, texts: Sequence[str], targets: Sequence[str]) -> list[str]:
        """Label each text."""
        labels = []
        for text, target in zip(texts, targets, strict=True):
            names = {f"The author of this text {verb} {target}.": label for verb, label in VERBS.items()}
            labels.append(names[self.pipeline(text, list(names), hypothesis_template="{}")["labels"][0]])
        return labels


class TokenClassification:
    """For timing only. Its untrained head is set to mark nothing, which spares it the work of grouping."""

    def __init__(self, device: str = "cpu") -> None:
        name = DEFAULT_BACKBONE.name
        model = AutoModelForTokenClassification.from_pretrained(name, id2label={0: "O", 1: "B-x"}, **BACKBONE)
        model.classifier.bias.data[0] = 50
        self.pipeline = pipeline("token-classification", model, tokenizer=name, device=device)

    def predict(self, texts: Sequence[str]) -> object:
        """Run the pipeline."""
        return self.pipeline(sorted(texts, key=len), aggregation_strategy="simple", batch_size=32)


def matrix_peak(device: str) -> float:
    """Return the most operations a second that PyTorch reaches in a large product, in the peers' precision."""
    size, best = 8192 if device == "cuda" else 2048, 0.0
    matrix = torch.randn(size, size, dtype=DTYPE, device=device)
    for _ in range(6):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = max(best, 2 * size**3 / (time.perf_counter() - start))
    return best
