import socket

from helpers import python, write_csv

KILLED_MIDWAY = """
import os, signal, sys
from pathlib import Path
from helpers import Keywords
from ray.util import get_node_ip_address
from stancekit import StanceDetector
from stancekit.corpus import label_file

source, out, mark = sys.argv[1:]

class Mortal(Keywords):
    def judge(self, text, target):
        if text.endswith(" 2500") and not Path(mark).exists():
            Path(mark).write_text(os.environ["RAY_USAGE_STATS_ENABLED"] + " " + get_node_ip_address())
            os.kill(os.getpid(), signal.SIGKILL)
        return super().judge(text, target)

label_file(source, out + "-ray.csv", StanceDetector(Mortal()), targets="it", ray="local")
label_file(source, out + "-alone.csv", StanceDetector(Mortal()), targets="it")
"""


def test_ray_gives_the_single_process_output_for_a_folder(tmp_path, small_model, cli):
    (tmp_path / "in").mkdir()
    for part in range(2):
        rows = [(f"I hate tram {number % 900}",) for number in range(part * 700, part * 700 + 700)]
        write_csv(tmp_path / "in" / f"{part}.csv", [("text",), *rows])
    arguments = ["stance", tmp_path / "in", "--target", "trams", "--model", small_model]
    done = python("-m", "stancekit", *arguments, "--ray")
    assert done.returncode == 0, done.stderr
    assert done.stdout == cli(*arguments).out
    assert done.stdout.count("\n") == 1400


def test_a_worker_killed_midway_loses_nothing_and_ray_stays_on_loopback(tmp_path):
    source = write_csv(tmp_path / "in.csv", [("text",), *((f"I love {number}",) for number in range(5000))])
    done = python("-c", KILLED_MIDWAY, source, tmp_path / "out", tmp_path / "killed")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "killed").read_text() == "0 127.0.0.1"
    assert (tmp_path / "out-ray.csv").read_bytes() == (tmp_path / "out-alone.csv").read_bytes()


JOINED = """
import sys
from ray.cluster_utils import Cluster
from stancekit.cli.main import main

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
cluster.add_node(num_cpus=2)
assert cluster.address.startswith("127.0.0.1:")
sys.exit(main([*sys.argv[1:], "--ray", cluster.address]))
"""


def test_a_cluster_is_joined_by_its_address_and_a_wrong_one_is_refused(small_model, cli):
    arguments = ["stance", "--text", "I love the zoo", "--target", "the zoo", "--model", small_model]
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    done = python("-c", JOINED, *arguments, env=loopback)
    assert (done.returncode, done.stdout) == (0, cli(*arguments).out), done.stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = python("-m", "stancekit", *arguments, "--ray", f"127.0.0.1:{closed.getsockname()[1]}", env=loopback)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Could not join Ray" in done.stderr
