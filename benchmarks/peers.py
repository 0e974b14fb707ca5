"""The `transformers` pipelines on stancekit's backbone, at their fastest: bf16, in sorted batches of 32.

To score one: stancekit evaluate stance FILE --method benchmarks/peers.py:ZeroShot
"""

from collections.abc import Sequence

import torch
from transformers import AutoModelForTokenClassification, logging, pipeline

from stancekit.models.backbone import DEFAULT_BACKBONE

BACKBONE = {"revision": DEFAULT_BACKBONE.revision, "dtype": torch.bfloat16}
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
