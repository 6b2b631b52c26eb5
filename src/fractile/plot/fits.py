"""Plots of fits with instruments, clusters or varying coefficients."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import chdtri

from fractile.core.arrays import evenly_spaced
from fractile.core.columns import as_labels
from fractile.plot import style
from fractile.regression.formula import apply_formula, left_side
from fractile.regression.frames import as_frame
from fractile.regression.instruments.result import InstrumentedFit
from fractile.regression.mixed.result import MixedFit
from fractile.regression.result import QuantileFit
from fractile.regression.varying import VaryingFit

_MOST_CLUSTERS, _MOST_POINTS, _N_STEPS = 30, 3_000, 80


def robust_set(fit: InstrumentedFit, quantile: float | None = None, ax: Axes | None = None) -> Axes:
    """The test behind `robust_sets`, against trial effects. Those below the line are in the set."""
    sets, k, ax = fit.robust_sets(), fit._position(quantile), style.axes(ax)
    effects, statistics = fit.profiles[k, :, 3:-3]  # the outermost stand for infinity
    critical = chdtri(fit.n_instruments, 1 - fit.confidence)
    near = np.flatnonzero(statistics <= max(4 * critical, 2 * statistics.min()))
    shown = slice(max(near[0] - 1, 0), near[-1] + 2)
    ax.plot(effects[shown], statistics[shown], color=style.BLUE, label="Score statistic")
    ax.axhline(critical, color=style.RED, linestyle="--", label="Critical value")
    pieces = sets[sets["quantile"] == fit.quantiles[k]].dropna().to_numpy()[:, 1:]
    for j, ends in enumerate(pieces.clip(*effects[shown][[0, -1]])):
        ax.axvspan(*ends, **style.BAND, label=None if j else f"{100 * fit.confidence:g}% set")
    ax.set_ylim(0)
    name = f"Effect of {style.label(fit.endogenous[0])} at level {fit.quantiles[k]:g}"
    return style.finish(ax, name, "Chi-square")


def varying_coefficient(fit: VaryingFit, term: str | None = None, ax: Axes | None = None) -> Axes:
    """A coefficient, by default the first slope, against the index, with pointwise bands."""
    curves, ax = fit.curves(), style.axes(ax)
    names = list(dict.fromkeys(curves.term))
    term = term or next((name for name in names if name != "Intercept"), "Intercept")
    if term not in names:
        raise ValueError(f"{term!r} is not among the varying terms, {names}.")
    by_level = curves[curves.term == term].groupby("quantile")
    for (level, curve), look in zip(by_level, style.line_styles(), strict=False):
        ends = curve["index"], curve.conf_low, curve.conf_high
        ax.fill_between(*ends, color=look["color"], alpha=0.15, linewidth=0)
        ax.plot(curve["index"], curve.estimate, **look, label=f"Quantile {level:g}")
    return style.finish(ax, style.label(fit.index.terms[0]), f"Coefficient of {style.label(term)}")


def cluster_curves(fit: QuantileFit, data: Any, feature: str, ax: Axes | None = None) -> Axes:
    """Outcomes against one feature, with the fitted quantiles of a mixed or nonlinear fit.

    With random effects, the thin lines are up to 30 clusters' own curves at the middle level, and
    the thick ones the quantiles over all clusters. Other columns are as in a cluster's first row.
    """
    table, ax = as_frame(data), style.axes(ax)
    _, (_, rows), y = apply_formula(f"{left_side(fit.text)} ~ 1", table, {}, [])
    table = as_frame(table, tuple(dict.fromkeys([feature, *fit.columns]))).iloc[rows]
    table, y = table.dropna(), y[table.notna().all(axis=1)]
    shown = evenly_spaced(len(y), _MOST_POINTS)
    ax.scatter(table[feature].iloc[shown], y[shown], 8, style.GREY, linewidths=0, alpha=0.5)

    def along(rows: pd.DataFrame) -> tuple[Any, Any]:
        grid = np.linspace(rows[feature].min(), rows[feature].max(), _N_STEPS)
        predicted = fit.predict(rows.iloc[[0] * _N_STEPS].assign(**{feature: grid}))
        return grid, predicted.estimate.to_numpy().reshape(_N_STEPS, -1)

    if isinstance(fit, MixedFit):
        clusters, middle = (
            as_labels(table[fit.random.groups])[0],
            np.abs(fit.quantiles - 0.5).argmin(),
        )
        for j, cluster in enumerate(evenly_spaced(clusters.max() + 1, _MOST_CLUSTERS)):
            grid, curves = along(table[clusters == cluster])
            name = None if j else f"Each cluster's {fit.quantiles[middle]:g}"
            ax.plot(grid, curves[:, middle], color=style.SKY, linewidth=0.7, alpha=0.8, label=name)
        if not any(fit.random.groups in part.columns for part in fit._inputs):
            table = table.drop(columns=fit.random.groups)
    grid, curves = along(table)
    for level, curve, look in zip(fit.quantiles, curves.T, style.line_styles(), strict=False):
        ax.plot(grid, curve, **look, linewidth=2, label=f"Quantile {level:g}")
    has_others = any(name != feature for part in fit._inputs for name in part.columns)
    held = " (thick curves: other columns as in the first row)" if has_others else ""
    return style.finish(ax, style.label(feature) + held, style.label(left_side(fit.text)))
