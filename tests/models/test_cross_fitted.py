"""What all the models that are calibrated on folds have in common."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import fractile as fr
from fractile.names import model_named
from tests.helpers import noisy_line


@pytest.fixture(params=["boosted", "neighbors", "neural", "per-quantile", "residual"])
def model(request):
    return model_named(request.param).set_params(random_state=0)


def customers(n_customers, seed):
    """Ten rows each, whose features give the customer away but say nothing of a new one."""
    rng = np.random.default_rng(seed)
    groups = np.arange(10 * n_customers) // 10
    y = rng.normal(size=n_customers)[groups] + 0.2 * rng.normal(size=len(groups))
    return rng.random((n_customers, 3))[groups], y, groups


def test_groups_keep_intervals_right_for_new_groups(model):
    covered, new = [], customers(1000, 99)
    for seed in range(4):
        X, y, groups = customers(150, seed)
        model.set_params(cv=GroupKFold(5) if seed % 2 else 5).fit(X, y, groups=groups)
        covered.append(fr.metrics.coverage(new[1], model.predict_interval(new[0])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.035)


def test_without_groups_they_would_not_be():
    model, new = fr.BoostedQuantileRegressor(random_state=0), customers(1000, 99)
    assert (
        fr.metrics.coverage(new[1], model.fit(*customers(150, 0)[:2]).predict_interval(new[0]))
        < 0.7
    )


def test_ordered_folds_cover_and_can_be_saved(model, tmp_path):
    X, y = noisy_line(6000)
    model.set_params(cv=TimeSeriesSplit(4, gap=2)).fit(X[:2000], y[:2000])
    intervals = model.predict_interval(X[2000:])
    assert fr.metrics.coverage(y[2000:], intervals) == pytest.approx(0.9, abs=0.025)
    fr.save(model, tmp_path / "model")
    assert repr(fr.load(tmp_path / "model")) == repr(model)


def test_mostly_zeros_gives_exact_zeros(model):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = (rng.random(3000) < 0.1 + 0.4 * X[:, 0]) * rng.gamma(2, 50 + 50 * X[:, 1])
    law = model.fit(X, y).predict_distribution(X)
    mostly_zero = law[X[:, 0] < 0.5]  # 80% of these rows, and 70% of all
    assert np.mean(mostly_zero.quantile(0.5) == 0) > 0.95
    assert law.cdf(0).mean() == pytest.approx(0.7, abs=0.03)
    assert 0.74 < mostly_zero.cdf(0).mean() < 0.84


def test_a_cap_is_kept(model):
    X, y = noisy_line(1000)
    assert model.fit(X, np.minimum(y, 3.5)).predict_quantiles(X, 0.9999).max() == 3.5


def test_gaps_are_information(model):
    X, y = noisy_line(1000)
    y[::4], X[::4, 1] = y[::4] + 10, np.nan
    with_gap, without = model.fit(X, y).predict([[0.5, np.nan, 0.5], [0.5, 0.5, 0.5]])
    expected = 0 if isinstance(model, fr.ResidualQuantileRegressor) else 10
    assert with_gap - without >= expected - 1.5


def test_the_bound_at_zero_can_be_lifted():
    X, y = noisy_line(300)
    model = fr.ResidualQuantileRegressor(allow_negative=True).fit(X, y + 5)
    assert model.predict([[-10, 0.5, 0.5]]) < -15
    assert model.set_params(allow_negative=False).fit(X, y + 5).predict([[-10, 0.5, 0.5]]) == 0


@pytest.mark.parametrize("name", ["neural", "per-quantile"])
@pytest.mark.parametrize("calibrate", [True, False])
def test_given_levels_are_the_only_ones(name, calibrate):
    X, y = noisy_line(6000)
    model = model_named(name).set_params(quantiles=[0.8, 0.2], calibrate=calibrate, random_state=0)
    quantiles = model.fit(X[:2000], y[:2000]).predict_quantiles(X[2000:])
    assert_allclose(fr.metrics.hit_rate(y[2000:], quantiles), [0.8, 0.2], atol=0.03)
    with pytest.raises(ValueError, match=r"cannot give level 0\.5"):
        model.predict(X)
    assert model.set_params(quantiles=0.7).fit(X[:99], y[:99]).predict(X).shape == (6000,)


def test_a_prediction_outlives_a_refit(model):
    X, y = noisy_line(200)
    law = model.fit(X, y).predict_distribution(X)
    expected = law.quantile(0.33)
    model.fit(X, -y)
    assert_array_equal(law.quantile(0.33), expected)


def test_copies_of_rows_are_noticed():
    X, y = noisy_line(500)
    with pytest.warns(UserWarning, match="exact copies"):
        fr.ResidualQuantileRegressor().fit(pd.DataFrame(np.vstack([X, X[:100]])), [*y, *y[:100]])


@pytest.mark.parametrize("name", ["boosted", "neural", "per-quantile", "residual"])
def test_one_wild_target_does_no_harm(name):
    X, y = noisy_line(400, 1)
    y[3] = 99_999
    assert (
        np.diff(model_named(name).set_params(random_state=0).fit(X, y).predict_interval(X)).max()
        < 20
    )


def test_the_largest_count_seen_is_no_cap():
    y = np.repeat(np.arange(8), [27, 54, 54, 36, 16, 6, 4, 3])
    assert (
        fr.ResidualQuantileRegressor()
        .fit(noisy_line(200)[0], y)
        .predict_quantiles([[0, 0, 0]], 0.99999)
        > 7
    )


@pytest.mark.parametrize("name", ["boosted", "residual"])
def test_categories_that_some_members_never_saw_are_covered(name):
    covered = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        country = rng.permutation(900) // 3
        X = pd.DataFrame({"country": pd.Categorical(country), "year": rng.random(900)})
        y = 5 * rng.normal(size=300)[country] + rng.standard_t(3, 900)
        model = model_named(name).set_params(random_state=seed).fit(X[:600], y[:600])
        covered.append(fr.metrics.coverage(y[600:], model.predict_interval(X[600:])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)
