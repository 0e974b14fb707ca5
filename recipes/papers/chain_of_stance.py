"""The experiments of "Chain of Stance", on SemEval-2016.

table2: the chain with no examples.    table3: with four.    table4: with the chain and without.
figure3: mistakes by kind.    figure4: without the chain, with it, and with four examples.
cost: direct, chain and chain-brief, with their tokens and seconds.    tuning: before and after it.
"""

from functools import partial

from lab import Lab, Line, parser_for, with_interval

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.evaluation import Evaluation, chart_mistakes, evaluate_stance, sort_mistakes
from stancekit.evaluation.outcome import MISTAKES
from stancekit.training import tune_stance

MODELS = (
    "mistralai/Mistral-7B-Instruct-v0.2",
    "Qwen/Qwen1.5-7B-Chat",
    "meta-llama/Llama-2-7b-chat-hf",
    "meta-llama/Meta-Llama-3-8B-Instruct",
)
DIRECT, CHAIN, FOUR_SHOT = ("direct", 0), ("chain", 0), ("chain", 4)
EXPERIMENTS = {
    "table2": [CHAIN],
    "table3": [FOUR_SHOT],
    "table4": [CHAIN, DIRECT],
    "figure3": [CHAIN],
    "figure4": [DIRECT, CHAIN, FOUR_SHOT],
    "cost": [DIRECT, CHAIN, ("chain-brief", 0)],
    "tuning": [DIRECT],
}
SCORES = {"F_avg": "F_avg, mean per target", "pooled": "F_avg, pooled", "macro-F1": "macro-F1"}


def run(lab: Lab, model: str, method: str, shots: int, seed: int, tuned: bool) -> tuple[Evaluation, Line]:
    """Score one setting. Decoding is greedy, so the seed matters only to the examples and to tuning."""
    folder = lab.options.data / "semeval2016"
    test = lab.test_rows(read_stance_labels(folder / "testdata-taskA-all-annotations.txt"))
    train = lab.train_rows(read_stance_labels(folder / "trainingdata-all-annotations.txt").examples, seed)
    shown = {"examples": train if shots else (), "shots": shots}

    def load() -> StanceDetector:
        if not tuned:
            return StanceDetector.load(llm=lab.asker(model), method=method, **shown)
        settings = lab.settings("chain-paper", "llm-lora", seed, dev_share=0.1)
        tune = partial(tune_stance, train, lab.llm(model), method=method, settings=settings)
        return StanceDetector.load(lab.model(("stance", model, method, seed), tune), llm=lab.llm(), **shown)

    name = ("stance", model, method, f"{shots}-shot", "tuned" * tuned, seed if shots or tuned else None)
    return lab.run(name, load, partial(evaluate_stance, data=test))


def main(argv: list[str] | None = None) -> None:
    """Run one experiment."""
    parser = parser_for(__doc__, list(EXPERIMENTS), MODELS, seeds=3)
    parser.add_argument("--tune", action="store_true", help="first fit the LoRA adapter that the paper also describes")
    parser.add_argument("--judge", help="for figure3, the LLM that sorts the mistakes (default: the first model)")
    lab = Lab(parser.parse_args(argv))
    experiment, lines, sorted_runs = lab.options.experiment, [], {}
    for model in lab.models:
        for method, shots in EXPERIMENTS[experiment]:
            for tuned in (False, True) if experiment == "tuning" else (lab.options.tune,):
                for seed in lab.seeds if shots or tuned else lab.seeds[:1]:
                    evaluation, cost = run(lab, model, method, shots, seed, tuned)
                    line = {"model": model, "setting": f"{method}, {shots}-shot" + ", tuned" * tuned, "seed": seed}
                    if experiment == "figure3":
                        evaluation = sort_mistakes(evaluation, lab.asker(lab.options.judge or lab.models[0]))
                        sorted_runs.setdefault(model, evaluation)
                        line |= {kind: row["mistakes"] for kind, row in evaluation.tables[MISTAKES].items()}
                    elif experiment in ("cost", "tuning"):
                        line |= with_interval(evaluation, SCORES) | cost
                    else:
                        line |= {name: 100 * row["F_avg"] for name, row in evaluation.tables["F1 by target"].items()}
                        line |= {name: 100 * evaluation.scores[score].value for name, score in SCORES.items()}
                    lines.append(line)
    means = lab.table(lines, "model", "setting")
    if experiment == "figure3":
        chart_mistakes(sorted_runs, lab.options.out / "figure3.png")
    elif experiment == "figure4":
        lab.figure(means, "setting", "F_avg", ["model"])


if __name__ == "__main__":
    main()
