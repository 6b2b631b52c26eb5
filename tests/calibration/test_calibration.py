import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fractile as fr
from fractile.calibration.level_map import learn_level_map
from tests.helpers import Shifted, forest, noisy_line


def test_level_map_undoes_a_known_bias():
    outcomes = np.random.default_rng(0).normal(0.3, 0.5, 20_000)
    level_map = learn_level_map(Shifted(np.zeros(20_000)), outcomes, np.ones(20_000))
    levels = np.array([0.05, 0.5, 0.95])
    assert_allclose(level_map(levels), stats.norm.cdf(stats.norm.ppf(levels, 0.3, 0.5)), atol=0.005)
    assert_allclose(level_map.inverse(level_map(levels)), levels)


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0.01, 9)), min_size=1, max_size=40))
def test_level_map_never_falls(rows):
    outcomes, weights = np.array(rows).T
    level_map = learn_level_map(Shifted(np.zeros(len(rows))), outcomes, weights)
    other = learn_level_map(Shifted(np.ones(len(rows))), outcomes, weights)
    for learned in (level_map, level_map.extrapolate(other, 0.6)):
        assert (np.diff(learned(np.linspace(0, 1, 999))) >= 0).all()


def mean_coverage(model, make_y, n_features=3, n_draws=6, **interval):
    covered = []
    for seed in range(n_draws):
        rng = np.random.default_rng(seed)
        X = rng.random((5000, n_features))
        y = make_y(X, rng)
        law = model.fit(X[:2000], y[:2000]).predict_distribution(X[2000:])
        ends = law.region() if interval.get("kind") == "region" else law.interval(**interval)
        covered.append(fr.metrics.coverage(y[2000:], ends))
    return np.mean(covered)


def strong_signal(X, rng):
    return 10 * X.sum(axis=1) + rng.normal(size=len(X))


def skewed(X, rng):
    return X[:, 0] + rng.exponential(size=len(X))


def test_calibration_mends_both_too_wide_and_too_narrow():
    assert mean_coverage(forest(100, calibrate=False), strong_signal, 6) > 0.96
    assert mean_coverage(forest(100), strong_signal, 6) == pytest.approx(0.9, abs=0.01)
    assert mean_coverage(forest(100, min_samples_leaf=2, calibrate=False), skewed, 1) < 0.75
    assert mean_coverage(forest(100, min_samples_leaf=2), skewed, 1) == pytest.approx(
        0.9, abs=0.015
    )


def test_few_trees_do_not_over_cover():
    model = forest(30, min_samples_leaf=5)
    assert mean_coverage(model, strong_signal, 6, n_draws=12) == pytest.approx(0.9, abs=0.008)


def test_counts_do_not_over_cover():
    covered = mean_coverage(
        forest(100), lambda X, rng: rng.poisson(10 + 20 * X[:, 0]), n_draws=24, coverage=0.8
    )
    assert covered == pytest.approx(0.8, abs=0.015)


def test_a_few_tied_values_keep_their_true_quantiles():
    y = np.repeat([1, 2, 3, 4, 5], [300, 100, 200, 150, 250])
    model = forest(200).fit(np.zeros((1000, 1)), y)
    levels = [0.05, 0.25, 0.35, 0.5, 0.7, 0.8, 0.95]
    assert_array_equal(model.predict_quantiles([[0]], levels), [[1, 1, 2, 3, 4, 5, 5]])


@pytest.mark.parametrize("kind", ["shortest", "region"])
@pytest.mark.parametrize("transformed", [False, True])
def test_short_intervals_still_cover(kind, transformed):
    model = forest(100, min_samples_leaf=5)
    model = fr.TransformedQuantileRegressor(model) if transformed else model
    assert mean_coverage(model, skewed, n_draws=4, kind=kind) == pytest.approx(0.9, abs=0.015)


def test_short_intervals_are_shorter():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    law = forest(100).fit(X, skewed(X, rng)).predict_distribution(X[:500])
    assert fr.metrics.width(law.interval(kind="shortest")) < 0.9 * fr.metrics.width(law.interval())
    law = forest(100).fit(X, rng.choice([-4, 4], 4000) + rng.normal(size=4000)).oob_distribution()
    assert fr.metrics.width(law.region()) == pytest.approx(6.58, abs=0.35)


def test_weighted_rows_are_covered_by_weight():
    rng = np.random.default_rng(0)
    X, heavy = rng.random((20_000, 2)), rng.random(20_000) < 0.3
    y, weights = np.where(heavy, 3, 1) * rng.normal(size=20_000), np.where(heavy, 10, 1)
    ends = forest(100).fit(X[:8000], y[:8000], weights[:8000]).predict_interval(X[8000:])
    covered = fr.metrics.coverage(y[8000:], ends, sample_weight=weights[8000:])
    assert covered == pytest.approx(0.9, abs=0.015)


def test_too_few_rows_for_the_coverage_is_said():
    X, y = noisy_line(19)
    forest().fit(X, y).predict_interval(X, 0.9)
    with pytest.warns(UserWarning, match="needs at least 19 training rows, and this model had 18"):
        forest().fit(X[1:], y[1:]).predict_interval(X, 0.9)


def test_small_counts_keep_their_mean():
    X, _ = noisy_line(4000)
    y = np.random.default_rng(1).poisson(0.2 + X[:, 0])
    assert forest().fit(X, y).predict_distribution(X).mean().mean() == pytest.approx(
        y.mean(), rel=0.03
    )


def test_categories_of_a_row_or_two_are_covered():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        shop = rng.integers(0, 1000, 5000)
        X = pd.DataFrame({"shop": pd.Categorical(shop), "noise": rng.random(5000)})
        y = 5 * rng.normal(size=1000)[shop] + rng.normal(size=5000)
        ends = forest(100).fit(X[:2000], y[:2000]).predict_interval(X[2000:])
        covered.append(fr.metrics.coverage(y[2000:], ends))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.012)


def test_what_spoils_calibration_is_said():
    X, y = noisy_line(500)
    with pytest.warns(UserWarning, match="100 of 600 rows are exact copies"):
        forest().fit(np.vstack([X, X[:100]]), np.append(y, y[:100]))
    with pytest.warns(UserWarning, match="left out by only about"):
        forest(max_samples=0.95).fit(X, y)
    with pytest.warns(UserWarning, match="this model had 1, allowing for any weights"):
        forest().fit(X, y, [1e4] + [1] * 499).predict_interval(X)
