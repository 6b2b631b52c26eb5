"""Plots for censored times, growth charts, screening and joint laws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats, evenly_spaced
from fractile.core.intake import read_target
from fractile.core.text import name_of
from fractile.core.wrappers import final_model, predict_distribution
from fractile.distortions import Joint, Records
from fractile.models.growth_chart import GrowthChart, ordinal
from fractile.models.screen import QuantileScreen
from fractile.plot import style
from fractile.survival import SurvivalForest
from fractile.survival.base import SurvivalModel

_MOST_POINTS, _MOST_NAMED = 3_000, 5
_BANDS = (0.05, 0.25, 0.5, 0.75, 0.95)


def survival_curves(
    model: Any,
    X: Any,
    labels: Sequence[str] | None = None,
    hazard: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The survival curves of a few rows, or their cumulative hazards, until follow-up ends."""
    predicted, ax = predict_distribution(model, X), style.axes(ax)
    names, inner = style.row_labels(len(predicted), labels), final_model(model)
    if not isinstance(inner, SurvivalModel):
        raise TypeError(f"Expected a model from fractile.survival, but got {inner!r}.")
    times = np.union1d(0, inner.times_[evenly_spaced(len(inner.times_), 500)])
    if hazard and isinstance(model, SurvivalForest):
        curves = model.predict_cumulative_hazard(X, times)
    else:
        survival = 1 - predicted.cdf(times[None])
        curves = -np.log(np.where(survival > 0, survival, np.nan)) if hazard else survival
    for name, curve, look in zip(names, curves, style.line_styles(), strict=False):
        ax.step(times, curve, where="post", **look, label=style.label(name))
    ax.set_ylim(0, None if hazard else 1.02)
    return style.finish(ax, "Time", "Cumulative hazard" if hazard else "Chance of lasting longer")


def growth_chart(chart: GrowthChart, X: Any, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """One child's measurements on the chart for that child."""
    ages, charts = chart._locate(chart.schema_.encode(chart._table(X), "GrowthChart", 1))
    if len(set(charts)) != 1:
        raise ValueError("Pass the rows of one child, which share their categories.")
    centiles, ax = chart.charts_[charts[0]], style.axes(ax)
    grid = np.interp(np.linspace(1e-9, 1 - 1e-9, 400), [0, 1], centiles.ages())
    curves = centiles.at(grid).T
    ax.fill_between(grid, curves[0], curves[-1], color=style.SKY, alpha=0.15, linewidth=0)
    for level, curve in zip(chart._levels(), curves, strict=True):
        ax.plot(grid, curve, color=style.BLUE, linewidth=1.6 if level == 0.5 else 0.7)
        ax.annotate(
            ordinal(level),
            (grid[-1], curve[-1]),
            (3, 0),
            textcoords="offset points",
            va="center",
            fontsize="xx-small",
        )
    order = np.argsort(ages)
    ax.plot(
        ages[order], read_target(np.ravel(y), len(ages))[order], "o-", color=style.RED, markersize=4
    )
    age = next(feature.name for feature in chart.schema_.features if feature.kind != "category")
    names = (
        style.label(age if chart.schema_.by_name else "Age"),
        style.label(name_of(y, "Measurement")),
    )
    return style.finish(ax, *names, has_legend=False)


def screening(screen: QuantileScreen, ax: Axes | None = None) -> Axes:
    """Every feature's best score, in order. Real effects stand above the slope of the noise."""
    scores, ax = screen.scores_.max(axis=1), style.axes(ax)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    places, is_kept = np.arange(1, len(order) + 1), screen.get_support()[order]
    ax.plot(
        places[~is_kept],
        scores[order][~is_kept],
        ".",
        color=style.GREY,
        markersize=2,
        label="Dropped",
        rasterized=True,
    )
    ax.plot(
        places[is_kept], scores[order][is_kept], "o", color=style.BLUE, markersize=4, label="Kept"
    )
    for place, j in zip(places, order[:_MOST_NAMED], strict=False):
        name = style.label(screen.schema_.features[j].name)
        ax.annotate(
            name,
            (place, scores[j]),
            (2, 4),
            textcoords="offset points",
            rotation=60,
            fontsize="x-small",
        )
    ax.set_xscale("log")
    ax.margins(y=0.1)
    return style.finish(ax, "Rank", "Share of the loss removed")


def joint_curves(joint: Joint, x: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Pairs, with the median of y given x and its 50% and 90% bands."""
    first, ax = read_target(x), style.axes(ax)
    grid, shown = (
        np.linspace(first.min(), first.max(), 200),
        evenly_spaced(len(first), _MOST_POINTS),
    )
    _bands(ax, grid, joint.predict_quantiles(grid, _BANDS))
    ax.scatter(
        first[shown], read_target(y, len(first))[shown], 8, style.GREY, linewidths=0, alpha=0.6
    )
    return style.finish(ax, style.label(name_of(x, "x")), style.label(name_of(y, "y")))


def records(model: Records, values: ArrayLike, n_ahead: int = 3, ax: Axes | None = None) -> Axes:
    """The record highs so far, and the bands of those to come."""
    highs, ax = np.unique(np.maximum.accumulate(read_target(values))), style.axes(ax)
    later = [Records(model.law, k + 1).predict_quantiles(highs[-1], _BANDS) for k in range(n_ahead)]
    _bands(
        ax,
        len(highs) + np.arange(n_ahead + 1.0),
        np.vstack([np.full(len(_BANDS), highs[-1]), *later]),
    )
    ax.plot(range(1, len(highs) + 1), highs, "o-", color=style.GREY, label="Records")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return style.finish(ax, "Record number", style.label(name_of(values, "Value")))


def _bands(ax: Axes, x: Floats, table: Floats) -> None:
    ax.fill_between(x, table[:, 0], table[:, 4], **style.BAND, label=style.interval_label(0.9))
    ax.fill_between(
        x, table[:, 1], table[:, 3], color=style.SKY, linewidth=0, label=style.interval_label(0.5)
    )
    ax.plot(x, table[:, 2], color=style.BLUE, label="Median")
