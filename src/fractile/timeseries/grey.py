"""The grey model GM(1, 1) (Deng 1982), fitted by quantile regression."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Floats, require
from fractile.core.estimator import LEVELS
from fractile.core.intake import read_target
from fractile.core.levels import check_levels
from fractile.solver.fitting import Data, pose, solve_levels


class QuantileGreyModel(BaseEstimator):
    """An exponential trend for a very short, positive and evenly spaced series.

    Each value is regressed on the running total: y = b - a * total. The median fit resists an
    outlier. Other levels trace the high and low values seen, and are not calibrated intervals.

    Parameters
    ----------
    quantiles : float or list of float

    Attributes
    ----------
    a_, b_ : (n_levels,), in the order of `quantiles`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {"quantiles": LEVELS[:-1]}

    a_: Floats
    b_: Floats
    first_value_: float
    n_values_: int

    def __init__(self, quantiles: ArrayLike = 0.5) -> None:
        self.quantiles = quantiles

    def fit(self, y: ArrayLike) -> Self:
        """Learn from at least four positive values, evenly spaced in time."""
        self._validate_params()
        y = read_target(y)
        if len(y) < 4 or y.min() <= 0:
            raise ValueError(
                f"The grey model needs at least 4 values, all positive, but got {len(y)} whose "
                f"least is {y.min():g}."
            )
        if (jumps := np.abs(np.diff(np.log(y)))).max() > 2 / (len(y) + 1):
            warnings.warn(
                f"The series jumps at position {jumps.argmax() + 1} by more than an exponential "
                "trend allows, so its forecasts may be poor.",
                stacklevel=2,
            )
        totals = (np.cumsum(y) - y / 2)[1:, None]
        levels, positions = np.unique(check_levels(self.quantiles), return_inverse=True)
        problem = pose(Data(-totals, y[1:], None, intercept=True, n_jobs=1))
        fits = [problem.original(found.coefficients) for found in solve_levels(problem, levels)]
        self.b_, self.a_ = np.vstack(fits)[positions].T.copy()
        self.first_value_, self.n_values_ = float(y[0]), len(y)
        return self

    def forecast(self, horizon: int = 1) -> Floats:
        """Shape (horizon,) for one level, or (horizon, n_levels), sorted so as not to cross."""
        check_is_fitted(self)
        if not isinstance(horizon, Integral) or horizon < 1:
            raise ValueError(f"horizon must be a whole number from 1, not {horizon!r}.")
        steps = self.n_values_ - 1 + np.arange(horizon)[:, None]
        curves = (
            (self.b_ - self.a_ * self.first_value_) * exprel(-self.a_) * np.exp(-self.a_ * steps)
        )
        ranks = np.argsort(np.argsort(check_levels(self.quantiles)))
        return np.sort(curves)[:, ranks if np.ndim(self.quantiles) else 0]

    def _validate_state(self) -> None:
        require(self.a_.shape == self.b_.shape == check_levels(self.quantiles).shape, "levels")
