import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from stancekit import Pair, Span, SpanResult, StanceResult
from stancekit.corpus import SpanExample
from stancekit.metrics.calibration import calibration_error, fit_temperature, softmax
from stancekit.metrics.intervals import bootstrap
from stancekit.metrics.spans import SpanScorer
from stancekit.metrics.stance import StanceScorer
from stancekit.results import LABELS


@given(st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from([*LABELS, None]), st.integers(1, 3)), min_size=1))
def test_stance_scores_agree_with_scikit_learn_and_failed_rows_are_wrong(rows):
    gold, said, weights = zip(*rows, strict=True)
    scores = StanceScorer(gold, [StanceResult("x", "t", label) for label in said])(np.array(weights, dtype=float))
    said = [label or "failed" for label in said]
    for name, labels in (("macro-F1", sorted(set(gold))), ("F_avg, pooled", ["favor", "against"])):
        expected = f1_score(gold, said, labels=labels, average="macro", sample_weight=weights, zero_division=0)
        assert scores[name] == pytest.approx(expected)


def test_f_avg_per_target_differs_from_pooled():
    rows = [("a", "favor", "favor"), ("a", "against", "against"), ("b", "favor", "favor"), ("b", "against", "favor")]
    scores = StanceScorer([row[1] for row in rows], [StanceResult("x", row[0], row[2]) for row in rows])(np.ones(4))
    assert scores["F_avg, mean per target"] == pytest.approx((1 + 1 / 3) / 2)
    assert scores["F_avg, pooled"] == pytest.approx((0.8 + 2 / 3) / 2)


def test_calibration_error_by_hand():
    confidence, correct = np.array([0.95, 0.95, 0.55, 1.0]), np.array([True, False, True, True])
    assert calibration_error(confidence, correct, np.ones(4)) == pytest.approx((0.9 + 0.45) / 4)


def test_the_temperature_undoes_overconfidence():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(4000, 3)) * 2
    gold = np.array([generator.choice(3, p=row) for row in softmax(logits)])
    assert fit_temperature(logits * 2.5, gold) == pytest.approx(2.5, rel=0.08)


def test_intervals_match_theory_and_repeats_of_a_text_do_not_narrow_them():
    values = np.tile(np.arange(400) % 2, 3)
    estimate = bootstrap(lambda weights: {"mean": weights @ values / weights.sum()}, list(range(400)) * 3)["mean"]
    assert estimate.value == 0.5
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.12)


def test_span_scores_by_hand():
    def marked(text, *places, pairs=()):
        return SpanExample(text, tuple(Span(a, b, text[a:b], label) for a, b, label in places), pairs)

    texts = ["you big fool", "all fine", "all fine", "fool"]
    gold = [
        marked(texts[0], (0, 3, "who"), (4, 12, "rude"), pairs=(Pair(0, 1, "bad"),)),
        marked(texts[1]),
        marked(texts[2]),
        marked(texts[3], (0, 4, "rude"), pairs=(Pair(None, 0, "bad"),)),
    ]
    said = [
        marked(texts[0], (8, 12, "rude"), (0, 3, "who"), pairs=(Pair(1, 0, "bad"),)),
        marked(texts[1]),
        SpanResult(texts[2], "task", error="failed"),
        gold[3],
    ]
    assert SpanScorer(texts, gold, said, ["who", "rude"])(np.ones(4)) == pytest.approx(
        {
            "token F1, who": 3 / 4,
            "span F1, who": 1,
            "token F1, rude": (2 / 3 + 1 + 0 + 1) / 4,
            "span F1, rude": 0.5,
            "character F1": (14 / 18 + 1 + 0 + 1) / 4,
            "pair F1": 0.5,
        }
    )
