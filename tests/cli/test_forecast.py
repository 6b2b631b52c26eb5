import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fractile.timeseries import QuantileForecaster

FORECAST = "forecast sales.csv --time date --target demand --horizon 3"


@pytest.fixture
def sales(run):
    rng = np.random.default_rng(0)
    price = rng.integers(5, 10, 203)
    demand = np.append(200 - 10 * price[:200] + rng.integers(9, size=200), [np.nan] * 3)
    days = pd.date_range("2024-01-01", periods=203, name="date")
    sales = pd.DataFrame({"price": price, "demand": demand}, days)
    sales[::-1].to_csv("sales.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    return sales


def test_it_gives_what_the_library_gives(run, sales):
    model = QuantileForecaster(horizon=3, random_state=0).fit(
        sales.demand[:200], sales[["price"]][:200]
    )
    assert "2024-07-21" in run(f"{FORECAST} --features price -o out.csv").out
    assert_allclose(pd.read_csv("out.csv", index_col="time"), model.forecast(sales[["price"]]))

    printed = json.loads(run(f"{FORECAST} --backtest --json --lags 1,7").out)
    expected = model.set_params(lags=[1, 7]).backtest(sales.demand[:200]).by_horizon()
    assert_allclose([row["width"] for row in printed], expected.width)


def test_mistakes_are_named(run, sales):
    assert "needs a row for 2024-07-22" in run(f"{FORECAST}0 --features price").error
    assert "--lags takes" in run(f"{FORECAST} --lags many").error
    assert "more than once" in run(FORECAST.replace("date", "price")).error


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.date_range(end="2024-04-30", periods=60, tz="Europe/Paris"), "2024-05-01 "),
        (
            pd.date_range(end="2024-04-30", periods=60, freq="h", tz="Asia/Tokyo"),
            "2024-04-30 01:00:00+09:00",
        ),
        (pd.period_range(end="2024-04", periods=60, freq="M").strftime("%b %Y"), "2024-05-01 "),
        (pd.period_range(end="2024Q1", periods=60, freq="Q"), "2024-04-01 "),
    ],
)
def test_the_next_step_is_in_the_files_own_time(run, times, expected):
    pd.DataFrame({"date": times, "demand": np.sin(range(60))}).to_csv("sales.csv", index=False)
    assert run(FORECAST).out.splitlines()[1].startswith(expected)
