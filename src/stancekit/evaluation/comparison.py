"""Whether one run is really better than another on the same rows."""

from dataclasses import replace

from stancekit.errors import InputError
from stancekit.evaluation.outcome import COMPARISON, Evaluation
from stancekit.metrics.intervals import RESAMPLES, paired_test


def compare(one: Evaluation, other: Evaluation) -> Evaluation:
    """Return `one` with a table of its scores minus `other`'s, each with a paired interval and a p-value."""
    gold = [[(row["text"], row.get("gold"), row.get("gold_spans")) for row in run.predictions] for run in (one, other)]
    if gold[0] != gold[1] or one.scorer is None:
        raise InputError("The two runs were scored on different rows. Evaluate both on one file.")
    differences = paired_test(one.scorer([*one.results, *other.results]), [row["text"] for row in one.predictions])
    table = {
        name: {"other": other.scores[name].value, "difference": gap.value, "low": gap.low, "high": gap.high, "p": p}
        for name, (gap, p) in differences.items()
        if name in one.scores and name in other.scores
    }
    rule = (
        f"Differences have a paired bootstrap interval, and a two-sided p-value from {RESAMPLES:,} random swaps of the "
        "two runs' answers. Both keep a text's rows together."
    )
    return replace(one, tables={**one.tables, COMPARISON: table}, rules=(*one.rules, rule))
