import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import fractile as fr
from fractile.core.deadlines import is_out_of_time, seconds_left, time_limit
from fractile.core.threads import run_evenly, run_tasks

LEVELS = np.arange(1, 20) / 20


def boosted(**parameters):
    return fr.BoostedQuantileRegressor(random_state=0, **parameters)


def test_loss_is_near_that_of_the_true_quantiles():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (8000, 1))
    truth = x * np.sin(x) + (0.5 + 0.1 * x) * ndtri(LEVELS)
    y = (x * np.sin(x) + (0.5 + 0.1 * x) * rng.normal(size=x.shape))[:, 0]
    quantiles = boosted().fit(x[:4000], y[:4000]).predict_quantiles(x[4000:], LEVELS)
    loss, least = (fr.metrics.pinball(y[4000:], q, LEVELS) for q in (quantiles, truth[4000:]))
    assert loss < 1.04 * least


def test_averaging_the_folds_does_not_over_cover():
    """With little noise, much of a member's error is its own, and the mean of five has less."""
    covered = []
    for seed in range(8):
        X = np.random.default_rng(seed).random((2500, 4))
        y = np.sin(6 * X[:, 0] * X[:, 1]) + np.floor(4 * X[:, 2]) * X[:, 3]
        intervals = boosted(learning_rate=0.3).fit(X[:600], y[:600]).predict_interval(X[600:], 0.8)
        covered.append(fr.metrics.coverage(y[600:], intervals))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.04)  # 0.91 without the correction


def test_outliers_do_not_move_the_median():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 3))
    y = np.floor(5 * X[:, 0]) + 0.05 * rng.normal(size=2000) + 1000 * (rng.random(2000) < 0.05)
    assert np.median(np.abs(boosted().fit(X, y).predict(X) - np.floor(5 * X[:, 0]))) < 0.1


def test_many_rare_categories_are_used_and_covered():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 500, 8000)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "id": pd.Categorical(range(8000))})
    y = 5 * rng.normal(size=500)[shop] + rng.normal(size=8000)
    intervals = boosted().fit(X[:4000], y[:4000]).predict_interval(X[4000:])
    assert fr.metrics.coverage(y[4000:], intervals) == pytest.approx(0.9, abs=0.025)
    assert fr.metrics.width(intervals) < 5.5  # 3.3 with the effects known, and 17 without them


def test_a_wild_feature_does_not_make_a_wild_prediction():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = boosted().fit(X, X.sum(axis=1))
    assert np.abs(model.predict_interval([[1e300, -1e9]])).max() < 10


def test_a_time_limit_reaches_the_workers():
    with time_limit(0.01):
        time.sleep(0.02)
        assert all(run_tasks(lambda _: is_out_of_time(), range(4), 2))
    assert not any(run_tasks(lambda _: is_out_of_time(), range(4), 2))


def test_folds_share_a_time_limit_equally():
    with time_limit(3000):
        assert list(run_evenly(lambda _: seconds_left(), range(5), 2)) == pytest.approx(
            [1000] * 5, rel=0.05
        )


def test_a_target_that_spans_orders_of_magnitude_keeps_its_small_values():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.exp(2 * X[:, 0] + 0.1 * rng.normal(size=2000))
    law = boosted().fit(X[:500], y[:500]).predict_distribution(X[500:])
    assert np.median(np.diff(law.interval())[:, 0] / y[500:]) < 0.5  # 0.33 at best


def test_a_small_group_of_huge_targets_is_no_outlier():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(8000) < 30, rng.random(8000)])
    y = 1000 * X[:, 0] + rng.normal(size=8000)
    assert boosted().fit(X, y).predict([[1, 0.5]])[0] == pytest.approx(1000, rel=0.05)


def test_threads_change_nothing_on_a_large_table_either():
    X = np.random.default_rng(0).random((80_000, 3))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + X[:, 2] ** 9
    one, many = (
        boosted(n_estimators=30, n_jobs=n).fit(X, y).predict_interval(X[:999]) for n in (1, 8)
    )
    assert one == pytest.approx(many, abs=1e-9)
