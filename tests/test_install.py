import socket
import subprocess
import sys
import venv
import zipfile

import pytest
from helpers import EXAMPLES, ROOT, json_lines, python

# Every Python process started under this refuses, and notes, any use of the network.
NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "urllib.Request"):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network in this test")

sys.addaudithook(refuse)
"""


def test_after_the_first_run_nothing_is_sent_or_left_behind_and_pytorch_is_not_loaded(detector, tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    (tmp_path / "sitecustomize.py").write_text(NO_NETWORK)
    home, log = tmp_path / "home", tmp_path / "network.log"
    home.mkdir()
    script = "import sys; from stancekit.cli.main import main; main(); assert 'torch' not in sys.modules"
    silencers = dict.fromkeys(("CI", "TF_BUILD", "JENKINS_URL", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_OFFLINE"))
    environment = {
        "PYTHONPATH": tmp_path,
        "NETWORK_LOG": log,
        "HOME": home,
        "TMPDIR": home,
        "HF_HUB_CACHE": HF_HUB_CACHE,
    }
    done = python("-c", script, "stance", EXAMPLES, "--target", "x", "--device", "cpu", env=silencers | environment)
    assert (done.returncode, len(json_lines(done.stdout))) == (0, 24)
    assert not log.exists()
    assert list(home.iterdir()) == []


def test_a_first_run_without_a_network_says_what_to_do(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {"HF_HUB_CACHE": tmp_path, "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        done = python("-m", "stancekit", "stance", "--text", "a", "--target", "x", env=environment)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "Could not download" in done.stderr


def test_training_without_its_extra_names_the_install_command(cli, monkeypatch, labelled_file, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    done = cli("train", "stance", labelled_file, "--labels", "0=against,1=favor,2=none", "-o", tmp_path / "model")
    assert done.status == 2
    assert "pip install '.[torch]'" in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="the scripts' folder has another name")
def test_a_wheel_and_a_git_install_run_in_a_fresh_environment_without_pytorch(tmp_path):
    def run(program, *arguments):
        done = subprocess.run([fresh / "bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def label():
        return json_lines(run("stancekit", "stance", "--text", "I love trams", "--target", "trams"))[0]["stance_label"]

    fresh = tmp_path / "fresh"
    venv.create(fresh, with_pip=True)
    assert python("-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT).returncode == 0
    [wheel] = tmp_path.glob("*.whl")
    assert all(name.startswith("stancekit") for name in zipfile.ZipFile(wheel).namelist())
    run("pip", "install", wheel)
    assert label() == "favor"
    assert "torch" not in run("pip", "list")
    assert sum(path.lstat().st_size for path in fresh.rglob("*") if path.is_file()) < 600_000_000
    if (ROOT / ".git").exists():
        run("pip", "install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
        assert label() == "favor"


def test_the_hub_clients_telemetry_is_off_although_transformers_imports_it_first():
    script = "import stancekit.llm.local, huggingface_hub.constants as hub; assert hub.HF_HUB_DISABLE_TELEMETRY"
    unset = dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"))
    assert python("-c", script, env=unset).returncode == 0
