"""Forecasts with intervals that keep their coverage over time, and value at risk."""

from fractile.timeseries.backtest import Backtest
from fractile.timeseries.caviar import CAViaR
from fractile.timeseries.forecaster import QuantileForecaster
from fractile.timeseries.grey import QuantileGreyModel
from fractile.timeseries.value_at_risk import VaRBacktest, backtest_var

__all__ = [
    "Backtest",
    "CAViaR",
    "QuantileForecaster",
    "QuantileGreyModel",
    "VaRBacktest",
    "backtest_var",
]
