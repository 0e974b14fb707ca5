"""The experiments of "Exploring the Performance of Large Language Models on Subjective Span Identification Tasks".

table3: the larger models by each approach, and the encoder.    table5: the smaller models.
figure1: two labels asked for together and apart.    figures3to6: each approach's spans for one text.
figure7: the encoder and a tuned LLM on 200 to 1,000 rows.
"""

from functools import cache, partial
from pathlib import Path

from lab import Lab, Line, parser_for, with_interval

from stancekit import SpanFinder
from stancekit.corpus import Labelled, SpanExample, read_span_labels
from stancekit.evaluation import Evaluation, evaluate_spans
from stancekit.spans import Task
from stancekit.training import TrainingSettings, train_spans, tune_spans

LARGER = ("meta-llama/Llama-3.1-70B-Instruct", "Qwen/Qwen2.5-32B-Instruct", "Qwen/Qwen2.5-72B-Instruct")
SMALLER = ("Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen2.5-14B-Instruct", "meta-llama/Llama-3.1-8B-Instruct")
EXPERIMENTS = {
    "table3": LARGER,
    "table5": SMALLER,
    "figure1": LARGER,
    "figures3to6": LARGER[:1],
    "figure7": SMALLER[:1],
}
FILES = {
    "offensive": ("tbo/TBO_4k_train.xlsx", "tbo/TBO_4k_train.xlsx"),
    "aspects": ("absa/res14/train", "absa/res14/test"),
    "claims": ("xclaim/train-en.csv", "xclaim/test-en.csv"),
    "toxic": ("toxic_spans/tsd_train.csv", "toxic_spans/tsd_test.csv"),
}
APPROACHES = ("cot", "0-shot", "3-shot", "5-shot", "tuned")


@cache
def read(data: Path, task: str, split: str) -> Labelled[SpanExample]:
    """Read a task's training or test rows."""
    return read_span_labels(data / FILES[task][split == "test"], Task.load(task), split=split)


def run(lab: Lab, name: str, model: str, approach: str, seed: int, size: int | None = None) -> tuple[Evaluation, Line]:
    """Score one approach on one task. The approach `encoder` trains a tagger, and `apart` is 0-shot by label."""
    options, task = lab.options, Task.load(name)
    test = lab.test_rows(read(options.data, name, "test"), 100 if options.experiment == "figure1" else None)
    pool = read(options.data, name, "train").examples
    train, key = lab.train_rows(pool, seed, size), (name, model, approach, options.prompts, size, seed)

    def load() -> SpanFinder:
        if approach == "encoder":
            settings = TrainingSettings(base=model, seed=seed, epochs=1 if options.tiny else 10)
            return SpanFinder.load(lab.model(key, partial(train_spans, train, task, settings=settings)))
        if approach == "tuned":
            settings = lab.settings("spans-paper", "llm-lora", seed, dev_share=0.1)
            tune = partial(tune_spans, train, task, lab.llm(model), prompts=options.prompts, settings=settings)
            return SpanFinder.load(lab.model(key, tune), llm=lab.llm())
        shots = int(approach[0]) if approach.endswith("-shot") else 0
        return SpanFinder.load(
            name,
            llm=lab.asker(model),
            method="cot" if approach == "cot" else "direct",
            examples=pool if shots else (),
            shots=shots,
            prompts=options.prompts,
            apart=approach == "apart",
        )

    return lab.run(key, load, partial(evaluate_spans, data=test, task=task))


def main(argv: list[str] | None = None) -> None:
    """Run one experiment."""
    parser = parser_for(__doc__, list(EXPERIMENTS), ["the paper's"], seeds=1)
    parser.add_argument("--tasks", nargs="+", choices=list(FILES))
    parser.add_argument("--approaches", nargs="+", choices=(*APPROACHES, "encoder"))
    parser.add_argument("--prompts", default="span-paper", help="or default, for JSON held to a form")
    parser.add_argument("--encoder", help="the baseline (default: google-bert/bert-large-uncased)")
    options = parser.parse_args(argv)
    experiment, tiny, options.usual_models = options.experiment, options.tiny, EXPERIMENTS[options.experiment]
    lab, lines = Lab(options), []
    encoder = options.encoder or (
        "sentence-transformers/all-MiniLM-L6-v2" if tiny else "google-bert/bert-large-uncased"
    )
    usual = {"table3": (*APPROACHES, "encoder"), "figure1": ("0-shot", "apart"), "figure7": ("encoder", "tuned")}
    tasks = options.tasks or (["offensive"] if tiny else list(FILES)[: 2 if experiment == "figure1" else None])
    sizes = [None] if experiment != "figure7" or tiny else [200, 400, 600, 800, 1000]
    approaches = options.approaches or usual.get(experiment, APPROACHES)
    settings = [(model, one) for model in lab.models for one in approaches if one != "encoder"]
    for model, approach in settings + [(encoder, "encoder")] * ("encoder" in approaches):
        seeds = lab.seeds if approach in ("encoder", "tuned") else lab.seeds[:1]
        for task, size, seed in ((task, size, seed) for task in tasks for size in sizes for seed in seeds):
            evaluation, cost = run(lab, task, model, approach, seed, size)
            if experiment == "figures3to6":
                first = evaluation.predictions[0]
                print(
                    task, approach, first["text"], [(one["label"], one["text"]) for one in first[f"{task}_spans"] or ()]
                )
            for label in Task.load(task).labels:
                scores = with_interval(evaluation, {name: f"{name}, {label}" for name in ("token F1", "span F1")})
                line = {"label": label, "model": model, "approach": approach, "rows": size or "all", "seed": seed}
                lines.append(line | scores | cost)
    means = lab.table(lines, "label", "model", "approach", "rows")
    if experiment == "figure1":
        lab.figure(means, "approach", "token F1", ["label", "model"])
    elif experiment == "figure7":
        lab.figure(means, "rows", "span F1", ["label", "approach"])


if __name__ == "__main__":
    main()
