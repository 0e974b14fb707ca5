"""Error analysis: an LLM sorts a run's mistakes into the four kinds of the Chain of Stance paper."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from stancekit.errors import require_extra
from stancekit.evaluation.outcome import MISTAKES, Evaluation
from stancekit.llm import LLM, Asker, Prompts, forms
from stancekit.llm.chat import Request, conversation
from stancekit.llm.wording import fill
from stancekit.results import Failure

KINDS = ("context", "sentiment", "logic", "knowledge")
_FORM = forms.record(reason=forms.text(240), cause=forms.choice(KINDS))


def sort_mistakes(
    evaluation: Evaluation, judge: str | LLM | Asker, prompts: str | Path | Prompts | None = None
) -> Evaluation:
    """Return a stance evaluation with a table of its mistakes by kind, and each one's kind among its predictions."""
    asker, wording = judge if isinstance(judge, Asker) else Asker.load(judge), Prompts.load(prompts).judge
    rows = [dict(row) for row in evaluation.predictions]
    wrong = [row for row in rows if row["stance_label"] not in (None, row["gold"])]
    questions = [
        fill(
            wording.question,
            text=forms.as_data(row["text"]),
            target=forms.as_data(row["stance_target"]),
            gold=row["gold"],
            label=row["stance_label"],
            rationale=forms.as_data(row["stance_rationale"] or "(it gave none)"),
            form=forms.outline(_FORM),
        )
        for row in wrong
    ]
    answers = asker.ask([Request(conversation(wording.system, question), 320, _FORM) for question in questions])
    for row, answer in zip(wrong, answers, strict=True):
        row["model_labelled_mistake"] = None if isinstance(answer, Failure) else answer.fields["cause"]
        row["mistake_reason"] = answer.error if isinstance(answer, Failure) else answer.fields["reason"]
    counts = Counter(row["model_labelled_mistake"] or "not sorted" for row in wrong)
    table = {
        kind: {"mistakes": counts[kind], "share": counts[kind] / max(len(wrong), 1)} for kind in (*KINDS, "not sorted")
    }
    rule = (
        f"The kinds of mistake are model-labelled, by {asker.chat.description['llm']}, and no person has checked them."
    )
    return replace(
        evaluation, predictions=rows, tables={**evaluation.tables, MISTAKES: table}, rules=(*evaluation.rules, rule)
    )


def chart_mistakes(runs: Mapping[str, Evaluation], path: str | Path) -> None:
    """Draw the mistakes of some sorted evaluations side by side."""
    require_extra("llm", "A chart", "matplotlib")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.4 + 0.6 * len(runs)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(runs)
    for number, (name, evaluation) in enumerate(runs.items()):
        counts = [evaluation.tables[MISTAKES][kind]["mistakes"] for kind in KINDS]
        places = [place - 0.4 + (number + 0.5) * height for place in range(len(KINDS))]
        hatch = ("", "//", "..", "xx")[number % 4]
        axes.bar_label(axes.barh(places, counts, height, label=name.replace("$", r"\$"), hatch=hatch), padding=3)
    axes.set_yticks(range(len(KINDS)), ["Context", "Sentiment", "Logic", "Domain knowledge"])
    axes.set(xlabel="Mistakes", title=MISTAKES)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    if len(runs) > 1:
        axes.legend(frameon=False)
    figure.savefig(path, dpi=160)
