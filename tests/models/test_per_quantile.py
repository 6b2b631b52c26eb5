import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import fractile as fr
from tests.helpers import noisy_line

BOOSTERS = {
    "lightgbm": lambda: LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBRegressor(n_estimators=20, n_jobs=1),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=40, max_leaf_nodes=8),
    "classic": lambda: GradientBoostingRegressor(n_estimators=40),
}


@pytest.fixture(params=BOOSTERS)
def model(request):
    return fr.PerQuantileRegressor(BOOSTERS[request.param](), cv=3, random_state=0)


def test_an_extreme_level_does_not_stall_in_any_unit(model):
    rng = np.random.default_rng(0)
    X = rng.random((500, 1))
    model.set_params(quantiles=0.99).fit(X, 1e-9 * (100 * X[:, 0] + rng.normal(size=500)))
    assert 1e9 * model.predict([[0.1]])[0] == pytest.approx(12.3, abs=3.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_ties_do_not_stall(model, sign):
    X = np.repeat([[0], [1]], [700, 300], axis=0)
    y = sign * np.append(np.zeros(700), np.random.default_rng(0).uniform(-20, -10, 300))
    tied, spread = model.set_params(quantiles=0.5).fit(X, y).predict([[0], [1]])
    assert tied == 0
    assert sign * spread == pytest.approx(-15, abs=1)


def test_an_overfitted_booster_is_calibrated(model):
    X, y = noisy_line(5000)
    X[::10, 1] = np.nan
    model.set_params(quantiles=[0.05, 0.95]).fit(X[:1000], y[:1000])
    covered = fr.metrics.coverage(y[1000:], model.predict_interval(X[1000:]))
    assert covered == pytest.approx(0.9, abs=0.03)


def test_a_feature_of_the_spread_matters_in_the_tails_only():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    y = 3 * X[:, 0] + (0.2 + 2 * X[:, 1]) * rng.normal(size=8000)
    model = fr.PerQuantileRegressor(quantiles=[0.1, 0.5, 0.9], random_state=0).fit(X, y)
    location, spread, noise = model.feature_importances_.T
    assert_array_equal(model.quantiles_, [0.1, 0.5, 0.9])
    assert (location > 0.05).all()
    assert (spread[[0, 2]] > 0.03).all()
    assert_allclose([spread[1], *noise], 0, atol=0.01)


def test_another_estimator_is_refused_with_a_way_out():
    with pytest.raises(TypeError, match="ResidualQuantileRegressor takes any regressor"):
        fr.PerQuantileRegressor(LinearRegression()).fit(*noisy_line(50))
