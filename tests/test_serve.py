import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import jsonschema
import pytest
from corpora import Words, labelled, posts, serving
from helpers import EXAMPLES, ROOT, Keywords, json_lines

from stancekit import InputError, ModelError, SpanFinder, StanceDetector
from stancekit.analysis import Audit
from stancekit.web import Methods, Server, audit_app, labelling_app

TOKEN = "a-token-for-these-tests"
ONE = {"texts": ["I love trams"], "targets": ["trams"]}


def ask(address, path, body=None, method=None, **headers):
    sent = json.dumps(body) if isinstance(body, dict) else body
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        names = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, sent, names)
        response = connection.getresponse()
        text = response.read().decode()
    data = json.loads(text) if response.getheader("content-type") == "application/json" else None
    return SimpleNamespace(status=response.status, text=text, json=data, headers=response.headers)


def app_of(method):
    methods = Methods(StanceDetector(method), [SpanFinder(Words("toxic", "idiot"))], load_task=None)
    return lambda guard: labelling_app(methods, guard=guard)


def start_job(address, content, name="in.txt", **settings):
    file = ask(address, f"/api/files?name={name}", content).json["id"]
    return ask(address, "/api/jobs", {"file": file, "targets": ["trams"]} | settings)


def finished(address, job):
    while (status := ask(address, f"/api/jobs/{job}").json)["state"] in ("waiting", "running"):
        time.sleep(0.02)
    return status


class Held(Keywords):
    """Answers a batch each time that it is let."""

    def __init__(self):
        super().__init__()
        self.batches, self.entered, self.let = [], threading.Semaphore(0), threading.Semaphore(0)

    def predict(self, texts, targets):
        self.batches.append(list(texts))
        self.entered.release()
        assert self.let.acquire(timeout=20)
        return super().predict(texts, targets)


@pytest.fixture(scope="module")
def server():
    with serving(app_of(Keywords()), body_bytes=20_000, upload_bytes=50_000) as address:
        yield address


@pytest.fixture(scope="module", params=["serve", "audit"])
def either(request, tmp_path_factory):
    """Each page's app, with a path that changes something and a body for it."""
    if request.param == "serve":
        return app_of(Keywords()), "/api/stance", ONE
    folder = tmp_path_factory.mktemp("guards")
    audit = Audit.draw(labelled(folder, posts(20)), folder / "a.audit")
    body = {"item": next(iter(audit.file.items)), "label": "none"}
    return lambda guard: audit_app(audit, guard=guard), "/api/answers", body


def test_the_command_serves_the_shipped_model_on_loopback_and_leaves_no_file(detector, tmp_path):
    command = [sys.executable, "-m", "stancekit", "serve", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src"), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            [address] = re.findall(r"http://127.0.0.1:\d+", process.stderr.readline())
            [row] = ask(address, "/api/stance", ONE).json["results"]
            status = finished(address, start_job(address, EXAMPLES.read_bytes(), "posts.csv").json["id"])
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (0, "")
    [expected] = detector.predict(**ONE)
    assert (row["stance_label"], row["stance_p_favor"]) == (
        "favor",
        pytest.approx(expected.probabilities["favor"], abs=0.01),
    )
    assert (status["state"], status["done"], list(tmp_path.iterdir())) == ("done", 24, [])


def test_replies_are_the_librarys_results_in_order_and_fit_the_description(server):
    description = ask(server, "/openapi.json").json
    texts = [f"{'🚋' * (n % 7)} I {'love' if n % 3 else 'hate'} idiot {n}" for n in range(120)] + [None, ""]
    stance = ask(server, "/api/stance", {"texts": texts, "targets": ["a", "b"]})
    spans = ask(server, "/api/spans", {"texts": texts, "tasks": ["toxic"]})
    assert stance.json["results"] == StanceDetector(Keywords()).predict(texts, targets=["a", "b"]).to_dicts()
    assert spans.json["results"] == SpanFinder(Words("toxic", "idiot")).predict(texts).to_dicts()
    upload, job = ask(server, "/api/files?name=a.txt", b"hello"), start_job(server, b"hello")
    for path, done in {"stance": stance, "spans": spans, "files": upload, "jobs": job}.items():
        reply = description["paths"][f"/api/{path}"]["post"]["responses"][str(done.status)]
        jsonschema.validate(
            done.json, reply["content"]["application/json"]["schema"] | {"components": description["components"]}
        )


def test_a_file_job_gives_the_result_its_record_and_a_report(server):
    started = start_job(server, EXAMPLES.read_bytes(), "..%2Fposts.csv", tasks=["toxic"], format="jsonl")
    path = f"/api/jobs/{started.json['id']}"
    assert sum(finished(server, started.json["id"])["counts"]["trams"].values()) == 24
    result = ask(server, f"{path}/result")
    assert [(row["id"], row["toxic_spans"]) for row in json_lines(result.text)][6] == ("007", [])
    assert 'filename="posts-labelled.jsonl"' in result.headers["content-disposition"]
    assert ask(server, f"{path}/record").json["runs"][0]["inputs"][0]["name"] == "posts.csv"
    assert "community and month" in ask(server, f"{path}/report?by=community&time=date").text
    assert ask(server, f"{path}/report?by=city").json["error"].startswith("posts-labelled.jsonl has no column 'city'")
    assert (ask(server, path, method="DELETE").status, ask(server, f"{path}/result").status) == (204, 404)


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/api/stance", b"{", 400, "Invalid JSON"),
        ("/api/stance", b'{"texts":' + b"[" * 5000, 400, "Invalid JSON"),
        ("/api/stance", {"texts": "a", "targets": ["t"]}, 400, "texts: "),
        ("/api/stance", {"texts": ["a"], "targets": [" "]}, 400, "target is empty"),
        ("/api/spans", {"texts": ["a"], "tasks": ["../my-model"]}, 400, "no task '../my-model' here"),
        ("/api/files?name=a.csv", b"id,text\n1,2,3\n", 400, "Line 2 of a.csv"),
        ("/api/jobs", {"file": "absent", "targets": ["t"]}, 404, "no such file"),
        ("/api/stance", {"texts": ["a"] * 501, "targets": ["t", "u"]}, 413, "1,002 results"),
        ("/api/files?name=a.txt", b"a" * 50_001, 413, "50,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_their_status_and_cause(server, path, body, status, message):
    done = ask(server, path, body)
    assert (done.status, message in done.json["error"]) == (status, True), done.text


def test_other_sites_and_host_names_are_refused_and_sizes_are_bounded(either):
    make, path, body = either
    with serving(make, body_bytes=1000) as address:
        assert ask(address, path, body, Origin=address, Sec_Fetch_Site="same-origin").status == 200
        assert ask(address, path, body, Host="localhost:9000", Origin="http://localhost:9000").status == 200
        for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
            assert ask(address, path, body, Origin=origin).status == 403
        for host in ("other.example", "127.0.0.1.other.example:80", "localhost.other.example"):
            assert ask(address, "/", Host=host).status == ask(address, path, body, Host=host).status == 403
        assert ask(address, path, body, Sec_Fetch_Site="cross-site").status == 403
        assert ask(address, "/").headers["x-frame-options"] == "DENY"
        assert ask(address, path, b" " * 1001).status == ask(address, path, iter([b" " * 600] * 2)).status == 413


def test_requests_past_the_open_limit_are_told_to_come_back(either):
    make, path, body = either
    with serving(make, open_requests=1) as address:
        with closing(HTTPConnection(address.removeprefix("http://"))) as slow:
            slow.request("POST", path, b"{", {"Content-Length": "2"})
            refused = ask(address, path, body)
        assert (refused.status, refused.headers["retry-after"]) == (429, "1")


def test_a_token_is_needed_on_every_path_and_a_browser_trades_it_for_a_cookie(either):
    make, path, body = either
    with serving(make, TOKEN) as address:
        assert {ask(address, "/").status, ask(address, "/?token=%C3%A9").status} == {401}
        assert ask(address, path, body, Authorization="Bearer wrong").status == 401
        assert ask(address, path, body, Authorization=f"Bearer {TOKEN}", Host="lab.example").status == 200
        cookie = ask(address, f"/?token={TOKEN}").headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert ask(address, path, body, Cookie=cookie.partition(";")[0]).status == 200
        assert ask(address, path, body, Cookie=cookie.partition(";")[0], Origin="http://other.example").status == 403


def test_any_address_but_loopback_gets_a_token_and_a_taken_port_a_message():
    with Server() as local, Server("0.0.0.0") as wide:
        assert (local.guard.token, local.address) == (None, f"http://127.0.0.1:{local.port}/")
        assert wide.address == f"http://{socket.gethostname()}:{wide.port}/?token={wide.guard.token}"
        assert len(wide.guard.token) >= 32
        with pytest.raises(InputError, match="another --port"):
            Server(port=local.port)
    with pytest.raises(InputError, match="at least 16"):
        Server(token="short")


def test_waiting_clients_share_one_batch_and_a_full_queue_refuses_the_next():
    method = Held()
    with serving(app_of(method), waiting_texts=17) as address, ThreadPoolExecutor(18) as pool:

        def send(number):
            return pool.submit(ask, address, "/api/stance", {"texts": [f"I love {number}"], "targets": ["t"]})

        first = send("first")
        assert method.entered.acquire(timeout=20)
        others = [send(number) for number in range(17)]
        refused = next(as_completed(others))
        method.let.release(2)
        assert (refused.result().status, first.result().status) == (429, 200)
        for number, done in enumerate(others):
            assert done is refused or done.result().json["results"][0]["text"] == f"I love {number}"
    assert list(map(len, method.batches)) == [1, 16]


def test_a_text_passes_a_file_job_which_can_be_stopped_and_the_jobs_are_bounded():
    method, lines = Held(), "".join(f"I hate {number}\n" for number in range(1000)).encode()
    with serving(app_of(method), waiting_jobs=1, waiting_texts=1) as address, ThreadPoolExecutor() as pool:
        job = start_job(address, lines).json["id"]
        assert method.entered.acquire(timeout=20)
        assert (start_job(address, lines).status, ask(address, f"/api/jobs/{job}/result").status) == (429, 409)
        both = [pool.submit(ask, address, "/api/stance", ONE) for _ in range(2)]
        assert next(as_completed(both)).result().status == 429  # So the other one is in the queue.
        method.let.release(2)
        assert sorted(done.result().status for done in both) == [200, 429]
        status = ask(address, f"/api/jobs/{job}").json
        assert (status["state"], status["done"], method.batches[1]) == ("running", 192, ONE["texts"])
        assert all(method.entered.acquire(timeout=20) for _ in range(2))
        assert len(method.batches[2]) == 48  # Slices shrink while someone is asking.
        ask(address, f"/api/jobs/{job}", method="DELETE")
        method.let.release(100)
    assert len(method.batches) <= 3


def test_a_model_that_fails_is_an_error_and_the_server_goes_on():
    class Broken(Keywords):
        def predict(self, texts, targets):
            if "break" in texts:
                raise ModelError("The model is gone.")
            return super().predict(texts, targets)

    with serving(lambda guard: labelling_app(Methods(lambda: StanceDetector(Broken())), guard=guard)) as address:
        failed = ask(address, "/api/stance", ONE | {"texts": ["break"]})
        assert (failed.status, failed.json) == (500, {"error": "The model is gone."})
        status = finished(address, start_job(address, b"break").json["id"])
        assert (status["state"], status["error"]) == ("failed", "The model is gone.")
        assert ask(address, "/api/stance", ONE).json["results"][0]["stance_label"] == "favor"
