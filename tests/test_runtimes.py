import os
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT
from transformers import AutoModel, DebertaV2Config

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.models.backbone import CHECKPOINT, DEFAULT_BACKBONE, backbone_file
from stancekit.models.deberta import trim_relative_positions
from stancekit.models.encoder import Encoder
from stancekit.models.folder import SHIPPED, ModelFolder
from stancekit.models.int8 import ROTATION, quantise
from stancekit.models.network import Network
from stancekit.models.pytorch import TorchRuntime

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.mark.parametrize("length", [1, 2, 17, 300, 512])
def test_trimmed_positions_give_the_library_s_numbers(length):
    torch.manual_seed(0)
    sizes = {
        "vocab_size": 50,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 32,
    }
    v3 = {"relative_attention": True, "share_att_key": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    model = AutoModel.from_config(DebertaV2Config(**sizes, **v3, initializer_range=0.3)).eval()
    ids = torch.randint(1, 50, (3, length))
    expected = model(ids).last_hidden_state
    trim_relative_positions(model, 512)
    assert any("position_rows" in name for name, _ in model.named_buffers())
    torch.testing.assert_close(model(ids).last_hidden_state, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_pytorch_and_openvino_agree_on_the_shipped_model(detector, device):
    fast = detector.method.encoder
    slow = Encoder(fast.splitter, TorchRuntime(Network.from_folder(ModelFolder.find("stance", "stance")), device))
    passages = fast.splitter.passages(["No.", "Trams are the best thing this city has done.", "Some more words. " * 90])
    frames = detector.method.frames(["trams"] * 3)
    for ours, theirs in zip(fast.read(passages, frames), slow.read(passages, frames), strict=True):
        np.testing.assert_allclose(ours[-1].row, theirs[-1].row, atol=0.2)
        assert np.abs(ours[-1].tokens - theirs[-1].tokens).mean() < 0.1


def test_a_kept_network_gives_the_same_answers_and_a_damaged_one_is_made_again(detector):
    texts = ["I love trams", "Trams are a waste of money"]
    [kept] = (backbone_file(DEFAULT_BACKBONE, CHECKPOINT).parents[2] / "stancekit").glob("stance-*.blob")
    size = kept.stat().st_size
    os.truncate(kept, size // 2)
    remade = StanceDetector.load(device="cpu").predict(texts, "trams")
    assert [result.label for result in remade] == ["favor", "against"]
    assert kept.stat().st_size > size // 2
    assert StanceDetector.load(device="cpu").predict(texts, "trams") == remade


def test_eight_bits_keep_a_matrix_with_huge_columns():
    weight = np.random.default_rng(0).normal(size=(8, 96)).astype(np.float32)
    weight[:, 3] = 200  # Unrotated, one step would be over 1.5.
    integers, scales = quantise(weight)
    restored = ((integers * scales).reshape(-1, len(ROTATION)) @ ROTATION.T).reshape(weight.shape)
    assert (restored - weight).std() < 0.1


def test_the_default_precision_stays_close_to_fp32(detector, monkeypatch, tmp_path):
    examples = read_stance_labels(ROOT / "benchmarks/behaviour/dev.csv").sample(48).examples
    monkeypatch.setenv("STANCEKIT_PRECISION", "f32")
    exact = StanceDetector.load(shutil.copytree(SHIPPED / "stance", tmp_path / "copy"), device="cpu")
    assert exact.description["precision"] == "f32"
    ours, theirs = (
        [list(one.probabilities.values()) for one in by.predict_examples(examples)] for by in (detector, exact)
    )
    assert np.abs(np.subtract(ours, theirs)).max(axis=1).mean() < 0.01
