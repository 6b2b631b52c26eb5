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
from fractile.plot.fits import cluster_curves, robust_set, varying_coefficient
from fractile.plot.series import backtest, forecast, score_by_horizon, value_at_risk
from fractile.plot.special import growth_chart, joint_curves, records, screening, survival_curves

__all__ = [
    "backtest",
    "calibration",
    "cluster_curves",
    "coefficients",
    "coverage_by_group",
    "distributions",
    "effect_curve",
    "fluctuation",
    "forecast",
    "growth_chart",
    "hit_rates",
    "importance",
    "joint_curves",
    "ordered_intervals",
    "outcome_levels",
    "partial_dependence",
    "pinball_loss",
    "quantile_curves",
    "records",
    "residuals",
    "robust_set",
    "sample_intervals",
    "score_by_horizon",
    "screening",
    "survival_curves",
    "value_at_risk",
    "varying_coefficient",
    "width_by_group",
]
