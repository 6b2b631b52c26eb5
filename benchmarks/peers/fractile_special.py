"""The twin of `special.R`."""

import numpy as np

import fractile as fr
from fractile.survival import CensoredQuantileRegressor, SurvivalForest
from fractile.survival.outcomes import kaplan_meier


def named(X):
    return {f"x{j + 1}": column for j, column in enumerate(X.T)}


def fit(X, y, job, quantiles):
    if job == "curve":
        return fr.nonlinear_quantreg("y ~ logistic(x1)", named(X) | {"y": y}, quantiles)
    if job == "splines":
        return fr.varying_quantreg(
            "y ~ x2 + x3", named(X) | {"y": y}, quantiles, index="x1", n_knots=3
        )
    if job == "one_curve":
        return kaplan_meier(y, X[:, -1] == 1, np.ones(len(y)))
    if job == "forest":
        model = SurvivalForest(100, min_samples_leaf=15, max_features=3, random_state=0)
    else:
        model = CensoredQuantileRegressor(fr.LinearQuantileRegressor(quantiles))
    return model.fit(X[:, :-1], y, event=X[:, -1])


def predict(model, X, levels):
    if isinstance(model, tuple):
        times, survival = model
        return np.tile(times[np.searchsorted(1 - survival, levels)], (len(X), 1))
    if isinstance(model, fr.QuantileFit):
        return model.predict(named(X)).estimate.to_numpy()
    return model.predict_quantiles(X[:, :-1], levels)
