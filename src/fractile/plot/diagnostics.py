"""Plots of an `Evaluation`: can the intervals be trusted?"""

import numpy as np
from matplotlib.axes import Axes

from fractile.core.arrays import Floats, effective_size
from fractile.evaluation.coverage import Coverage, wilson_interval
from fractile.evaluation.result import Evaluation
from fractile.plot import style

_MOST_POINTS, _MOST_GROUPS = 1_500, 15


def calibration(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Observed against nominal coverage. A calibrated model follows the diagonal."""
    ax, (nominal, observed) = (
        style.axes(ax),
        np.reshape(list(result.calibration.items()), (-1, 2)).T,
    )
    ax.plot([0.45, 1], [0.45, 1], **style.REFERENCE, label="Exact")
    _rates(ax, nominal, observed, result)
    ax.plot(
        result.nominal,
        result.coverage.observed,
        "D",
        color=style.ORANGE,
        zorder=4,
        label=style.interval_label(result.nominal),
    )
    return _in_percent(style.finish(ax, "Coverage asked for", "Coverage observed"))


def hit_rates(result: Evaluation, ax: Axes | None = None) -> Axes:
    """The share of outcomes at or below each quantile, against its level."""
    ax = style.axes(ax)
    ax.plot([0, 1], [0, 1], **style.REFERENCE, label="Exact")
    levels, rates = np.transpose(list(result.hit_rates.items()))
    _rates(ax, levels, rates, result)
    return _in_percent(style.finish(ax, "Level", "Outcomes at or below the quantile"))


def outcome_levels(result: Evaluation, ax: Axes | None = None) -> Axes:
    """A histogram of the levels at which outcomes fell. A U means too narrow, a hump too wide."""
    ax, (levels, rates) = style.axes(ax), np.transpose([(0, 0), *result.hit_rates.items(), (1, 1)])
    ax.stairs(np.diff(rates) / np.diff(levels), levels, fill=True, color=style.SKY)
    ax.axhline(1, **style.REFERENCE, label="Exact")
    return style.finish(ax, "Level of the outcome in its distribution", "Density")


def coverage_by_group(result: Evaluation, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Coverage for each fifth of the predictions, or each group of a column given to `evaluate`."""
    ax, groups = _by_group(result, by, ax)
    low, observed, high = (_each(groups, name) for name in ("low", "observed", "high"))
    errors = np.clip([observed - low, high - observed], 0, None)
    ax.errorbar(
        observed,
        np.arange(len(groups)),
        xerr=errors,
        fmt="o",
        color=style.BLUE,
        label="Observed, 95% confidence",
    )
    ax.axvline(result.nominal, **style.REFERENCE, label="Asked for")
    style.in_percent(ax.xaxis)
    return style.finish(ax, "Coverage", _group_title(result, by))


def width_by_group(result: Evaluation, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Mean width for the same groups: as a share of the prediction, if all are positive."""
    ax, groups = _by_group(result, by, ax)
    is_relative = result.coverage.relative_width is not None
    ax.barh(
        np.arange(len(groups)),
        _each(groups, "relative_width" if is_relative else "width"),
        0.6,
        color=style.SKY,
    )
    if is_relative:
        style.in_percent(ax.xaxis)
    return style.finish(
        ax, "Width over prediction" if is_relative else "Width", _group_title(result, by), False
    )


def ordered_intervals(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Rows in order of their prediction, each with its interval and outcome."""
    ax, rows = style.axes(ax), result.rows.across_predictions(400)
    ranks = (np.arange(len(rows.y)) + 0.5) / len(rows.y)
    ax.fill_between(
        ranks,
        rows.lower,
        rows.upper,
        step="mid",
        **style.BAND,
        label=style.interval_label(result.nominal),
    )
    style.outcomes(ax, ranks, rows.y, rows.is_covered)
    style.in_percent(ax.xaxis)
    return style.finish(
        ax, "Rows, from the lowest prediction to the highest", style.label(result.target)
    )


def sample_intervals(result: Evaluation, log: bool = False, ax: Axes | None = None) -> Axes:
    """Intervals and outcomes against the prediction, for 50 rows from across its range."""
    ax, rows, name = style.axes(ax), result.rows.across_predictions(50), style.label(result.target)
    ax.vlines(
        rows.prediction,
        rows.lower,
        rows.upper,
        style.SKY,
        linewidth=2,
        label=style.interval_label(result.nominal),
    )
    style.outcomes(ax, rows.prediction, rows.y, rows.is_covered)
    if log:
        ax.set(xscale="log", yscale="log")
    return style.finish(ax, f"Predicted {name}", name)


def residuals(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Outcomes and intervals less the prediction, against the prediction."""
    ax, rows = style.axes(ax), result.rows.across_predictions(_MOST_POINTS)
    ax.vlines(
        rows.prediction,
        rows.lower - rows.prediction,
        rows.upper - rows.prediction,
        style.SKY,
        linewidth=1,
        alpha=0.3,
        label=style.interval_label(result.nominal),
    )
    ax.axhline(0, **style.REFERENCE)
    style.outcomes(ax, rows.prediction, rows.y - rows.prediction, rows.is_covered)
    return style.finish(ax, f"Predicted {style.label(result.target)}", "Outcome less prediction")


def _rates(ax: Axes, levels: Floats, rates: Floats, result: Evaluation) -> None:
    low, high = wilson_interval(rates, np.array(effective_size(result.rows.weights), float))
    errors = np.clip([rates - low, high - rates], 0, None)
    ax.errorbar(levels, rates, errors, fmt="o", markersize=4, color=style.BLUE, label="Observed")


def _in_percent(ax: Axes) -> Axes:
    style.in_percent(ax.xaxis)
    style.in_percent(ax.yaxis)
    return ax


def _by_group(result: Evaluation, by: str | None, ax: Axes | None) -> tuple[Axes, list[Coverage]]:
    if by is not None and by not in result.by_column:
        raise ValueError(f"This evaluation has no groups by {by!r}. Pass by={by!r} to evaluate.")
    ax, groups = (
        style.axes(ax),
        (result.by_prediction if by is None else result.by_column[by]).largest(_MOST_GROUPS),
    )
    ax.set_yticks(range(len(groups)), list(map(style.label, groups)), fontsize="small")
    ax.set_ylim(len(groups) - 0.5, -0.5)
    return ax, list(groups.values())


def _each(groups: list[Coverage], name: str) -> Floats:
    return np.array([getattr(group, name) for group in groups])


def _group_title(result: Evaluation, by: str | None) -> str:
    return f"Predicted {style.label(result.target)}" if by is None else style.label(by)
