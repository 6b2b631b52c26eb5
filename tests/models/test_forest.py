import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.model_selection import train_test_split

import fractile as fr
from fractile.trees.criteria import CRITERIA
from tests.helpers import forest, noisy_line, whole_tree


def test_ames_with_defaults(ames):
    results = []
    for seed in range(20):
        X, X_test, y, y_test = train_test_split(*ames, test_size=0.25, random_state=seed)
        found = fr.evaluate(fr.ForestQuantileRegressor(random_state=seed).fit(X, y), X_test, y_test)
        results.append([found.coverage.observed, found.coverage.relative_width, found.mape])
    coverage, relative_width, mape = np.mean(results, axis=0)
    assert 0.89 <= coverage <= 0.915
    assert relative_width <= 0.43
    assert mape <= 0.107


def test_error_falls_as_rows_are_added():
    rng = np.random.default_rng(0)
    grid, levels, errors = np.linspace(0.5, 9.5, 200)[:, None], [0.1, 0.5, 0.9], []
    truth = grid * np.sin(grid) + (0.5 + 0.1 * grid) * norm.ppf(levels)
    for n_rows in (300, 3000, 30_000):
        x = rng.uniform(0, 10, (n_rows, 1))
        y = (x * np.sin(x) + (0.5 + 0.1 * x) * rng.normal(size=x.shape))[:, 0]
        errors.append(np.abs(forest().fit(x, y).predict_quantiles(grid, levels) - truth).mean())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.12


def test_one_tree_gives_its_leaves_real_quantiles():
    X, y = noisy_line(300)
    levels = [0.05, 0.5, 0.95]
    quantiles = whole_tree(min_samples_leaf=100).fit(X, y).predict_quantiles(X, levels)
    leaves = np.unique(quantiles, axis=0)
    assert len(leaves) > 1
    for leaf in leaves:
        inside = y[(quantiles == leaf).all(axis=1)]
        assert len(inside) >= 100
        assert_array_equal(leaf, np.quantile(inside, levels, method="inverted_cdf"))


@pytest.mark.parametrize("criterion", sorted(set(CRITERIA) - {"squared_error"}))
def test_splits_see_a_feature_that_changes_only_the_spread(criterion):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 20))
    y = np.where(X[:, 0] > 0.5, 4, 1) * rng.normal(size=3000)
    widths = np.diff(forest(criterion=criterion, min_samples_leaf=40).fit(X, y).predict_interval(X))
    assert widths[X[:, 0] > 0.5].mean() / widths[X[:, 0] <= 0.5].mean() > 3  # the truth is 4


def test_leaf_size_follows_the_noise():
    X, y = noisy_line(3000)
    assert forest().fit(X, y).min_samples_leaf_ >= 32
    assert forest().fit(X, np.sin(5 * X).sum(axis=1)).min_samples_leaf_ <= 2


def test_a_gap_that_means_something_is_learned():
    X, y = noisy_line(1000)
    X[:200, 1], y[:200] = np.nan, y[:200] + 20
    medians = forest().fit(X, y).predict([[0.5, np.nan, 0.5], [0.5, 0.01, 0.5], [0.5, 0.99, 0.5]])
    assert_allclose(medians, [21.5, 1.5, 1.5], atol=1)


def test_an_unseen_category_is_a_gap_and_averages_over_the_seen():
    towns = pd.DataFrame({"town": ["a", "b"] * 200})
    y = 10 * (towns.town == "b") + np.random.default_rng(0).normal(size=400)
    new = pd.DataFrame({"town": ["b", "z", None]})
    seen, unseen, gap = forest(200).fit(towns, y).predict_interval(new)
    assert_allclose(seen, [8.4, 11.6], atol=0.4)
    assert_allclose(unseen, [-1.3, 11.3], atol=0.5)
    assert_array_equal(unseen, gap)


@pytest.mark.parametrize("rows_per_label", [1, 4, 20])
def test_a_column_of_meaningless_labels_does_little_harm(rows_per_label):
    X, y = noisy_line(6000)
    X = pd.DataFrame(X)
    noisy = X.assign(id=[f"id{label}" for label in np.arange(6000) % (3000 // rows_per_label)])
    plain, burdened = (
        fr.evaluate(forest(100).fit(table[:3000], y[:3000]), table[3000:], y[3000:])
        for table in (X, noisy)
    )
    assert burdened.pinball < 1.02 * plain.pinball
    assert burdened.coverage.observed == pytest.approx(0.9, abs=0.02)


def test_many_rare_categories_are_learned():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(0, 1000, 12_000), 5 * rng.normal(size=1000)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "noise": rng.random(12_000)})
    y = effects[shop] + rng.normal(size=12_000)
    found = fr.evaluate(forest(100).fit(X[:9000], y[:9000]), X[9000:], y[9000:])
    assert found.rmse < 1.4
    assert found.coverage.observed == pytest.approx(0.9, abs=0.02)


def test_model_size_is_linear_even_with_identical_rows(tmp_path):
    X, y = noisy_line(2000)
    X[:1000] = 0.5
    fr.save(forest(5, min_samples_leaf=1).fit(X, y), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 30 * 2000 * 5


def test_prediction_never_holds_test_rows_by_training_rows():
    X, y = noisy_line(100_000)
    model = forest(10, min_samples_leaf=5, n_jobs=2).fit(X, y)
    tracemalloc.start()
    model.predict_interval(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_out_of_bag_intervals_cover_the_training_rows():
    X, y = noisy_line(3000)
    law = forest(200).fit(X, y).oob_distribution()
    assert fr.metrics.coverage(y, law.interval(0.9)) == pytest.approx(0.9, abs=0.01)


def test_rows_that_every_tree_saw_have_no_out_of_bag_answer():
    with pytest.warns(UserWarning, match="from 63 of the rows"):
        law = forest(1).fit(*noisy_line(100)).oob_distribution()
    assert np.isnan(law.quantile(0.5)).sum() == 63


def test_settings_that_cannot_be_honoured_are_refused():
    with pytest.raises(ValueError, match="none to calibrate on"):
        forest(max_samples=1.0).fit(*noisy_line(50))
    with pytest.raises(ValueError, match="'criterion' parameter"):
        forest(criterion="gini").fit(*noisy_line(50))
    with pytest.raises(TypeError, match="monotonic_cst"):
        forest(monotonic_cst=[1, 0, 0])
