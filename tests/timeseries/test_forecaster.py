import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fractile as fr
from fractile.core.grid import KNOTS
from fractile.names import model_named
from fractile.timeseries import QuantileForecaster
from fractile.timeseries.tracking import Tracker

CALIBRATIONS = ["encqr", "aci", "pid"]


def hourly(n_steps, seed=0, doubling_at=None):
    steps = np.arange(n_steps)
    noise = (1 + 0.5 * np.sin(2 * np.pi * steps / 24)) * np.random.default_rng(seed).normal(
        size=n_steps
    )
    noise[doubling_at or n_steps :] *= 2
    y = np.zeros(n_steps)
    for t in steps[1:]:
        y[t] = 0.7 * y[t - 1] + noise[t]
    return pd.Series(y, pd.date_range("2024-01-01", periods=n_steps, freq="h"))


def forecaster(estimator=None, horizon=3, **parameters):
    estimator = estimator or fr.LeastSquaresQuantileRegressor()
    return QuantileForecaster(estimator, horizon=horizon, random_state=0, **parameters)


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 4))
def test_corrections_are_quantiles_of_the_errors_known_by_then(seed, window, ahead):
    errors = np.random.default_rng(seed).integers(9, size=(50, len(KNOTS))).astype(float)
    errors[20::7] = np.nan
    used, _ = Tracker.start(errors[:10], ahead, window).advance(errors[10:], "encqr", window)
    for step in range(ahead - 1, 40, 3):
        known = errors[: 11 + step - ahead, 5]
        expected = np.quantile(known[~np.isnan(known)][-window:], KNOTS[5], method="weibull")
        assert used[step, 5] == pytest.approx(expected)


@pytest.mark.parametrize("calibration", CALIBRATIONS)
def test_coverage_holds_at_every_horizon_when_the_noise_doubles(calibration):
    model = QuantileForecaster(horizon=6, calibration=calibration, random_state=0)
    result = model.backtest(hourly(6000, doubling_at=3000), test_size=3000)
    assert_allclose(result.by_horizon().coverage, 0.9, atol=0.02)
    assert "90% intervals, from 2024-05-05" in repr(result)


def test_a_frozen_calibration_would_not():
    y = hourly(4000, doubling_at=3000)
    result = forecaster(window=10**6).backtest(y, test_size=1000)
    assert result.by_horizon().coverage.max() < 0.8


@pytest.mark.parametrize("calibration", CALIBRATIONS)
def test_a_backtest_is_forecast_and_update_step_by_step(calibration):
    y = hourly(330) + 5
    y.iloc[310], y.iloc[320] = np.nan, -3
    model = forecaster(calibration=calibration, window=40)
    tested = model.backtest(y, test_size=30).forecasts
    model.fit(y[:300])
    made = []
    for step in range(300, 330):
        made.append(model.forecast())
        model.update(y[step : step + 1])
    made = pd.concat(made).set_index("horizon", append=True)
    tested = tested.set_index("horizon", append=True).drop(columns="outcome")
    assert_frame_equal(tested, made.loc[tested.index])


@pytest.mark.parametrize("calibration", CALIBRATIONS)
@pytest.mark.parametrize("first_changed", [300, 350])
def test_the_future_never_changes_an_earlier_interval(calibration, first_changed):
    y = np.abs(hourly(400))
    changed = y.where(np.arange(400) < first_changed, -100 * y)
    model = QuantileForecaster(horizon=4, calibration=calibration, random_state=0)
    one, other = (
        model.backtest(s, test_size=100).forecasts.drop(columns="outcome") for s in (y, changed)
    )
    is_earlier = one.index - pd.to_timedelta(one.horizon, "h") < y.index[first_changed]
    assert_frame_equal(one[is_earlier], other[is_earlier], check_exact=True)
    assert not one[~is_earlier].equals(other[~is_earlier])


@pytest.mark.parametrize("name", ["boosted", "conformal", "forest", "linear", "neural"])
def test_any_model_works_inside_and_can_be_saved(name, tmp_path):
    y = hourly(400).tz_localize("Europe/Paris")
    model = forecaster(model_named(name), horizon=2, lags=[1, 2]).fit(y[:-10])
    fr.save(model, tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert_frame_equal(loaded.update(y[-10:]).forecast(), model.update(y[-10:]).forecast())
    law = model.predict_distribution()
    assert law.quantile(0.5)[0] == pytest.approx(0.7 * y.iloc[-1], abs=0.8)
    assert_allclose(1 - law.cdf(law.quantile(0.8)), 0.2, atol=0.03)


def test_trend_season_and_a_known_feature_are_used():
    rng = np.random.default_rng(0)
    days = pd.date_range("2022-01-01", periods=607)
    X = pd.DataFrame({"offer": rng.choice(["none", "big"], 607, p=[0.8, 0.2])}, days)
    truth = 100 + 0.2 * np.arange(607) + 20 * (days.day_of_week == 5) + 30 * (X.offer == "big")
    y = truth + rng.normal(size=607)
    for estimator in None, make_pipeline(fr.RidgeQuantileRegressor()):
        model = QuantileForecaster(estimator, horizon=7, random_state=0).fit(y[:600], X[:600])
        assert_allclose(model.forecast(X[::-1])["q0.5"], truth[600:], atol=2.5)
    with pytest.raises(ValueError, match="fitted with X, and needs it for 7 steps"):
        model.forecast()
    with pytest.raises(ValueError, match="X has no row for 2023-08-30"):
        model.forecast(X[:-1])


def test_a_plain_array_has_steps_for_times():
    model = forecaster(make_pipeline(StandardScaler(), fr.RidgeQuantileRegressor()), lags=2)
    model.fit(np.arange(100.0)).update(100).update([101, 102])
    assert_array_equal(model.forecast().index, [103, 104, 105])
    assert_allclose(model.forecast()["q0.5"], [103, 104, 105], atol=1e-3)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    "freq",
    ["15min", "h", "D", "B", "W-MON", "MS", "ME", "QS-OCT", "YE", pd.DateOffset(months=1)],
    ids=str,
)
def test_order_and_absent_rows_shift_nothing(freq, zone):
    times = pd.date_range("2021-03-09", periods=153, freq=freq, tz=zone)
    y = pd.Series(hourly(150).to_numpy(), times[:150])
    y.iloc[[1, 4, 70, 71, 147]] = np.nan
    expected = forecaster().fit(y).forecast()
    assert_array_equal(expected.index, times[150:])
    with pytest.warns(UserWarning, match="5 of 150 steps"):
        shuffled = forecaster().fit(y.dropna().sample(frac=1, random_state=0)).forecast()
    assert_frame_equal(shuffled, expected)


def test_times_may_be_periods_text_or_years():
    y = hourly(60).to_numpy()
    months = pd.period_range("2020-01", periods=60, freq="M")
    expected = forecaster().fit(pd.Series(y, months)).forecast()
    assert_frame_equal(forecaster().fit(y, time=months.strftime("%Y-%m-01")).forecast(), expected)
    assert_array_equal(
        forecaster().fit(y, time=np.arange(1700, 2000, 5)).forecast().index, [2000, 2005, 2010]
    )


Y = hourly(100)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.concat([Y, Y[5:6]]), "2024-01-01 05:00:00 appears more than once"),
        (
            Y.rename({Y.index[7]: Y.index[7] + pd.Timedelta("1min")}),
            "07:01:00 is not a whole number of steps",
        ),
        (Y.rename({Y.index[7]: pd.Timestamp("2025-01-01")}), "too irregular"),
        (Y.rename({Y.index[7]: pd.Timestamp("2204-01-01")}), "too far"),
        (Y.rename({Y.index[7]: pd.NaT}), "missing in row 7"),
        (Y.reset_index(drop=True)[::-1], "shuffled whole numbers"),
        (Y.rename(lambda time: time.strftime("%d/%m/%Y %H")), "pd.to_datetime"),
        (Y[:12], "need at least 14 outcomes, and the series has 12"),
        (Y * np.nan, "series has 0"),
        (Y.where(Y < 1, np.inf), "infinite"),
    ],
)
def test_bad_series_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        forecaster().fit(y)


def test_an_update_must_move_forward():
    model = forecaster().fit(Y[:90])
    with pytest.raises(
        ValueError, match=r"already in the past\. The next step is 2024-01-04 18:00"
    ):
        model.update(Y[89:])
    with pytest.warns(UserWarning, match="5 of 10 steps"):
        assert model.update(Y[95:]).forecast().index[0] == Y.index[-1] + pd.Timedelta("1h")


def test_intervals_allow_for_a_stale_last_value():
    covered = []
    for seed in range(60):
        walk = np.random.default_rng(seed).normal(size=311).cumsum()
        ahead = forecaster(horizon=1).fit(walk[:300]).update([np.nan] * 10).forecast()
        covered.append(ahead.lower.item() <= walk[310] <= ahead.upper.item())
    assert np.mean(covered) > 0.8  # 0.4 if the gap were ignored


def test_polars_zones_and_compact_dates_are_kept():
    days = pd.date_range("2024-02-01", periods=103, tz="Europe/Paris")
    assert_array_equal(forecaster().fit(Y, time=pl.Series(days[:100])).forecast().index, days[100:])
    compact = days[:100].strftime("%Y%m%d").astype(int)
    assert_array_equal(
        forecaster().fit(Y, time=compact).forecast().index, days[100:].tz_localize(None)
    )
