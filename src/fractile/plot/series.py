"""Plots over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fractile.core.arrays import evenly_spaced
from fractile.core.intake import read_target
from fractile.core.text import name_of
from fractile.plot import style
from fractile.timeseries import Backtest

_MOST_POINTS, _STEPS_SHOWN = 5_000, 300


def forecast(table: pd.DataFrame, history: Any = None, ax: Axes | None = None) -> Axes:
    """The result of `QuantileForecaster.forecast` as a fan, after the end of the series so far."""
    ax = style.axes(ax)
    if history is not None:
        recent = _as_series(history).sort_index().iloc[-max(4 * len(table), 50) :]
        ax.plot(recent.index, recent, color=style.GREY, linewidth=1, label="Outcome")
    _fan(ax, table, None)
    return style.finish(ax, "", style.label(name_of(history)))


def backtest(result: Backtest, horizon: int = 1, ax: Axes | None = None) -> Axes:
    """The last 300 forecasts made this many steps ahead, with their outcomes."""
    rows = result.forecasts[result.forecasts.horizon == horizon].iloc[-_STEPS_SHOWN:]
    if rows.empty:
        raise ValueError(
            f"horizon must be from 1 to {result.forecasts.horizon.max()}, not {horizon}."
        )
    ax = style.axes(ax)
    _fan(ax, rows[["lower", "upper"]], result.nominal)
    is_covered = rows.outcome.between(rows.lower, rows.upper).to_numpy()
    style.outcomes(ax, rows.index, rows.outcome, is_covered)
    return style.finish(ax, "", style.label(result.target))


def score_by_horizon(
    result: Backtest, score: str = "interval_score", ax: Axes | None = None
) -> Axes:
    """Any column of `result.by_horizon()`, against the horizon."""
    scores, ax = result.by_horizon(), style.axes(ax)
    if score not in scores:
        raise ValueError(f"score must be one of {', '.join(scores)}, not {score!r}.")
    ax.plot(scores.index, scores[score], "o-", markersize=4, color=style.BLUE)
    if score == "coverage":
        ax.axhline(result.nominal, **style.REFERENCE)
        style.in_percent(ax.yaxis)
        ax.set_ylim(min(scores.coverage.min(), result.nominal) - 0.1, 1.005)
    else:
        ax.set_ylim(0, 1.1 * scores[score].max() or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return style.finish(ax, "Steps ahead", score.replace("_", " ").capitalize(), False)


def value_at_risk(returns: ArrayLike, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Returns with their forecast quantiles, and the hits that fell below them."""
    series, ax = _as_series(returns), style.axes(ax)
    quantiles = read_target(predicted, len(series))
    shown, hits = evenly_spaced(len(series), _MOST_POINTS), series[series < quantiles]
    hits = hits.iloc[evenly_spaced(len(hits), _MOST_POINTS)]
    ax.scatter(series.index[shown], series.iloc[shown], 4, style.GREY, linewidths=0, label="Return")
    ax.plot(series.index[shown], quantiles[shown], color=style.BLUE, linewidth=1, label="Quantile")
    ax.scatter(hits.index, hits, 24, style.RED, marker="x", linewidths=1, label="Hit")
    return style.finish(ax, "", style.label(name_of(returns, "Return")))


def _fan(ax: Axes, table: pd.DataFrame, coverage: float | None) -> None:
    if len(table) > 1:
        ax.fill_between(
            table.index,
            table.lower,
            table.upper,
            **style.BAND,
            label=style.interval_label(coverage),
        )
    else:
        ax.vlines(table.index, table.lower, table.upper, style.SKY, linewidth=4, label="Interval")
    names = [name for name in table if name.startswith("q0.")]
    for name, look in zip(names, style.line_styles(), strict=False):
        ax.plot(
            table.index,
            table[name],
            **look,
            marker="o" * (len(table) == 1),
            label=f"Quantile {name[1:]}",
        )


def _as_series(values: Any) -> pd.Series:
    series = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values, float))
    return series.to_timestamp() if isinstance(series.index, pd.PeriodIndex) else series
