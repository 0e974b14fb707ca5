"""Time each method through each interface, beside the `transformers` pipelines: python benchmarks/speed.py DATA.

A row is one text on one target. The command's time includes its start; the library's and the server's do not.
"""

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from statistics import median
from typing import Any, NamedTuple

from workloads import KINDS, TARGETS, texts_of, typical

from stancekit import SpanFinder, StanceDetector
from stancekit.models.backbone import backbone_file
from stancekit.models.folder import ModelFolder
from stancekit.spans.task import BUILT_IN

TARGET = TARGETS[0]
_GIGABYTE = 1e9 if sys.platform == "darwin" else 1e6
_COMMAND = (sys.executable, "-m", "stancekit")


class Cell(NamedTuple):
    """One job to time."""

    kind: str
    texts: list[str]
    targets: Sequence[str]


def rate(label: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    """Return texts per second, after a warm-up."""
    label(texts[: min(16, len(texts) // 8 + 1)])
    start = time.perf_counter()
    label(texts)
    return len(texts) / (time.perf_counter() - start)


def warm_rate(label: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    """Return the better of two passes. In a long run, a peer too would have met each shape of batch before."""
    return max(rate(label, texts) for _ in range(2))


def library(method: str, device: str, cells: Sequence[Cell], budget: float) -> list[tuple[Cell, float, float, float]]:
    """Return cells with their seconds, the peak gigabytes so far, and their operations.

    A cell over the budget is left out or, if it would be the first of its kind with many texts, cut to fit.
    """
    spans = method in BUILT_IN
    model = SpanFinder.load(method, device=device) if spans else StanceDetector.load(method, device=device)

    def label(texts: Sequence[str], targets: Sequence[str] = (TARGET,)) -> object:
        return model.predict(texts) if spans else model.predict(texts, targets=targets)

    speed, timed, covered = {}, [], set()
    for cell in cells:
        if cell.kind not in speed:
            probe = [f"{at} {cell.texts[0]}" for at in range(1 + 3000 // len(cell.texts[0]))]
            speed[cell.kind] = rate(label, probe) * len(probe[0])
        share = budget * speed[cell.kind] / (sum(map(len, cell.texts)) * len(cell.targets))
        if share >= 1 or (cell.kind, cell.targets) not in covered:
            covered |= {(cell.kind, cell.targets)} if len(cell.texts) > 1 else set()
            cell = cell._replace(texts=cell.texts[: math.ceil(share * len(cell.texts))])
            start = time.perf_counter()
            label(cell.texts, cell.targets)
            seconds = time.perf_counter() - start
            timed.append((cell, seconds, getrusage(RUSAGE_SELF).ru_maxrss / _GIGABYTE, operations(method, model, cell)))
    return timed


def operations(method: str, model: Any, cell: Cell) -> float:
    """Count the multiplications and additions in an encoder's linear layers, without padding."""
    if not hasattr(model.method, "encoder"):
        return 0
    backbone = ModelFolder.find(method, "spans" if method in BUILT_IN else "stance").manifest.backbone
    config = json.loads(backbone_file(backbone, "config.json").read_bytes())
    weights = (
        config["num_hidden_layers"]
        * config["hidden_size"]
        * (4 * config["hidden_size"] + 2 * config["intermediate_size"])
    )
    splitter = model.method.encoder.splitter
    frames = [splitter.frame()] if method in BUILT_IN else model.method.frames(cell.targets)
    cuts = [cut for passage in splitter.passages(cell.texts) for cut in passage.windows]
    return 2 * weights * sum(cut.stop - cut.start + len(frame) for cut in cuts for frame in frames)


def command(method: str, device: str, cell: Cell) -> tuple[float, float]:
    """Return a command's seconds and peak gigabytes."""
    what = (
        ("spans", "--task", method) if method in BUILT_IN else ("stance", "--model", method, "--target", *cell.targets)
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.json").write_text(json.dumps(cell.texts))
        files = ("--device", device, "-o", f"{folder}/out.csv", f"{folder}/in.json")
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([*_COMMAND, *what, *files], stderr=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"stancekit {what} failed")
    return time.perf_counter() - start, usage.ru_maxrss / _GIGABYTE


@contextmanager
def server(method: str, device: str) -> Iterator[Callable[[Cell], float]]:
    """Yield what times a cell over HTTP, in requests of at most 1,000 rows, one after the other."""
    options = (
        "serve",
        "--port",
        "0",
        "--no-browser",
        "--device",
        device,
        *(() if method in BUILT_IN else ("--model", method)),
    )
    with subprocess.Popen([*_COMMAND, *options], stderr=subprocess.PIPE, text=True) as process:

        def send(cell: Cell) -> float:
            path, what = ("spans", {"tasks": [method]}) if method in BUILT_IN else ("stance", {"targets": cell.targets})
            connection, start = HTTPConnection("127.0.0.1", port), time.perf_counter()
            size = max(1, min(1000, 1_000_000 // max(map(len, cell.texts))) // len(cell.targets))
            for at in range(0, len(cell.texts), size):
                connection.request("POST", f"/api/{path}", json.dumps({"texts": cell.texts[at : at + size], **what}))
                if "results" not in (answer := json.load(connection.getresponse())):
                    raise SystemExit(answer)
            return time.perf_counter() - start

        try:
            port = int(re.findall(r":(\d+)/", process.stderr.readline())[0])
            send(Cell("", ["This loads the model."], [TARGET]))
            yield send
        finally:
            process.send_signal(signal.SIGINT)
            print(
                f"{Path(method).name}: the server peaked at {os.wait4(process.pid, 0)[2].ru_maxrss / _GIGABYTE:.2f} GB"
            )


def in_new_process(work: Callable[..., Any], *arguments: object) -> Any:
    """Run something where its memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peer_figures(
    data: Path, device: str, kinds: Sequence[str], methods: Sequence[str]
) -> tuple[float, dict[str, dict[str, float]]]:
    """Return the machine's peak operations a second, and each peer's rows a second on each kind of text."""
    import peers

    rows = {"tweets": (256, 12), "comments": (64, 8)}  # The pipelines would cut an article short.
    rates: dict[str, dict[str, float]] = {}
    makers = {"tuned": peers.ZeroShot, "usual": peers.Usual, "tagging": peers.TokenClassification}
    for name, make in makers.items():
        if not any(_beside(name, method) for method in methods):
            continue
        peer = make(device)
        for kind in set(kinds) & set(rows):
            texts = typical(texts_of(data, kind, 1000), 1000 if device == "cuda" else rows[kind][name == "usual"])
            label = (
                peer.predict if name == "tagging" else lambda some, peer=peer: peer.predict(some, [TARGET] * len(some))
            )
            rates.setdefault(kind, {})[name] = (rate if name == "usual" else warm_rate)(label, texts)
    return peers.matrix_peak(device), rates


def _beside(peer: str, method: str) -> bool:
    return (peer == "tagging") == (method in BUILT_IN)


def main() -> None:
    """Print a line for each cell."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--methods", nargs="+", default=["stance", "small", *BUILT_IN, "logic"], help="or stance model folders"
    )
    parser.add_argument("--interfaces", nargs="+", default=["command", "http"], help="besides the library")
    parser.add_argument("--texts", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 10_000])
    parser.add_argument("--targets", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--budget", type=float, default=120, help="the most seconds that a cell should take")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--no-peers", action="store_true", help="time stancekit alone")
    options = parser.parse_args()
    device = options.device
    peak, peers = in_new_process(
        peer_figures, options.data, device, options.texts, [] if options.no_peers else options.methods
    )
    print(f"Matrix products peak at {peak / 1e9:,.0f} GFLOP/s. Peers, in rows a second:")
    print(*(f"  {kind}, {name}: {value:.2f}" for kind, some in peers.items() for name, value in some.items()), sep="\n")
    print("method\tinterface\ttexts\trows\ttargets\tseconds\trows/s\tpeak GB\tof peak\tto peers")
    for method in options.methods:
        cells = [
            Cell(kind, texts_of(options.data, kind, max(1, rows // targets)), TARGETS[:targets])
            for kind, rows, targets in product(
                options.texts, options.rows, [1] if method in BUILT_IN else options.targets
            )
        ]
        timed = in_new_process(library, method, device, cells, options.budget)
        lines = [("library", *line) for line in timed]
        if "command" in options.interfaces:
            lines += [("command", cell, *command(method, device, cell), work) for cell, _, _, work in timed]
            start = median(
                command(method, device, Cell("", ["I think that this is it."], [TARGET]))[0] for _ in range(3)
            )
            print(f"{Path(method).name}: {start:.2f} s from start to first result")
        if "http" in options.interfaces:
            with server(method, device) as send:
                lines += [("http", cell, send(cell), 0, work) for cell, _, _, work in timed]
        for interface, cell, seconds, memory, work in lines:
            rows, beside = len(cell.texts) * len(cell.targets), peers.get(cell.kind, {})
            ratios = [
                f"{rows / seconds / value:.1f}x {name}" for name, value in beside.items() if _beside(name, method)
            ]
            figures = (
                f"{seconds:.2f}",
                f"{rows / seconds:.1f}",
                f"{memory:.2f}" if memory else "",
                f"{work / seconds / peak:.0%}" if work else "",
            )
            print(
                Path(method).name,
                interface,
                cell.kind,
                rows,
                len(cell.targets),
                *figures,
                ", ".join(ratios),
                sep="\t",
                flush=True,
            )
        print(f"{Path(method).name}: {len(cells) - len(timed)} of {len(cells)} cells were over the budget")


if __name__ == "__main__":
    main()
