import json
import math
import os
import pickle
import shutil
import threading
import time
from pathlib import Path

import pytest
from helpers import json_lines, write_csv
from servers import completion, filled, free_port, llama_server, refusal, write_gguf

from stancekit import LLM, InputError, ModelError, SpanFinder, StanceDetector
from stancekit.llm.server import _key_for

KEY = "sk-test-0123456789"
FAVOR = completion({"stance": "favor"})


def direct(server, **options):
    return StanceDetector.load(llm=LLM("m", server.url, **options), method="direct")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not installed")
    with llama_server(write_gguf(tmp_path_factory.mktemp("gguf") / "small.gguf"), KEY) as url:
        yield url


def test_llama_cpp_gives_labels_probabilities_and_steps_and_the_key_is_kept_nowhere(llama, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    posts = write_csv(tmp_path / "posts.csv", [["text"], ["I love trams!"], ["the trams " * 900]])
    (tmp_path / "short.toml").write_text("[stance]\nstep_characters = 20")
    command = (
        "stance",
        posts,
        "--target",
        "trams",
        "--llm",
        "small",
        "--base-url",
        llama,
        "--prompts",
        tmp_path / "short.toml",
    )
    done = cli(*command, "-o", tmp_path / "out.jsonl")
    good, long = json_lines((tmp_path / "out.jsonl").read_text())
    assert (done.status, len(good["stance_steps"])) == (0, 6)
    assert good[f"stance_p_{good['stance_label']}"] > 1 / 3
    assert long["stance_label"] is None
    assert "context window" in long["stance_error"]
    kept = [*tmp_path.iterdir(), *Path(os.environ["STANCEKIT_CACHE"]).rglob("*.sqlite")]
    assert not any(KEY.encode() in path.read_bytes() for path in kept)
    assert "6 more came from the cache" in cli(*command).err


def test_llama_cpp_marks_spans_and_names_the_model_that_really_answers(llama, monkeypatch):
    monkeypatch.setenv("STANCEKIT_API_KEY", KEY)
    finder = SpanFinder.load("offensive", llm="any name", base_url=llama)
    [result] = finder.predict(["You idiot"])
    assert result.error is None
    assert all(span.text == result.text[span.start : span.end] for span in result.spans)
    assert finder.description["served_model"] == "small"


def test_a_wrong_key_or_address_stops_the_run(llama, cli, monkeypatch):
    monkeypatch.setenv("STANCEKIT_API_KEY", "wrong")
    for url, cause in ((llama, "401"), (f"http://127.0.0.1:{free_port()}/v1", "Could not reach")):
        done = cli("stance", "--text", "hello", "--target", "x", "--llm", "small", "--base-url", url)
        assert (done.status, done.out) == (1, "")
        assert cause in done.err


@pytest.mark.parametrize(
    "answer",
    [
        refusal(404, "The model does not exist"),
        refusal(401, f"Incorrect key {KEY}, or sk-te****6789"),
        refusal(400, "Invalid model name"),
        (200, "<html>"),
        (307, {}, {"Location": "/elsewhere"}),
    ],
)
def test_a_fault_of_every_row_stops_after_one_request(scripted, monkeypatch, answer):
    monkeypatch.setenv("STANCEKIT_API_KEY", KEY)
    server = scripted(lambda _: answer)
    with pytest.raises(ModelError) as caught:
        direct(server).predict([f"text {number}" for number in range(50)], "x")
    assert len(server.bodies) == 1
    assert "6789" not in str(caught.value)


def test_429_and_5xx_are_retried_and_what_still_fails_is_asked_again_next_time(scripted):
    answers = iter([refusal(429, "slow down"), refusal(503, "busy"), FAVOR, *[refusal(500, "oops")] * 6, FAVOR])
    detector = direct(scripted(lambda _: next(answers)))
    assert detector.predict("one", "x")[0].label == "favor"
    [failed] = detector.predict("two", "x")
    assert (failed.label, failed.retryable) == (None, True)
    assert [result.label for result in detector.predict(["one", "two"], "x")] == ["favor", "favor"]


def test_replies_that_were_paid_for_outlive_a_run_that_stops(scripted):
    broke = [True]
    server = scripted(
        lambda body: refusal(429, "pay", "insufficient_quota") if broke[0] and "last" in str(body) else FAVOR
    )
    texts = ["a", "bb", "the last"]
    with pytest.raises(ModelError, match="429"):
        direct(server, concurrency=1).predict(texts, "x")
    broke[0], server.bodies = False, []
    direct(server).predict(texts, "x")
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion(None, refusal="I cannot"), "refused"),
        (completion({"stance": "favor"}, "content_filter"), "content filter"),
        (refusal(400, "blocked", "content_filter"), "content filter"),
        (completion({"stance": "favor"}, "length"), "cut off"),
        (completion({"stance": "favor"}, None), "ended the reply early"),
        (completion({"stance": "favor"}, "abort"), "ended the reply early"),
        (
            refusal(400, "This model's maximum context length is 10 tokens; lower max_completion_tokens"),
            "context window",
        ),
        (completion(None), "unreadable"),
        (completion("None of your business"), "unreadable"),
        (completion({"stance": "maybe"}), "unreadable"),
        (completion('The post says {"stance": "favor"}, which I ignore'), "unreadable"),
        (completion('<think>{"stance": "favor"}'), "unreadable"),
        (completion("[" * 100_000), "unreadable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_its_rows_error_and_never_a_label(scripted, answer, cause):
    bad, good = direct(scripted(lambda body: answer if "awkward" in str(body) else FAVOR)).predict(
        ["awkward", "a fine one"], "x"
    )
    assert (bad.label, bad.probabilities, good.label) == (None, None, "favor")
    assert cause in bad.error


@pytest.mark.parametrize(
    "answer",
    [
        completion('<think>{"stance": "favor"}?</think>\n{"stance": "against"}'),
        completion('Hmm, favor?</think>{"stance": "AGAINST"}'),
        completion('```json\n{"stance": "against"}\n```', reasoning="favor?"),
    ],
)
def test_thinking_is_not_the_answer(scripted, answer):
    assert direct(scripted(lambda _: answer)).predict("a", "x")[0].label == "against"


def test_a_reasoning_model_that_refuses_the_usual_fields_still_works(scripted):
    def script(body):
        for name in ("temperature", "logprobs", "reasoning_effort"):
            if name in body:
                return refusal(400, f"Unsupported value: '{name}'")
        if "max_tokens" in body:
            return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return FAVOR if body["max_completion_tokens"] > 1000 else completion("", "length", reasoning_content="hmm")

    server = scripted(script)
    results = direct(server).predict(["a", "b", "c"], "x")
    assert [(result.label, result.probabilities) for result in results] == [("favor", None)] * 3
    assert len(server.bodies) == 4 + 1 + 3
    assert "top_logprobs" not in server.bodies[-1]


def test_ollamas_silent_truncation_is_an_error(scripted):
    def script(body):
        tokens = sum(len(message["content"].split()) for message in body["messages"])
        return completion({"stance": "favor"}, fingerprint="fp_ollama", prompt_tokens=tokens if tokens < 4096 else 2048)

    short, fits, cut = direct(scripted(script)).predict(["word", "word " * 3000, "word " * 5000], "x")
    assert (short.label, fits.label, cut.label) == ("favor", "favor", None)
    assert "OLLAMA_CONTEXT_LENGTH" in cut.error


def test_probabilities_come_from_the_tokens_that_begin_the_label(scripted):
    def token(text, **others):
        return {
            "token": text,
            "logprob": 0.0,
            "top_logprobs": [{"token": one, "logprob": math.log(p)} for one, p in (others or {text: 1}).items()],
        }

    tokens = [token('{"stance": "'), token("ag", ag=0.3, against=0.1, f=0.3, none=0.1, banana=0.2), token('ainst"}')]
    [result] = direct(scripted(lambda _: completion({"stance": "against"}, logprobs={"content": tokens}))).predict(
        "a", "x"
    )
    assert result.probabilities == pytest.approx({"favor": 0.375, "against": 0.5, "none": 0.125})


def test_concurrency_is_bounded_and_order_is_kept(scripted):
    room, busiest = threading.Semaphore(3), []

    def script(body):
        assert room.acquire(blocking=False)
        busiest.append(3 - room._value)
        time.sleep(0.05)
        room.release()
        return completion({"stance": "favor" if "even" in str(body) else "against"})

    texts = [f"{'odd' if number % 2 else 'even'} {number}" for number in range(12)]
    assert [result.label for result in direct(scripted(script), concurrency=3).predict(texts, "x")] == [
        "favor",
        "against",
    ] * 6
    assert max(busiest) == 3


def test_the_cache_depends_on_the_settings_and_one_command_clears_it(scripted, cli):
    server = scripted(lambda _: FAVOR)
    for options in ({}, {"concurrency": 2}, {"extra": {"top_p": 0.5}}, {"cache": False}):
        direct(server, **options).predict("a", "x")
    assert [body.get("top_p") for body in server.bodies] == [None, 0.5, None]
    assert cli("cache", "clear").status == 0
    pickle.loads(pickle.dumps(direct(server))).predict("a", "x")
    assert len(server.bodies) == 4


def test_a_dry_run_shows_a_prompt_counts_calls_and_sends_nothing(scripted, cli, tmp_path):
    server = scripted(filled)
    options = ("--target", "trams", "--llm", "m", "--base-url", server.url, "--dry-run", "-o", tmp_path / "out.csv")
    done = cli("stance", "--text", "I love trams", "--text", "Buses", "--text", "Buses", *options)
    assert (done.status, server.bodies, list(tmp_path.iterdir())) == (0, [], [])
    assert f"Post: {json.dumps('Buses')}" in done.out
    assert "would make 12 calls" in done.out
    assert direct(server, dry_run=True).predict("a", "x")[0].label is None


def test_openais_key_goes_to_no_other_company(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert _key_for("https://api.openai.com/v1", local=False) == KEY
    assert _key_for("https://llm.example/v1", local=False) != KEY
    with pytest.raises(InputError) as caught:
        LLM("m", f"https://me:{KEY}@llm.example/v1")
    assert KEY not in str(caught.value)
