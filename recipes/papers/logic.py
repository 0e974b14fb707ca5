"""The experiments of "LOGIC", on VAST.

ablation: Table 2, on dev.    curve: Figure 4.    full: Table 3.    llms: Table 4, with 0, 12 and 24 examples.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lab import Lab, Line, parser_for

from stancekit import StanceDetector
from stancekit.corpus import read_stance_labels, read_target_notes
from stancekit.evaluation import Evaluation, evaluate_stance
from stancekit.training import LogicLosses, train_logic

AUXILIARY, RATIONALES = ("target", "unlikelihood"), ((), ("short",), ("long",), ("short", "long"))
ALL = (*AUXILIARY, "short", "long")
# Each setting is a source of knowledge, and the losses beside that of the stance.
EXPERIMENTS = {
    "ablation": [
        *(("none", losses) for losses in ((), AUXILIARY[:1], AUXILIARY[1:])),
        *((source, AUXILIARY + kinds) for source in ("none", "wikipedia", "llm") for kinds in RATIONALES),
    ],
    "curve": [("none", ()), ("wikipedia", ALL), ("llm", ALL)],
    "full": [("llm", ALL)],
    "llms": [],
}


def figures(evaluation: Evaluation) -> Line:
    """Return macro precision, recall and F1, the last also for VAST's zero-shot and few-shot rows."""
    return {name: 100 * score.value for name, score in evaluation.scores.items() if name.startswith("macro-")}


def run(lab: Lab, source: str, kept: tuple[str, ...], size: int | None, seed: int) -> Evaluation:
    """Train and score one setting."""
    options, vast = lab.options, lab.options.data / "vast"
    dev = lab.test_rows(read_stance_labels(vast / "dev.csv"))
    test = dev if options.experiment == "ablation" else lab.test_rows(read_stance_labels(vast / "test.csv"))
    name = ("logic", Path(options.base).name, source, *kept, size, seed)

    def load() -> StanceDetector:
        taught = read_stance_labels(options.taught).examples
        knowledge = {} if source == "none" else read_target_notes(options.wikipedia or vast / "wiki-vast.csv")
        if source == "llm":
            knowledge = {example.target: example.knowledge for example in taught if example.knowledge}
            knowledge |= {
                target: text for path in options.knowledge for target, text in read_target_notes(path).items()
            }
        losses = replace(LogicLosses(per_token=options.preset != "paper"), **{one: 0 for one in ALL if one not in kept})
        settings = lab.settings("logic-paper", "logic-lora", seed, base=options.base)
        given = {"dev": dev.examples, "knowledge": knowledge, "losses": losses, "settings": settings}
        return StanceDetector.load(lab.model(name, partial(train_logic, lab.train_rows(taught, seed, size), **given)))

    return lab.run(name, load, partial(evaluate_stance, data=test))[0]


def prompted(lab: Lab, model: str, shots: int, seed: int) -> Evaluation:
    """Score an LLM that is asked directly."""
    vast = lab.options.data / "vast"
    test = lab.test_rows(read_stance_labels(vast / "test.csv"))
    examples = lab.train_rows(read_stance_labels(vast / "vast_train.zip").examples, seed, shots) if shots else []
    return lab.run(
        ("vast", model, f"{shots}-shot", seed),
        lambda: StanceDetector.load(llm=lab.asker(model), method="direct", examples=examples, shots=shots),
        partial(evaluate_stance, data=test),
    )[0]


def main(argv: list[str] | None = None) -> None:
    """Run one experiment."""
    parser = parser_for(__doc__, list(EXPERIMENTS), ("gpt-3.5-turbo", "gpt-4-turbo"), seeds=5)
    parser.add_argument("--taught", type=Path, help="VAST's training file after `stancekit teach`, or the authors'")
    parser.add_argument("--knowledge", type=Path, nargs="+", default=[], help="an LLM's notes on further targets")
    parser.add_argument("--wikipedia", type=Path, help="default: vast/wiki-vast.csv")
    parser.add_argument("--base", default="facebook/bart-base")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1500, 4500, 7500, 10500, 13477], help="for curve")
    lab = Lab(options := parser.parse_args(argv))
    if options.experiment == "llms":
        lines = [
            {"model": model, "examples": shots, "seed": seed} | figures(prompted(lab, model, shots, seed))
            for model in lab.models
            for shots in (0, 12, 24)
            for seed in (lab.seeds if shots else lab.seeds[:1])
        ]
        lab.table(lines, "model", "examples")
        return
    if not options.taught:
        parser.error("this experiment needs --taught FILE")
    lines = [
        {"knowledge": source, "losses": "+".join(("stance", *kept)), "rows": size or "all", "seed": seed}
        | figures(run(lab, source, kept, size, seed))
        for source, kept in EXPERIMENTS[options.experiment]
        for size in (options.sizes if options.experiment == "curve" and not options.tiny else [None])
        for seed in lab.seeds
    ]
    means = lab.table(lines, "knowledge", "losses", "rows")
    if options.experiment == "curve":
        lab.figure(means, "rows", "macro-F1", ["knowledge", "losses"])


if __name__ == "__main__":
    main()
