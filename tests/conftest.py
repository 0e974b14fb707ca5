import functools
import itertools
from types import SimpleNamespace

import pytest
from helpers import SMALL_ENCODER, SMALL_LLM, write_csv
from hypothesis import settings
from servers import Scripted

from stancekit import StanceDetector
from stancekit.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """Keep each test's cached replies apart, and the user's keys out of it."""
    monkeypatch.setenv("STANCEKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in ("STANCEKIT_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def scripted():
    """Start chat servers that answer by a script."""
    servers = []
    yield lambda script: servers.append(Scripted(script)) or servers[-1]
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    """Make a model of a real architecture and tokenizer, with two narrow layers of random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    @functools.cache
    def make(name):
        shapes = {
            "bart": {
                "d_model": 32,
                "encoder_layers": 2,
                "decoder_layers": 2,
                "encoder_ffn_dim": 64,
                "decoder_ffn_dim": 64,
                "encoder_attention_heads": 2,
                "decoder_attention_heads": 2,
                "init_std": 0.15,
            },
            "t5": {"d_model": 32, "num_layers": 2, "num_decoder_layers": 2, "d_ff": 64, "num_heads": 2, "d_kv": 16},
        }
        folder = tmp_path_factory.mktemp(name)
        torch.manual_seed(0)
        if name in shapes:
            source = {"bart": "facebook/bart-base", "t5": "google-t5/t5-small"}[name]
            model = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(source, **shapes[name]))
        else:
            source, layers = (
                SMALL_LLM,
                {"mistral": {"sliding_window": 8}, "lfm2": {"layer_types": ["conv", "full_attention"]}},
            )
            shape = {
                "hidden_size": 64,
                "intermediate_size": 64,
                "num_hidden_layers": 2,
                "num_attention_heads": 4,
                "num_key_value_heads": 2,
            }
            usual = {"vocab_size": 49152, "eos_token_id": 2, "initializer_range": 0.3, "max_position_embeddings": 4096}
            model = AutoModelForCausalLM.from_config(
                AutoConfig.for_model(name, **shape, **usual, **layers.get(name, {}))
            )
        model.save_pretrained(folder)
        AutoTokenizer.from_pretrained(source).save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def detector():
    return StanceDetector.load()


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def labelled_file(tmp_path_factory):
    forms = {"1": ("I love {}", "{} is wonderful"), "0": ("I hate {}", "{} is awful"), "2": ("What is {}?", "{} at 6")}
    things = ("the bridge", "the zoo", "the tram", "the park", "the mall", "the pool", "the fair", "the dam")
    rows = [
        (form.format(thing) + ending, thing, label)
        for label, some in forms.items()
        for form, thing, ending in itertools.product(some, things, ("", " today"))
    ]
    return write_csv(tmp_path_factory.mktemp("data") / "labelled.csv", [("text", "target", "label"), *rows])


@pytest.fixture(scope="session")
def small_model(labelled_file):
    """A stance model trained from a small hub encoder by the real command."""
    folder = labelled_file.parent / "small-model"
    labels = "0=against,1=favor,2=none"
    options = ["--labels", labels, "--base", SMALL_ENCODER, "--epochs", "8", "--learning-rate", "2e-3"]
    assert main(["train", "stance", str(labelled_file), *options, "-o", str(folder)]) == 0
    return folder
