"""The pinball loss, which the right quantile minimises."""

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.levels import weighted_quantiles


def pinball(residuals: Floats, levels: Floats | float) -> Floats:
    """The loss of each residual (observed minus predicted) at its level."""
    return np.asarray(residuals * (levels - (residuals < 0)))


def mean_pinball(y: Floats, predicted: Floats, levels: Floats, weights: Floats | None) -> float:
    """The mean over rows and levels; `predicted` has a column for each level."""
    losses = pinball(y[:, None] - predicted, levels).mean(axis=1)
    return float(np.average(losses, weights=weights))


def d2(y: Floats, predicted: Floats, levels: Floats, weights: Floats | None) -> float:
    """The share of pinball loss saved over predicting the quantiles of `y` for every row."""
    loss = mean_pinball(y, predicted, levels, weights)
    baseline = mean_pinball(y, weighted_quantiles(y, levels, weights), levels, weights)
    return 1 - loss / baseline if baseline else float(loss == 0)
