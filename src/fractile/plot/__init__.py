"""Plots. Each takes matplotlib axes as `ax`, or makes them, and returns them."""

from fractile.plot.diagnostics import (
    calibration,
    coverage_by_group,
    hit_rates,
    ordered_intervals,
    outcome_levels,
    residuals,
    sample_intervals,
    width_by_group,
)
from fractile.plot.effects import (
    coefficients,
    distributions,
    effect_curve,
    fluctuation,
    importance,
    partial_dependence,
    pinball_loss,
    quantile_curves,
)
from fractile.plot.series import backtest, forecast, score_by_horizon, value_at_risk

__all__ = [
    "backtest",
    "calibration",
    "coefficients",
    "coverage_by_group",
    "distributions",
    "effect_curve",
    "fluctuation",
    "forecast",
    "hit_rates",
    "importance",
    "ordered_intervals",
    "outcome_levels",
    "partial_dependence",
    "pinball_loss",
    "quantile_curves",
    "residuals",
    "sample_intervals",
    "score_by_horizon",
    "value_at_risk",
    "width_by_group",
]
