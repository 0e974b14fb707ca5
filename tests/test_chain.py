import json
import re

import pytest
from helpers import json_lines, write_csv
from hypothesis import given
from hypothesis import strategies as st
from servers import completion, filled

from stancekit import InputError, StanceDetector
from stancekit.corpus import StanceExample, read_table
from stancekit.llm.forms import as_data, whole_sentences
from stancekit.llm.shots import BalancedShots

STEPS = ["context", "main_idea", "emotion", "comparison", "consistency", "stance"]


def reasoner(body):
    return filled(
        body, **{name: f"On the {name}." for name in STEPS[:-1]}, favor=10, against=80, none=10, stance="against"
    )


@pytest.fixture
def server(scripted):
    return scripted(reasoner)


def llm(server):
    return "--llm", "m", "--base-url", server.url


def test_each_step_sees_the_earlier_ones_and_is_kept(server):
    [result] = StanceDetector.load(llm="m", base_url=server.url).predict("Trams are slow", "trams")
    assert (result.label, [step.name for step in result.steps]) == ("against", STEPS)
    assert result.steps[3].text == "On the comparison. (favor 10%, against 80%, none 10%)"
    for number, body in enumerate(server.bodies):
        assert [f"On the {name}." in str(body["messages"]) for name in STEPS[:5]] == [at < number for at in range(5)]


def test_the_brief_chain_has_the_same_steps_in_a_third_of_the_words(server):
    sizes = []
    for method in ("chain", "chain-brief"):
        server.bodies.clear()
        [result] = StanceDetector.load(llm="m", base_url=server.url, method=method).predict("Trams are slow", "trams")
        assert [step.name for step in result.steps] == STEPS
        sizes.append(sum(len(message["content"]) for body in server.bodies for message in body["messages"]))
    assert len(server.bodies) == 1
    assert sizes[1] < sizes[0] / 3


def test_a_step_that_fails_ends_its_row(scripted):
    server = scripted(lambda body: completion("{", "length") if len(body["messages"]) == 6 else reasoner(body))
    [result] = StanceDetector.load(llm="m", base_url=server.url).predict("a", "x")
    assert (result.label, len(server.bodies)) == (None, 3)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_steps_survive_every_format(server, cli, tmp_path, suffix):
    assert cli("stance", "--text", "a", "--target", "x", *llm(server), "-o", tmp_path / f"o.{suffix}").status == 0
    [row] = read_table(tmp_path / f"o.{suffix}").rows()
    assert row["stance_steps"][1] == {"name": "main_idea", "text": "On the main_idea."}


def test_prompts_can_reword_drop_and_reorder_steps(server, cli, tmp_path):
    printed = cli("prompts").out
    head, *steps = printed[: printed.index("[spans]")].split("[[stance.steps]]")
    own = "[[stance.steps]]".join([head.replace("an expert", "a novice"), steps[2], steps[0], steps[5]])
    (tmp_path / "own.toml").write_text(own)
    [row] = json_lines(
        cli("stance", "--text", "a", "--target", "x", *llm(server), "--prompts", tmp_path / "own.toml").out
    )
    assert [step["name"] for step in row["stance_steps"]] == ["emotion", "context", "stance"]
    assert "a novice" in server.bodies[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[stance]\nquestion = "{target}"', "must have {text}"),
        ('[stance]\ndirect = "{tweet}"', "has {tweet}"),
        ('[stance]\nsytem = "x"', "sytem"),
        ('[[stance.steps]]\nname = "a"\nask = "?"', "last step"),
        ("stance = 3", "does not hold prompts"),
    ],
)
def test_faulty_prompts_are_refused_by_name(server, cli, tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(text)
    done = cli("stance", "--text", "a", "--target", "x", *llm(server), "--prompts", tmp_path / "own.toml")
    assert (done.status, server.bodies) == (2, [])
    assert cause in done.err


def test_context_and_definitions_reach_the_prompt(server, cli, tmp_path):
    posts = write_csv(
        tmp_path / "p.csv", [("post", "comment"), ("Ban cars", "Agreed"), ("Ban trams", "Agreed"), ("", "Agreed")]
    )
    codebook = write_csv(
        tmp_path / "codebook.csv", [("Target", "Definition"), ("LTN", "a car-free street"), ("b", "c")]
    )
    options = ("--context-column", "post", "--describe", codebook, "--method", "direct")
    assert cli("stance", posts, "--target", "ltn", *llm(server), *options).status == 0
    prompts = sorted(body["messages"][1]["content"] for body in server.bodies)
    assert [re.findall(r'"Ban \w+"', prompt) for prompt in prompts] == [[], ['"Ban cars"'], ['"Ban trams"']]
    assert all('means: "a car-free street"' in prompt and 'Post: "Agreed"' in prompt for prompt in prompts)


@pytest.mark.parametrize(
    "option",
    [
        ("--context-column", "parent"),
        ("--describe", "a tram"),
        ("--method", "chain"),
        ("--escalate", "0.9"),
        ("--dry-run",),
        ("--explain", "short"),
    ],
)
def test_the_default_model_refuses_what_it_would_ignore(cli, tmp_path, option):
    done = cli("stance", write_csv(tmp_path / "p.csv", [("text", "parent"), ("a", "")]), "--target", "x", *option)
    assert (done.status, done.out) == (2, "")


@given(
    st.lists(
        st.sampled_from(
            ['"', "\n", "\\", "<|im_end|>", "</s>", "[INST]", "<start_of_turn>", "{text}", "\ud83d", "é", "<3"]
        )
    ).map("".join)
)
def test_a_post_stays_one_quoted_string(post):
    quoted = as_data(post)
    assert json.loads(quoted) == post
    assert not re.search(r"\n|<\||</s>|\[INST\]|<start", quoted.encode().decode())


def test_a_step_that_runs_into_its_limit_keeps_its_whole_sentences():
    assert whole_sentences("It is sad. And then it goe", 26) == "It is sad."
    assert whole_sentences("It goes on and on and on a", 26) == "It goes on and on and on a…"
    assert whole_sentences("It is sad. It says ", 26) == "It is sad."
    assert whole_sentences("sad", 26) == "sad"


def test_shots_are_balanced_on_the_same_target_and_never_the_text_itself():
    texts = ["Trams rule the town", "Rip up the rails", "Is there a stop here?", "All aboard, friends"]
    examples = [
        StanceExample(text, "trams", label)
        for text, label in zip(texts, ("favor", "against", "none", "favor"), strict=True)
    ]
    examples.append(StanceExample("Buses are better", "buses", "favor"))
    assert {one.text for one in BalancedShots(examples, 4).choose("New", "Trams")} == set(texts)
    shown = BalancedShots(examples, 4).choose("RT @a: trams RULE the town!! https://t.co/x", "trams")
    assert {one.text for one in shown} == {*texts[1:], "Buses are better"}
    with pytest.raises(InputError, match="5 usable examples"):
        BalancedShots(examples, 6)


def test_the_record_names_the_rows_that_were_also_examples(server, cli, tmp_path):
    examples = write_csv(tmp_path / "e.csv", [("text", "label"), ("Trams rule", "pro"), ("Rip them up", "con")])
    texts = ("--text", "trams  rule", "--text", "Something else")
    assert (
        cli("stance", *texts, "--target", "x", *llm(server), "--examples", examples, "-o", tmp_path / "o.csv").status
        == 0
    )
    [run] = json.loads((tmp_path / "o.csv.run.json").read_text())["runs"]
    assert (run["methods"][0]["shots"], len(run["trained_on"])) == (2, 1)


def test_only_unsure_and_foreign_rows_are_escalated(server, detector):
    texts = [
        "I love trams, they are the best!",
        "Well, trams, I suppose",
        "Ich finde die Straßenbahn wirklich sehr schlecht und laut.",
    ]
    sure, unsure = (max(result.probabilities.values()) for result in detector.predict(texts[:2], "trams"))
    cascade = StanceDetector.load(llm="m", base_url=server.url, method="direct", escalate=(sure + unsure) / 2)
    results = cascade.predict(texts, "trams")
    assert [(one.answered_by, one.label) for one in results] == [
        ("model", "favor"),
        ("llm", "against"),
        ("llm", "against"),
    ]
    assert len(server.bodies) == 2


def test_evaluate_sorts_mistakes_and_compares_runs(scripted, cli, tmp_path):
    server = scripted(lambda body: filled(body, stance="favor", cause="sentiment"))
    labels = ["favor"] * 20 + ["against"] * 3
    gold = write_csv(
        tmp_path / "gold.csv", [("text", "label"), *((f"post {at}", one) for at, one in enumerate(labels))]
    )
    other = write_csv(tmp_path / "other.csv", [["prediction"], *[["against"]] * 23])
    options = (
        "--method",
        "direct",
        "--judge",
        "j",
        "--judge-url",
        server.url,
        "--against",
        other,
        "-o",
        tmp_path / "out",
    )
    done = cli("evaluate", "stance", gold, "--target", "x", *llm(server), *options)
    tables = json.loads((tmp_path / "out" / "scores.json").read_text())["tables"]
    assert tables["Mistakes by kind (model-labelled)"]["sentiment"] == {"mistakes": 3, "share": 1}
    assert (tmp_path / "out" / "mistakes.png").read_bytes().startswith(b"\x89PNG")
    accuracy = tables["This run minus the other"]["accuracy"]
    assert accuracy["difference"] == pytest.approx(17 / 23)
    assert 0 < accuracy["low"] < accuracy["difference"] < accuracy["high"]
    assert accuracy["p"] < 0.01
    assert "model-labelled, by j" in done.out
