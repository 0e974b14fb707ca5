import krippendorff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stancekit.analysis.estimator import Rows, Sample, correct, difference, totals, widest_margin
from stancekit.analysis.sampling import chances, draw, round_weights
from stancekit.analysis.shares import MEASURES
from stancekit.metrics.agreement import krippendorff_alpha
from stancekit.metrics.beta import beta_quantile, student_factor

STANCE, SPANS = MEASURES["stance"], MEASURES["spans"]


def rows_of(predicted, outcomes=3, **changes):
    count = len(predicted)
    parts = {"cells": np.zeros(count, int), "weights": np.ones(count), "covered": np.ones(count, bool)}
    return Rows(**(parts | {"predicted": predicted, "probabilities": np.eye(outcomes)[predicted]} | changes))


def noisy(gold, generator, wrong=0.3, outcomes=3):
    """Return a model's labels, whose mistakes are mostly the first outcome."""
    mistakes = generator.integers(outcomes, size=len(gold)) * (generator.random(len(gold)) < 0.4)
    return np.where(generator.random(len(gold)) < wrong, mistakes, gold)


def audit(rows, gold, n, generator, measures=STANCE, by_weight=True):
    chance = chances(rows.cells, rows.predicted, rows.weights if by_weight else rows.weights * 0 + 1, n)
    drawn = draw(chance, rows.cells, rows.predicted, generator)
    sample = Sample(drawn, 1 / chance[drawn], np.eye(measures.above.shape[1])[gold[drawn]], by_weight)
    return correct(rows, sample, measures, rows.cells.max() + 1)


def coverage(results, truth):
    return np.mean([(one.low <= truth) & (truth <= one.high) for one in results], axis=0)


def shares(rows, gold, measures=STANCE):
    labels = np.eye(measures.above.shape[1])[gold] * rows.weights[:, None]
    return measures.of(totals(rows.cells, labels, rows.cells.max() + 1))


@given(st.floats(0.1, 1e5), st.floats(0.5, 1e5))
def test_beta_quantiles_match_scipy(a, b):
    assert beta_quantile(0.025, np.array(a), np.array(b)) == pytest.approx(stats.beta.ppf(0.025, a, b), abs=5e-4)


def test_students_factor_matches_scipy():
    freedom = np.array([1.0, 4, 30, 500])
    assert student_factor(freedom) == pytest.approx((stats.t.ppf(0.975, freedom) / 1.96) ** 2, rel=0.01)


@pytest.mark.parametrize(("hits", "count"), [(0, 8), (3, 8), (8, 8), (0, 200), (2, 200), (100, 200)])
def test_a_model_that_tells_nothing_gives_the_clopper_pearson_interval(hits, count):
    labels = np.eye(2)[(np.arange(count) >= hits).astype(int)]
    found = correct(rows_of(np.zeros(5000, int), 2), Sample(np.arange(count), np.ones(count), labels), SPANS, 1)
    exact = stats.binomtest(hits, count).proportion_ci()
    assert [found.share.item(), found.low.item(), found.high.item()] == pytest.approx(
        [hits / count, *exact], abs=0.015 / count**0.5 * 4
    )


def test_the_promised_margin_is_clopper_pearsons_for_an_even_split():
    assert widest_margin(np.array([200.0])) == pytest.approx(
        stats.binomtest(100, 200).proportion_ci().high - 0.5, abs=1e-4
    )


def test_a_simple_random_sample_agrees_with_ppi_python():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    generator = np.random.default_rng(0)
    score = generator.beta(0.6, 1.0, 60_000)
    gold = generator.random(len(score)) < 0.1 + 0.7 * score
    rows = rows_of((score < 0.5).astype(int), 2, probabilities=np.column_stack([score, 1 - score]))
    found = correct(rows, Sample(np.arange(2000), np.ones(2000), np.eye(2)[1 - gold[:2000]]), SPANS, 1)
    data = gold[:2000].astype(float), score[:2000], score[2000:]
    assert found.share.item() == pytest.approx(ppi_mean_pointestimate(*data).item(), abs=2e-4)
    assert [found.low.item(), found.high.item()] == pytest.approx(np.ravel(ppi_mean_ci(*data, alpha=0.05)), abs=1e-3)


def test_alpha_matches_the_krippendorff_package():
    generator = np.random.default_rng(0)
    gold = generator.integers(3, size=80)
    labels = np.array([np.where(generator.random(80) < 0.3, np.nan, noisy(gold, generator)) for _ in range(3)])
    votes = np.column_stack([(labels == label).sum(axis=0) for label in range(3)]).astype(float)
    expected = krippendorff.alpha(labels, level_of_measurement="nominal")
    assert krippendorff_alpha(votes, np.ones(80)) == pytest.approx(expected)
    assert np.isnan(krippendorff_alpha(np.array([[2.0, 0], [2, 0]]), np.ones(2)))


def test_a_difference_matches_newcombes_worked_example():
    first, second = ([x / n, *stats.binomtest(x, n).proportion_ci(method="wilson")] for x, n in ((56, 70), (48, 80)))
    assert difference(np.array(first), np.array(second)) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 400), st.integers(1, 500), st.integers(1, 40))
def test_chances_are_positive_sum_to_the_count_and_give_distinct_rows(seed, size, n, groups):
    generator = np.random.default_rng(seed)
    cells = np.unique(generator.geometric(0.2, size) % groups, return_inverse=True)[1]
    predicted = generator.choice(3, size, p=[0.9, 0.09, 0.01])
    chance = chances(cells, predicted, generator.pareto(1, size) * (generator.random(size) < 0.7), n)
    drawn = draw(chance, cells, predicted, generator)
    assert chance.min() > 0
    assert chance.max() <= 1
    assert chance.sum() == pytest.approx(min(n, size))
    assert len(set(drawn)) == len(drawn) == min(n, size)


def test_each_row_is_drawn_as_often_as_its_chance_says():
    generator = np.random.default_rng(0)
    cells, predicted = np.repeat([0, 1, 2], [40, 15, 5]), generator.choice(3, 60, p=[0.8, 0.15, 0.05])
    chance = chances(cells, predicted, generator.random(60), 21)
    seen = sum(np.bincount(draw(chance, cells, predicted, generator), minlength=60) for _ in range(4000))
    assert seen / 4000 == pytest.approx(chance, abs=0.03)


def test_two_rounds_under_different_models_and_half_labelled_are_unbiased():
    generator, cells = np.random.default_rng(0), np.zeros(300, int)
    gold = (np.arange(300) < 30).astype(int)
    first, second, found = gold, noisy(gold, generator, outcomes=2), []
    for _ in range(1500):
        chance = chances(cells, first, cells + 1.0, 40) * np.where(first, 3, 7 / 9)
        one = draw(chance, cells, first, generator)
        left = np.setdiff1d(np.arange(300), one)
        again = chances(cells[left], second[left], np.ones(260), 100)
        two = draw(again, cells[left], second[left], generator)[:50]
        weights = round_weights([chance[one[:30]], again[two]], [40, 100], [300, 260])
        found.append(weights[0] @ gold[one[:30]] + weights[1] @ gold[left[two]])
    assert np.mean(found) == pytest.approx(30, abs=0.6)


@given(st.integers(0, 10**6), st.integers(5, 60), st.sampled_from([0.01, 0.3, 5]), st.booleans(), st.booleans())
def test_no_interval_is_closed_or_leaves_the_range_or_misses_its_estimate(seed, n, evenness, perfect, clustered):
    generator, size = np.random.default_rng(seed), 80
    gold = generator.choice(3, size, p=generator.dirichlet([evenness] * 3))
    weights = generator.lognormal(0, 2, size) * (generator.random(size) < 0.9)
    extras = {"covered": generator.random(size) < generator.choice([0.8, 1]), "cells": np.arange(size) % 2}
    clusters = generator.integers(20, size=size) if clustered else None
    rows = rows_of(gold if perfect else noisy(gold, generator), weights=weights, clusters=clusters, **extras)
    labels = np.eye(3)[gold[:n]] * (generator.random((n, 1)) < generator.choice([0.8, 1]))
    found = correct(rows, Sample(np.arange(n), generator.uniform(1, 9, n), labels, seed % 2 == 0), STANCE, 2)
    given_one = ~np.isnan(found.share)
    share, low, high = (figure[given_one] for figure in found[:3])
    assert ((low >= 0) & (low <= share + 1e-9) & (share <= high + 1e-9) & (high <= 1) & (high - low > 1e-3)).all()
    assert found.share[given_one[:, 0], :3].sum(axis=1) == pytest.approx(1)
    assert not given_one[found.labels < 5].any()


def test_small_cells_whose_errors_differ_are_covered():
    generator, cells = np.random.default_rng(0), np.arange(2400) % 24
    gold = generator.choice(3, 2400, p=[0.2, 0.5, 0.3])
    rows = rows_of(noisy(gold, generator, wrong=cells / 30), cells=cells)
    assert coverage([audit(rows, gold, 200, generator) for _ in range(100)], shares(rows, gold)).min() >= 0.93


@pytest.mark.parametrize(("found", "false_alarms"), [(0.5, 0.0), (0.9, 0.05), (0.0, 0.0)])
def test_a_one_percent_share_is_covered_even_when_the_sample_shows_no_mistake(found, false_alarms):
    generator, gold = np.random.default_rng(0), (np.arange(5000) >= 50).astype(int)
    rows = rows_of((generator.random(5000) >= np.where(gold, false_alarms, found)).astype(int), 2)
    assert coverage([audit(rows, gold, 200, generator, SPANS) for _ in range(200)], 0.01) >= 0.93


@pytest.mark.parametrize("by_weight", [True, False])
def test_a_few_heavy_rows_that_differ_are_covered_whether_or_not_the_draw_knew_of_them(by_weight):
    generator = np.random.default_rng(0)
    weights = np.where(np.arange(4000) < 15, 150.0, 1.0)
    gold = np.where(weights > 1, 1, generator.integers(3, size=4000))
    rows = rows_of(np.where(weights > 1, 0, noisy(gold, generator)), weights=weights)
    results = [audit(rows, gold, 200, generator, by_weight=by_weight) for _ in range(150)]
    assert coverage(results, shares(rows, gold)).min() >= 0.93


def test_clustering_covers_the_share_among_all_authors_where_rows_alone_do_not():
    generator, authors, results = np.random.default_rng(0), np.arange(1500) % 30, []
    for _ in range(200):
        gold = generator.integers(3, size=30)[authors]
        predicted = noisy(gold, generator)
        results.append([audit(rows_of(predicted, clusters=one), gold, 200, generator) for one in (authors, None)])
    clustered, plain = (coverage(some, 1 / 3)[0, :3] for some in zip(*results, strict=True))
    assert clustered.min() >= 0.92
    assert plain.max() < 0.6


def test_the_labels_said_to_be_needed_give_about_the_wanted_margin():
    generator = np.random.default_rng(0)
    gold = generator.integers(3, size=20_000)
    rows = rows_of(noisy(gold, generator))
    more = audit(rows, gold, 200, generator).labels_needed(0.025)[0, :3].max()
    assert 0.021 < audit(rows, gold, 200 + int(more), generator).margin[0, :3].max() < 0.027
