"""Conditional autoregressive value at risk (Engle and Manganelli 2004)."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Floats, for_kernel, require
from fractile.core.intake import read_target
from fractile.core.jit import kernel
from fractile.core.levels import warn_if_extreme

_RECURSIONS = ("symmetric", "asymmetric", "indirect-garch", "adaptive")
_SYMMETRIC, _ASYMMETRIC, _INDIRECT_GARCH, _ADAPTIVE = range(4)
_FEWEST_RETURNS, _STARTING_RETURNS = 50, 300
_N_GUESSES, _N_POLISHED = 1_000, 5
_SHARPNESS = 10  # of the adaptive recursion's step, for returns of unit variance


class CAViaR(BaseEstimator):
    """A low quantile q of returns y that follows a recursion. Value at risk is -q.

    Parameters
    ----------
    quantiles : float
        One level below 0.5.
    recursion : {"symmetric", "asymmetric", "indirect-garch", "adaptive"}
        With q and y from the step before:

        - symmetric: b0 + b1 q + b2 |y|
        - asymmetric: b0 + b1 q + b2 max(y, 0) + b3 max(-y, 0)
        - indirect-garch: -sqrt(b0 + b1 q² + b2 y²)
        - adaptive: q + b0 (1 / (1 + exp(10 (y - q) / sd)) - level)
    random_state : int, RandomState or None
        Seed for the starting guesses.

    Attributes
    ----------
    coef_ : b0, b1, ..., in the units of the returns
    loss_ : the mean pinball loss on the training returns
    shortfall_ratio_ : the mean training return beyond the quantile, as a multiple of the quantile
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "quantiles": [Interval(Real, 0, 0.5, closed="neither")],
        "recursion": [StrOptions(set(_RECURSIONS))],
        "random_state": ["random_state"],
    }

    standard_coef_: Floats  # for returns divided by `scale_`
    scale_: float
    next_quantile_: float
    loss_: float
    shortfall_ratio_: float

    def __init__(
        self,
        quantiles: float = 0.01,
        recursion: str = "symmetric",
        *,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.recursion = recursion
        self.random_state = random_state

    @property
    def coef_(self) -> Floats:
        power = 2 if self.recursion == "indirect-garch" else 1
        return np.append(self.standard_coef_[0] * self.scale_**power, self.standard_coef_[1:])

    def fit(self, returns: ArrayLike) -> Self:
        """Minimise the pinball loss of these returns, which are in order of time."""
        self._validate_params()
        y = read_target(returns)
        if len(y) < _FEWEST_RETURNS or not (y < 0).any():
            raise ValueError(
                f"CAViaR needs at least {_FEWEST_RETURNS} returns, some of them negative. Turn "
                "prices into returns with np.diff(np.log(prices))."
            )
        warn_if_extreme(np.array([self.quantiles]), len(y))
        scale = float(y.std() or 1)
        y = y / scale
        start, path = np.quantile(y[:_STARTING_RETURNS], self.quantiles), np.empty(len(y) + 1)

        def loss(coefficients: Floats) -> float:
            return self._run(coefficients, y, start, path)

        guesses = sorted(self._guesses(y), key=loss)[:_N_POLISHED]
        for _ in range(2):  # a simplex can collapse on a kink, and a fresh one gets past it
            options = {"xatol": 1e-5, "fatol": 1e-9}
            found = [minimize(loss, b, method="Nelder-Mead", options=options) for b in guesses]
            guesses = [result.x for result in found]
        self.standard_coef_, self.scale_ = min(guesses, key=loss), scale
        self.loss_ = scale * loss(self.standard_coef_)
        self.next_quantile_ = float(scale * path[-1])
        # The pinball loss is the level times the distance from the mean to the expected shortfall.
        shortfall = y.mean() - self.loss_ / scale / self.quantiles
        self.shortfall_ratio_ = float(max(shortfall / path[:-1].mean(), 1))
        return self

    def predict(self, returns: ArrayLike) -> Floats:
        """For each return that follows the training ones, its quantile from those before it."""
        return self._path(returns)[:-1]

    def forecast(self, returns: ArrayLike = ()) -> float:
        """The quantile of the next return, after the training ones and any more that are given."""
        return float(self._path(returns)[-1])

    def expected_shortfall(self, returns: ArrayLike) -> Floats:
        """Like `predict`, but the mean of the returns that fall below the quantile."""
        return self.predict(returns) * self.shortfall_ratio_

    def _path(self, returns: ArrayLike) -> Floats:
        check_is_fitted(self)
        y = read_target(np.atleast_1d(returns)) / self.scale_ if np.size(returns) else np.empty(0)
        path = np.empty(len(y) + 1)
        self._run(self.standard_coef_, y, self.next_quantile_ / self.scale_, path)
        return self.scale_ * path

    def _run(self, coefficients: Floats, y: Floats, start: float, path: Floats) -> float:
        kind = _RECURSIONS.index(self.recursion)
        return _recurse(
            kind, for_kernel(coefficients), float(self.quantiles), y, float(start), path
        )

    def _guesses(self, y: Floats) -> Floats:
        """Random recursions that all settle at about the plain quantile."""
        random, usual = check_random_state(self.random_state), -abs(np.quantile(y, self.quantiles))
        memory, share, lean = random.uniform(size=(3, _N_GUESSES)) ** [[0.2], [1], [1]]
        if self.recursion == "adaptive":
            return np.asarray(-3 * share[:, None] ** 2)
        if self.recursion == "indirect-garch":
            pull = (1 - memory) * usual**2
            return np.column_stack([pull * (1 - share), memory, pull * share])
        pull = (1 - memory) * usual
        slope = pull * share / np.abs(y).mean()
        slopes = (
            [slope] if self.recursion == "symmetric" else [2 * lean * slope, 2 * (1 - lean) * slope]
        )
        return np.column_stack([pull * (1 - share), memory, *slopes])

    def _validate_state(self) -> None:
        size = (3, 4, 3, 1)[_RECURSIONS.index(self.recursion)]
        require(self.standard_coef_.shape == (size,) and self.scale_ > 0, "coefficients")


@kernel
def _recurse(kind: int, b: Floats, level: float, y: Floats, start: float, path: Floats) -> float:
    """Fill `path`, one longer than `y`. Returns the mean loss, which is infinite for a bad `b`."""
    q, total = start, 0.0
    for t in range(len(y)):
        path[t] = q
        total += (y[t] - q) * (level - (y[t] < q))
        if kind == _SYMMETRIC:
            q = b[0] + b[1] * q + b[2] * abs(y[t])
        elif kind == _ASYMMETRIC:
            q = b[0] + b[1] * q + b[2] * max(y[t], 0.0) + b[3] * max(-y[t], 0.0)
        elif kind == _INDIRECT_GARCH:
            q = -math.sqrt(abs(b[0] + b[1] * q * q + b[2] * y[t] * y[t]))
        else:
            q += b[0] * (1 / (1 + math.exp(_SHARPNESS * (y[t] - q))) - level)
    path[len(y)] = q
    is_stable = b[0] <= 0 if kind == _ADAPTIVE else 0 <= b[1] < 1
    # With other signs a large return could push the quantile above zero.
    for k in range(len(b) * (kind != _ADAPTIVE)):
        is_stable &= k == 1 or (b[k] >= 0 if kind == _INDIRECT_GARCH else b[k] <= 0)
    if not is_stable:
        return np.inf
    return total / max(len(y), 1)
