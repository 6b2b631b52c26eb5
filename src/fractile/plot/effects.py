"""Plots of what a model says: how the features move each quantile."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import kolmogi

from fractile.core.distribution import Distribution
from fractile.core.intake import read_target
from fractile.core.levels import check_levels
from fractile.core.loss import pinball
from fractile.core.text import name_of
from fractile.core.wrappers import predict_distribution
from fractile.evaluation.effects import DistributionComparison, largest_gap
from fractile.evaluation.scenarios import Rows
from fractile.plot import style
from fractile.regression.hypotheses import fluctuation_path
from fractile.regression.linear_fit import LinearFit
from fractile.regression.result import QuantileFit

_MOST_POINTS, _MOST_FEATURES = 3_000, 10


def quantile_curves(
    model: Any,
    X: Any,
    y: ArrayLike,
    feature: str | int | None = None,
    quantiles: ArrayLike = (0.1, 0.5, 0.9),
    *,
    coverage: float | None = 0.9,
    truth: Callable[[Any, float], ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Outcomes against one feature, by default the first, with the model's curves and interval.

    Other features are held at their median or commonest category. For a simulation,
    `truth(values, level)` adds the true curves.
    """
    rows, levels = Rows(X, _MOST_POINTS), np.unique(check_levels(quantiles))
    column = rows.used_by(model)[0] if feature is None else rows.find(feature)
    grid, x = rows.values(column, 150), rows.frame.iloc[:, column]
    is_shown = x.isin(grid) if _is_text(grid) else x.notna()
    x, outcomes = x[is_shown], read_target(y, rows.n_given)[rows.positions][is_shown]
    table = rows.native(rows.typical().iloc[[0] * len(grid)], column, grid.array)
    predicted, ax, places = predict_distribution(model, table), style.axes(ax), _places(grid)

    if coverage is not None:
        ax.fill_between(
            places,
            *predicted.interval(coverage).T,
            **style.BAND,
            label=style.interval_label(coverage),
        )
    ax.scatter(_places(x), outcomes, 8, style.GREY, linewidths=0, alpha=0.45)
    for level, curve, look in zip(
        levels, predicted.quantile(levels).T, style.line_styles(), strict=False
    ):
        ax.plot(places, curve, **look, label=f"Quantile {level:g}")
        if truth:
            ax.plot(
                places,
                truth(grid.to_numpy(), level),
                "k",
                linewidth=0.8,
                label="Truth" if level == levels[0] else None,
            )
    if x.dtype.kind in "fiu" and x.nunique() > 1:
        line = np.polynomial.Polynomial.fit(x.to_numpy(float), outcomes, 1)
        ax.plot(places, line(grid.to_numpy(float)), "k:", linewidth=1, label="Least squares")
    if _is_text(grid):
        ax.tick_params("x", labelrotation=90, labelsize="x-small")
    held = " (curves: other features typical)" if len(rows.used_by(model)) > 1 else ""
    return style.finish(ax, style.label(rows.names[column]) + held, style.label(name_of(y)))


def coefficients(fit: QuantileFit, term: str | None = None, ax: Axes | None = None) -> Axes:
    """A coefficient, by default the first slope, against the level and beside least squares'."""
    term = term or next((name for name in fit.terms if name != "Intercept"), "Intercept")
    position, ax, tidy = fit._term_positions(term)[0], style.axes(ax), fit.tidy()
    _curve_with_band(
        ax, tidy[tidy.term == term], "estimate", f"{100 * fit.confidence:g}% confidence"
    )
    if isinstance(fit, LinearFit) and fit.training:  # which a saved fit lacks
        ax.axhline(
            fit.training[0].least_squares[position],
            color=style.RED,
            linestyle=":",
            label="Least squares",
        )
    return style.finish(ax, "Level", f"Coefficient of {style.label(term)}")


def effect_curve(result: DistributionComparison, ax: Axes | None = None) -> Axes:
    """The result of `compare_distributions`, with its band."""
    ax = style.axes(ax)
    _curve_with_band(ax, result.effects, "effect", "Band for all levels")
    ax.axhline(0, **style.REFERENCE)
    return style.finish(ax, "Level", "Quantile of a less that of b")


def distributions(
    predicted: Distribution,
    labels: Sequence[str] | None = None,
    density: bool = False,
    target: str = "Outcome",
    ax: Axes | None = None,
) -> Axes:
    """Distribution functions or densities of a few rows. For two, the largest gap is marked."""
    names = style.row_labels(len(predicted), labels)
    ax, ends = style.axes(ax), predicted._finite().quantile([0.005, 0.995])
    values = np.linspace(ends.min(), ends.max(), 41 if density else 400)
    for name, shares, look in zip(
        names, predicted.cdf(values[None]), style.line_styles(), strict=False
    ):
        if density:
            ax.plot(
                values[1:] / 2 + values[:-1] / 2,
                np.diff(shares) / (np.diff(values) + 1e-300),
                **look,
                label=style.label(name),
            )
        else:
            ax.plot(values, shares, **look, label=style.label(name))
    if density:
        ax.set_yticks([])
    elif len(predicted) == 2:
        distance, location = largest_gap(predicted)
        first, second = predicted.cdf(location)
        ax.vlines(location, first, second, "k", label=f"Largest gap, {distance:.2f}")
    return style.finish(
        ax, style.label(target), "Density" if density else "Probability at or below"
    )


def importance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The ten leading features of `permutation_importance`. Pass `table[["width"]]` for widths."""
    table = table.drop(columns="width", errors="ignore") if table.shape[1] > 1 else table
    table, ax = (
        table.iloc[np.argsort(-table.sum(axis=1), kind="stable")[:_MOST_FEATURES]],
        style.axes(ax),
    )
    height = 0.8 / table.shape[1]
    for k, (name, look) in enumerate(zip(table, style.line_styles(), strict=False)):
        ax.barh(
            np.arange(len(table)) - 0.4 + (k + 0.5) * height,
            table[name],
            height,
            color=look["color"],
            label=_level_label(name),
        )
    ax.set_yticks(range(len(table)), list(map(style.label, table.index)), fontsize="small")
    ax.set_ylim(len(table) - 0.5, -0.5)
    is_width = list(table) == ["width"]
    return style.finish(
        ax, f"{'Change in width' if is_width else 'Rise in loss'} when shuffled", "", not is_width
    )


def partial_dependence(
    table: pd.DataFrame, target: str = "Outcome", ax: Axes | None = None
) -> Axes:
    """The result of `fractile.partial_dependence`."""
    ax, is_text = style.axes(ax), _is_text(table.index)
    for name, look, marker in zip(
        table, style.line_styles(), itertools.cycle("vo^sD"), strict=False
    ):
        if is_text:
            ax.plot(
                table[name],
                range(len(table)),
                marker,
                color=look["color"],
                label=_level_label(name),
            )
        else:
            ax.plot(table.index, table[name], **look, label=_level_label(name))
    names = style.label(table.index.name), style.label(target)
    if is_text:
        ax.set_yticks(range(len(table)), list(map(style.label, table.index)), fontsize="x-small")
    return style.finish(ax, *(names[::-1] if is_text else names), True)


def fluctuation(
    fit: LinearFit,
    order: str | ArrayLike | None = None,
    quantile: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The path behind `fit.fluctuation_test`. Crossing the line rejects a stable equation at 5%."""
    keys, sizes = fluctuation_path(*fit._ordered_at(order, quantile))
    critical = kolmogi(1 - 0.95 ** (1 / fit.to_terms.shape[1]))
    # The peak of each stretch, so that thinning cannot hide a crossing.
    stretches = np.array_split(np.arange(len(sizes)), min(len(sizes), _MOST_POINTS))
    peaks, ax = [rows[sizes[rows].argmax()] for rows in stretches], style.axes(ax)
    ax.plot(keys[peaks], sizes[peaks], color=style.BLUE, linewidth=1, label="Largest running sum")
    ax.axhline(critical, color=style.RED, linestyle="--", label="5% critical value")
    return style.finish(
        ax, style.label(order if isinstance(order, str) else "Row"), "Standard units"
    )


def pinball_loss(quantiles: ArrayLike = (0.1, 0.5, 0.9), ax: Axes | None = None) -> Axes:
    """What each level charges for predicting too low or too high."""
    ax, excess = style.axes(ax), np.array([-1.0, 0, 1])
    for level, look in zip(check_levels(quantiles), style.line_styles(), strict=False):
        ax.plot(excess, pinball(-excess, level), **look, label=f"Level {level:g}")
    return style.finish(ax, "Prediction less outcome", "Loss")


def _curve_with_band(ax: Axes, table: pd.DataFrame, column: str, band: str) -> None:
    levels, ends = table["quantile"], (table.conf_low, table.conf_high)
    if len(table) > 1:
        ax.fill_between(levels, *ends, **style.BAND, label=band)
    else:
        ax.vlines(levels, *ends, style.SKY, linewidth=4, label=band)
    ax.plot(levels, table[column], "o-", markersize=4, color=style.BLUE, label="Estimate")
    ax.set_xlim(0, 1)


def _is_text(values: Any) -> bool:
    return bool(
        values.dtype == "category" or pd.api.types.infer_dtype(values) in ("string", "boolean")
    )


def _places(values: pd.Series) -> Any:
    return list(map(style.label, values)) if _is_text(values) else values.to_numpy()


def _level_label(name: object) -> str:
    return style.label(str(name).replace("q0.", "Quantile 0."))
