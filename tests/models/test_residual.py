import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fractile as fr
from tests.helpers import forest, noisy_line


def test_a_linear_centre_extrapolates():
    X, y = noisy_line(2000)
    beyond = [[5, 0.5, 0.5]]
    for spread in (None, fr.NeighborsQuantileRegressor(100)):
        model = fr.ResidualQuantileRegressor(LinearRegression(), spread, random_state=0).fit(X, y)
        assert_allclose(model.predict_interval(beyond), [[15 - 1.645, 15 + 1.645]], atol=0.8)
    assert forest().fit(X, y).predict(beyond) < 5


def test_a_centre_that_memorises_still_covers():
    X, y = noisy_line(6000)
    model = fr.ResidualQuantileRegressor(KNeighborsRegressor(1), random_state=0)
    intervals = model.fit(X[:2000], y[:2000]).predict_interval(X[2000:])
    assert fr.metrics.coverage(y[2000:], intervals) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "center",
    [
        LinearRegression(),
        HistGradientBoostingRegressor(max_iter=40),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), LinearRegression()),
    ],
    ids=["numbers", "gaps", "by name"],
)
def test_any_centre_takes_any_table(center, convert):
    rng = np.random.default_rng(0)
    town, size = rng.choice(["a", "b"], 300), np.append(np.nan, rng.random(299))
    y = 10 * (town == "b") + rng.normal(size=300)
    model = fr.ResidualQuantileRegressor(center, random_state=0)
    model.fit(convert({"size": size, "town": town}), y)
    new = convert({"extra": [1, 2], "town": ["b", "a"], "size": [0.5, np.nan]})
    assert_allclose(model.predict(new), [10, 0], atol=1)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("x"), pl.DataFrame]
)
def test_the_spread_may_be_a_pipeline(convert):
    X, y = noisy_line(3000)
    spread = make_pipeline(StandardScaler(), forest(20, min_samples_leaf=30))
    model = fr.ResidualQuantileRegressor(spread=spread, random_state=0)
    intervals = model.fit(convert(X[:1000]), y[:1000]).predict_interval(convert(X[1000:]))
    assert fr.metrics.coverage(y[1000:], intervals) == pytest.approx(0.9, abs=0.03)


def test_what_cannot_work_is_named(tmp_path):
    X, y = noisy_line(100)
    with pytest.raises(TypeError, match="KNeighborsRegressor takes no sample_weight"):
        fr.ResidualQuantileRegressor(KNeighborsRegressor()).fit(X, y, X[:, 0])
    with pytest.raises(TypeError, match="Expected a fractile model"):
        fr.ResidualQuantileRegressor(spread=LinearRegression()).fit(X, y)
    with pytest.raises(ValueError, match="must answer any level"):
        fr.ResidualQuantileRegressor(spread=fr.LinearQuantileRegressor(0.5)).fit(X, y)
    with pytest.raises(TypeError, match=r"joblib\.dump"):
        fr.save(fr.ResidualQuantileRegressor(LinearRegression()).fit(X, y), tmp_path / "model")
