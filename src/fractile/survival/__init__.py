"""Quantiles of times that are censored: for some rows, all we know is that the event came later."""

from fractile.survival.censored import CensoredQuantileRegressor
from fractile.survival.forest import SurvivalForest
from fractile.survival.metrics import concordance, pinball

__all__ = ["CensoredQuantileRegressor", "SurvivalForest", "concordance", "pinball"]
