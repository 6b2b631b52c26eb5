"""The report on a forecaster."""

from typing import Any

import numpy as np
import pandas as pd

from fractile import plot
from fractile.core.text import number, percent
from fractile.evaluation.coverage import wilson_interval
from fractile.report.page import Finding, Listing, Section, picture, render
from fractile.report.verdict import coverage_finding
from fractile.timeseries.backtest import Backtest, forecast_rows

_MOST_ROWS = 200


def backtest_page(
    result: Backtest, forecast: pd.DataFrame | None = None, history: Any = None
) -> str:
    found = result.by_horizon()
    observed, n_steps = (
        np.average(found.coverage, weights=found.n_forecasts),
        found.n_forecasts.max(),
    )
    # Forecasts of the same step tend to miss together, so each step counts once.
    low, high = map(float, wilson_interval(np.array(observed), np.array(n_steps, float)))
    first, last, weakest = found.index[0], found.index[-1], found.coverage.idxmin()
    findings = [
        coverage_finding(
            result.nominal, float(observed), low, high, f"the outcomes over {n_steps:,} past steps"
        ),
        Finding(
            "How wide are the ranges?",
            f"{number(found.width[first])}, one step ahead",
            f"At {last} steps ahead they are {number(found.width[last])} wide."
            if last > first
            else "",
        ),
        Finding(
            "Where are they weakest?",
            f"At horizon {weakest}",
            f"They held {percent(found.coverage[weakest])} of outcomes there.",
        ),
    ]
    pictures = [
        *(
            picture(f"The latest forecasts at horizon {k}.", plot.backtest, result, k)
            for k in dict.fromkeys([first, last])
        ),
        picture("Coverage by horizon.", plot.score_by_horizon, result, "coverage"),
        picture("Width by horizon.", plot.score_by_horizon, result, "width"),
    ]
    text = "Each past step was forecast from what was known before it."
    sections = [
        Section("Backtest", text, pictures, [Listing("", result._rows()[: 1 + _MOST_ROWS])])
    ]
    if forecast is not None:
        fan = picture("The next steps.", plot.forecast, forecast, history)
        sections.insert(
            0, Section("Forecast", "", [fan], [Listing("", forecast_rows(forecast[:_MOST_ROWS]))])
        )
    return render(f"Forecast of {result.target}", f"Judged {result._span()}.", findings, sections)
