"""Least squares and ridge regression, with their textbook prediction intervals."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from fractile.core.arrays import Floats, require
from fractile.core.distribution import Distribution
from fractile.core.dummies import Dummies
from fractile.core.estimator import LEVELS, N_JOBS, TableModel
from fractile.core.intake import TrainingData
from fractile.core.schema import Features
from fractile.core.student import StudentDistribution
from fractile.core.threads import row_blocks

_MOST_TERMS = 5_000
_BLOCK_CELLS = 1_000_000
_NEGLIGIBLE = 1e-13  # an eigenvalue's share of the largest


class _MeanModel(TableModel):
    """A linear mean with normal errors of one size. Columns are as in `LinearQuantileRegressor`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {"quantiles": LEVELS, "n_jobs": N_JOBS}

    dummies_: Dummies
    means_: Floats
    coef_: Floats
    mean_outcome_: float
    leverage_root_: Floats  # a centred row's leverage is the squared norm of its product with this
    noise_: float
    n_rows_: int
    degrees_of_freedom_: float

    @abstractmethod
    def _penalty(
        self, eigenvalues: Floats, projections: Floats, total: float, n_rows: int
    ) -> float:
        """To add to the diagonal of X'X, for standardised columns."""

    @property
    def intercept_(self) -> float:
        return float(self.mean_outcome_ - self.means_ @ self.coef_)

    @property
    def terms_(self) -> list[str]:
        return self.dummies_.names(self.schema_)

    def _fit(self, data: TrainingData) -> None:
        dummies = Dummies.learn(data.schema, data.features, has_intercept=True)
        weights, n = data.full_weights(), len(data.y)
        if (n_terms := len(dummies.means)) > _MOST_TERMS:
            raise ValueError(
                f"X has {n_terms:,} columns, counting a dummy for each category, and "
                f"{type(self).__name__} takes {_MOST_TERMS:,}. Drop some, or use a tree model."
            )
        X = dummies.expand(data.schema, data.features)[:, :n_terms]
        means, mean_outcome = dummies.means.copy(), data.y[0] + weights @ (data.y - data.y[0]) / n
        means += sum(weights[rows] @ block for rows, block in _centered(X, means)) / n
        unit = np.abs(data.y - mean_outcome).max() or 1.0
        y = (data.y - mean_outcome) / unit

        gram, moments = np.zeros((n_terms, n_terms)), np.zeros(n_terms)
        for rows, block in _centered(X, means):
            moments += (weights * y)[rows] @ block
            block *= np.sqrt(weights[rows, None])
            gram += block.T @ block
        spreads = np.sqrt(np.diag(gram) / n)
        spreads[spreads <= 1e-14 * np.abs(means)] = np.inf  # constant, but for rounding
        eigenvalues, vectors = np.linalg.eigh(gram / np.outer(spreads, spreads))
        eigenvalues[eigenvalues < _NEGLIGIBLE * eigenvalues.max(initial=0)] = 0
        axes = vectors / spreads[:, None]

        projections = np.where(eigenvalues > 0, moments @ axes, 0)
        penalty = self._penalty(eigenvalues, projections, weights @ y**2, n)
        damped = eigenvalues + penalty
        damped[damped == 0] = np.inf  # a direction that neither the rows nor a prior speak of
        slopes = axes @ (projections / damped)
        squares = sum(
            weights[rows] @ (y[rows] - block @ slopes) ** 2 for rows, block in _centered(X, means)
        )
        # Under a prior, slopes use up no degrees of freedom, and their size speaks of the noise.
        squares += penalty * np.square(projections / damped).sum()
        freedom = n - 1.0 - (0 if penalty else np.count_nonzero(eigenvalues))
        if freedom < 1 and y.any():
            warnings.warn(
                f"With as many terms as rows ({n:,}), the fit is exact and its intervals have no "
                "width. Use RidgeQuantileRegressor.",
                stacklevel=4,
            )
        freedom = float(max(freedom, 1))
        self.dummies_, self.means_, self.mean_outcome_ = dummies, means, float(mean_outcome)
        self.coef_, self.leverage_root_ = unit * slopes, axes / np.sqrt(damped)
        self.noise_ = float(unit * np.sqrt(squares / freedom))
        self.n_rows_, self.degrees_of_freedom_ = n, freedom

    def _distribution(self, features: Features) -> Distribution:
        X = self.dummies_.expand(self.schema_, features)[:, : len(self.means_)]
        centers, leverages = np.empty((2, X.shape[0]))
        for rows, block in _centered(X, self.means_):
            centers[rows] = self.mean_outcome_ + block @ self.coef_
            leverages[rows] = np.square(block @ self.leverage_root_).sum(axis=1)
        scales = self.noise_ * np.sqrt(1 + 1 / self.n_rows_ + leverages)
        return StudentDistribution(centers, scales, self.degrees_of_freedom_)

    def _validate_state(self) -> None:
        self.dummies_.validate(self.schema_)
        require(self.leverage_root_.ndim == 2, "leverages")
        shapes = {self.means_.shape, self.coef_.shape, self.leverage_root_.shape[:1]}
        require(shapes == {self.dummies_.means.shape}, "coefficients")
        require(self.noise_ >= 0 and self.n_rows_ > 0 and self.degrees_of_freedom_ > 0, "noise")


class LeastSquaresQuantileRegressor(_MeanModel):
    """Least squares with its t interval, which is exact if errors are normal and of one size.

    A baseline: it is not calibrated. Dependent columns share their effect.

    Parameters
    ----------
    quantiles, n_jobs
        As for `ForestQuantileRegressor`.

    Attributes
    ----------
    coef_, intercept_, terms_ : the fitted mean, and the names of its columns
    noise_ : the residual standard error
    """

    def __init__(self, *, quantiles: ArrayLike | None = None, n_jobs: int | None = None) -> None:
        self.quantiles = quantiles
        self.n_jobs = n_jobs

    def _penalty(
        self, eigenvalues: Floats, projections: Floats, total: float, n_rows: int
    ) -> float:
        return 0.0


class RidgeQuantileRegressor(_MeanModel):
    """Ridge regression with its Bayesian t interval, for many or collinear columns.

    A baseline: it is not calibrated.

    Parameters
    ----------
    penalty : float or "auto"
        Added to the diagonal of X'X for standardised columns. "auto" maximises the marginal
        likelihood.
    quantiles, n_jobs
        As for `ForestQuantileRegressor`.

    Attributes
    ----------
    penalty_ : the penalty used
    coef_, intercept_, terms_, noise_ : as for `LeastSquaresQuantileRegressor`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _MeanModel._parameter_constraints | {
        "penalty": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})]
    }

    penalty_: float

    def __init__(
        self,
        penalty: float | Literal["auto"] = "auto",
        *,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.quantiles = quantiles
        self.n_jobs = n_jobs

    def _penalty(
        self, eigenvalues: Floats, projections: Floats, total: float, n_rows: int
    ) -> float:
        penalties = n_rows * np.logspace(-10, 4, 141)[:, None]
        unexplained = total - (projections**2 / (eigenvalues + penalties)).sum(axis=1)
        # Minus twice the log marginal likelihood, with the noise at its best value.
        costs = (n_rows - 1) * np.log(unexplained.clip(1e-300))
        costs += np.log1p(eigenvalues / penalties).sum(axis=1)
        self.penalty_ = float(
            penalties[costs.argmin(), 0] if self.penalty == "auto" else self.penalty
        )
        return self.penalty_


def _centered(X: Any, means: Floats) -> Iterator[tuple[slice, Floats]]:
    for rows in row_blocks(X.shape[0], 1 + _BLOCK_CELLS // (1 + X.shape[1])):
        block = X[rows]
        yield rows, (block.toarray() if scipy.sparse.issparse(block) else block) - means
