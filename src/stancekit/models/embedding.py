"""Sentence embeddings, without PyTorch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stancekit.models.backbone import backbone_file
from stancekit.models.batching import group_by_length, pad
from stancekit.models.cpu import openvino  # type: ignore[attr-defined]  # Imported there with its telemetry off.
from stancekit.models.folder import Backbone
from stancekit.models.tokens import Splitter

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2.
EMBEDDER = Backbone(name="Xenova/all-MiniLM-L6-v2", revision="751bff37182d3f1213fa05d7196b954e230abad9")


class Embedder:
    """Gives each text a unit vector: the mean of its tokens' states, over all its windows."""

    def __init__(self) -> None:
        self._splitter = Splitter(EMBEDDER, 254)
        self._network = openvino.Core().compile_model(backbone_file(EMBEDDER, "onnx/model.onnx"), "CPU")

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a row for each text."""
        frame, passages = self._splitter.frame(), self._splitter.passages(texts)
        windows = [(row, frame.around(one.ids[cut])) for row, one in enumerate(passages) for cut in one.windows]
        vectors = np.zeros((len(texts), 384), dtype=np.float32)
        request = self._network.create_infer_request()
        for group in group_by_length([len(ids) for _, ids in windows], 2048):
            ids, mask = pad([windows[index][1] for index in group])
            states = request.infer({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            np.add.at(vectors, [windows[index][0] for index in group], (states * mask[..., None]).sum(axis=1))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors
