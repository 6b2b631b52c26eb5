import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import fractile as fr
from tests.helpers import noisy_line


def test_least_squares_gives_rs_interval():
    engel = fr.datasets.load_engel()
    model = fr.LeastSquaresQuantileRegressor().fit(engel[["income"]], engel.foodexp)
    quantiles = model.predict_quantiles([[1000]], [0.05, 0.5, 0.95])
    assert_allclose(quantiles, [[443.8128, 632.6538, 821.4949]], rtol=1e-6)


def test_least_squares_is_exact_on_six_rows():
    covered = []
    for seed in range(1500):
        X, y = noisy_line(26, seed)
        model = fr.LeastSquaresQuantileRegressor().fit(X[:6], y[:6])
        covered.append(fr.metrics.coverage(y[6:], model.predict_interval(X[6:])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)


def test_dependent_constant_and_far_off_columns_change_nothing():
    X, y = noisy_line(100)
    awkward = np.column_stack([1.7e9 + X[:, 0], 1e-12 * X[:, 1:], 2 * X[:, 1], np.full(100, 0.1)])
    plain, other = (
        fr.LeastSquaresQuantileRegressor().fit(t, y).predict_interval(t) for t in (X, awkward)
    )
    assert_allclose(other, plain, atol=1e-5)


def test_ridge_is_scikit_learns_on_standardised_columns():
    X, y = noisy_line(100)
    model = fr.RidgeQuantileRegressor(30).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), Ridge(30).fit(X / X.std(axis=0), y).coef_)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


def test_ridge_finds_the_priors_penalty_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 400))
    y = X @ rng.normal(0, 0.1, 400) + rng.normal(size=2300)
    model = fr.RidgeQuantileRegressor().fit(X[:300], y[:300])
    assert 50 < model.penalty_ < 200
    assert fr.metrics.coverage(y[300:], model.predict_interval(X[300:])) == pytest.approx(
        0.9, abs=0.04
    )


def test_ridge_intervals_do_not_collapse_when_the_fit_is_exact():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(560, 500))
        y = 3 * X[:, 0] + rng.normal(size=560)
        intervals = fr.RidgeQuantileRegressor().fit(X[:60], y[:60]).predict_interval(X[60:])
        covered.append(fr.metrics.coverage(y[60:], intervals))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
    with pytest.warns(UserWarning, match="as many terms as rows"):
        fr.LeastSquaresQuantileRegressor().fit(X[:60], y[:60])


def test_the_process_is_scikit_learns_with_the_noise_included():
    X, y = noisy_line(100)
    model = fr.GaussianProcessQuantileRegressor(RBF(2.0, "fixed")).fit(X, y)
    points, target = model.coordinates_.of(X), model.target_
    twin = GaussianProcessRegressor(model.kernel_, optimizer=None).fit(points, target.apply(y))
    mean, deviation = twin.predict(points, return_std=True)
    assert_allclose(
        model.predict_quantiles(X, 0.975)[:, 0], target.undo(mean + 1.959964 * deviation), atol=1e-5
    )
    assert (target.spread * deviation).min() > 0.8


def test_too_many_rows_for_a_process_are_refused():
    with pytest.raises(ValueError, match="at most 10,000 rows"):
        fr.GaussianProcessQuantileRegressor().fit(*noisy_line(10_001))


def test_the_bootstrap_keeps_the_skew():
    rng = np.random.default_rng(0)
    X = rng.random((22_000, 1))
    y = X[:, 0] + rng.exponential(size=22_000) - 1
    model = fr.BootstrapQuantileRegressor(n_boot=50, random_state=0).fit(X[:2000], y[:2000])
    quantiles = model.predict_quantiles(X[2000:], [0.05, 0.95])
    assert_allclose(fr.metrics.hit_rate(y[2000:], quantiles), [0.05, 0.95], atol=0.015)
    assert_allclose((quantiles - X[2000:]).mean(axis=0), [-0.95, 2.0], atol=0.15)


def test_the_bootstrap_is_not_fooled_by_a_model_that_memorises():
    X, y = noisy_line(2300)
    model = fr.BootstrapQuantileRegressor(DecisionTreeRegressor(), n_boot=30, random_state=0)
    assert (
        fr.metrics.coverage(y[300:], model.fit(X[:300], y[:300]).predict_interval(X[300:])) > 0.85
    )
