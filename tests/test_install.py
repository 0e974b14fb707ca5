import socket
import subprocess
import sys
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


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, route):
    if route == "wheel":
        assert python("-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT).returncode == 0
        [package] = tmp_path.glob("*.whl")
        assert all(name.startswith("stancekit") for name in zipfile.ZipFile(package).namelist())
    elif subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True, check=False).returncode:
        pytest.skip("not a git checkout")
    else:
        package = f"git+{ROOT.as_uri()}"
    site = tmp_path / "site"
    installed = python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    assert installed.returncode == 0, installed.stderr
    script = "import stancekit.cli.main as cli; assert 'site' in cli.__file__.split('/')[-4]; cli.main()"
    done = python(
        "-c", script, "stance", "--text", "I love trams", "--target", "trams", env={"PYTHONPATH": site}, cwd=tmp_path
    )
    assert json_lines(done.stdout)[0]["stance_label"] == "favor"
