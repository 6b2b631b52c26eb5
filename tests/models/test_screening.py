import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fractile as fr
from fractile.solver.batch import least_losses


def wide(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)


@parametrize_with_checks(
    [fr.QuantileScreen(2)],
    expected_failed_checks=lambda screen: {
        "check_sample_weight_equivalence_on_dense_data": "ranks do not count weights",
    },
    xfail_strict=False,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 10_000), st.integers(1, 40))
def test_batched_losses_equal_the_exact_solvers(seed, n_rows):
    rng = np.random.default_rng(seed)
    designs, y = rng.integers(0, 3, (3, 4, n_rows)).astype(float), rng.integers(0, 5, n_rows) * 1.0
    designs[:, 0], designs[0, 3], weights = 1, designs[0, 2], rng.uniform(0.1, 2, n_rows)
    exact = [
        fr.LinearQuantileRegressor(0.3).fit(d[1:].T, y, weights).certificate_.loss for d in designs
    ]
    assert_allclose(least_losses(designs, y[None], np.array([0.3]), weights), exact, atol=1e-6)


def test_it_sees_what_correlation_misses():
    X, noise = wide(500, 1000)
    screen = fr.QuantileScreen(5).fit(X, X[:, 0] ** 2 + np.exp(X[:, 1]) * noise)
    assert screen.get_support()[:2].all()
    assert screen.transform(X).shape == (500, 5)


def test_varying_coefficients_survive():
    for seed in range(3):
        X, noise = wide(400, 1003, seed)
        t = X[:, 0] = np.random.default_rng(seed).random(400)
        y = np.sin(2 * np.pi * t) + 2 * t * X[:, 1] + (1 + np.cos(np.pi * t)) * X[:, 2] + noise / 2
        assert fr.QuantileScreen(index=0).fit(X, y).get_support()[:3].all()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_tables_keep_their_kind_in_a_pipeline(convert):
    X, noise = wide(200, 30)
    X[::9, 0], X[:, 5] = np.nan, 1
    genes = np.array(["AA", "AB", "BB"])[np.arange(200) % 3]
    table = convert({f"x{j}": X[:, j] for j in range(30)} | {"gene": genes})
    y = np.nan_to_num(X[:, 0]) + 2 * (genes == "AB") + noise / 2
    pipeline = make_pipeline(fr.QuantileScreen(2), fr.LinearQuantileRegressor(0.5)).fit(table, y)
    assert list(pipeline[:-1].get_feature_names_out()) == ["x0", "gene"]
    assert pipeline.score(table, y) > 0.5


def test_the_three_steps_keep_the_real_features():
    X, noise = wide(300, 2000)
    model = fr.ScreenedForestQuantileRegressor(random_state=0).fit(X, X[:, :3] @ [2, 2, -2] + noise)
    assert (model.selection_[["x0", "x1", "x2"]] == 1).all()


def test_selection_does_not_fool_the_calibration():
    covered, scores = [], []
    for seed in range(6):
        X, noise = wide(1200, 500, seed)
        model = fr.ScreenedForestQuantileRegressor(n_estimators=40, random_state=0).fit(
            X[:200], noise[:200]
        )
        covered.append(fr.metrics.coverage(noise[200:], model.predict_interval(X[200:])))
        scores.append(model.score(X[200:], noise[200:]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert max(scores) < 0
