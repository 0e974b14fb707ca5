"""The server's throughput beside the library's: python benchmarks/serve.py DATA [--rows N] [--clients N]."""

import argparse
import json
import random
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from speed import TARGET, rate

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels


def call(connection: HTTPConnection, path: str, body: Any = None) -> Any:
    """Make one request."""
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, sent)
    response = connection.getresponse()
    if response.status >= 400:
        raise SystemExit(response.read())
    return json.load(response)


def load(port: int, texts: Sequence[str], clients: int) -> tuple[float, str]:
    """Have each client send one text at a time. Return texts a second, and the waits."""
    left = iter(texts)

    def client(_: int) -> list[float]:
        connection, waits = HTTPConnection("127.0.0.1", port), []
        for text in left:
            start = time.perf_counter()
            call(connection, "/api/stance", {"texts": [text], "targets": [TARGET]})
            waits.append(time.perf_counter() - start)
        return waits

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        waits = [wait for some in pool.map(client, range(clients)) for wait in some]
    spread = f"median wait {median(waits):.2f} s, 95% under {quantiles(waits, n=20)[-1]:.2f} s"
    return len(texts) / (time.perf_counter() - start), spread


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=640)
    parser.add_argument("--clients", type=int, default=16)
    arguments = parser.parse_args()
    examples = read_stance_labels(arguments.data / "semeval2016/trainingdata-all-annotations.txt").examples
    every = sorted({one.text for one in examples})
    texts, detector = random.Random(0).sample(every, arguments.rows), StanceDetector.load()
    library = rate(lambda some: detector.predict(some, TARGET), texts)
    print(f"Library, one call: {library:.1f} tweets/s")
    command = [sys.executable, "-m", "stancekit", "serve", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stderr.readline())[0])
            load(port, texts[:64], arguments.clients)

            def show(name: str, count: int, clients: int) -> None:
                served, waits = load(port, texts[:count], clients)
                print(f"{name}: {served:.1f} tweets/s, {served / library:.0%} of the library; {waits}", flush=True)

            show(f"{arguments.clients} clients", len(texts), arguments.clients)
            show("One client", 30, 1)
            connection = HTTPConnection("127.0.0.1", port)
            file = call(connection, "/api/files?name=tweets.json", json.dumps(every).encode())
            job = call(connection, "/api/jobs", {"file": file["id"], "targets": [TARGET]})
            start = time.perf_counter()
            show(f"{arguments.clients} clients during a file job", len(texts), arguments.clients)
            show("One client during a file job", 30, 1)
            job = call(HTTPConnection("127.0.0.1", port), f"/api/jobs/{job['id']}")
            print(f"The job meanwhile: {job['state']}, {job['done'] / (time.perf_counter() - start):.1f} tweets/s")
        finally:
            server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
