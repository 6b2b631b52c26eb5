import numpy as np
from scipy.special import ndtr, ndtri

import fractile as fr


def noisy_line(n_rows, seed=0):
    """Three uniform features, and y = 3 x0 + N(0, 1)."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows)


def forest(n_estimators=50, **parameters):
    return fr.ForestQuantileRegressor(n_estimators, **{"random_state": 0, **parameters})


def whole_tree(**parameters):
    """One tree on all rows and features: nothing random, nothing calibrated."""
    return forest(1, max_samples=1.0, max_features=None, calibrate=False, **parameters)


class Shifted(fr.Distribution):
    """A law known in closed form, moved by a different amount in each row."""

    def __init__(self, shifts, quantile=ndtri, cdf=ndtr):
        self.shifts, self.functions = np.asarray(shifts, float), (quantile, cdf)

    def __len__(self):
        return len(self.shifts)

    def _take(self, rows):
        return Shifted(self.shifts[rows], *self.functions)

    def _quantile(self, levels):
        return self.shifts[:, None] + self.functions[0](levels)

    def _cdf(self, values):
        return self.functions[1](values - self.shifts[:, None])


def saved_and_loaded(model, folder):
    fr.save(model, folder / "model.fractile")
    return fr.load(folder / "model.fractile")
