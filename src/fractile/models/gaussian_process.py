"""A Gaussian process, on scikit-learn's."""

import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel

from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Floats, evenly_spaced, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import LEVELS, N_JOBS, TableModel
from fractile.core.intake import TrainingData
from fractile.core.scaling import Coordinates, Standard
from fractile.core.schema import Features
from fractile.core.student import StudentDistribution
from fractile.core.threads import row_blocks, serial_blas

_MOST_ROWS, _TUNING_ROWS = 10_000, 500
_MOST_LENGTH_SCALES = 16
_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Observations:
    points: Floats
    targets: Floats
    weights: Floats
    log_parameters: Floats  # of the kernel, and last of the noise's variance
    # The factorised process is n times as large as the rows, so it is made on first use.
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)


class GaussianProcessQuantileRegressor(TableModel):
    """A Gaussian process with normal noise of one size, for at most 10,000 rows.

    A baseline: it is not calibrated. The kernel and noise maximise the marginal likelihood of up to
    500 rows. Features are as in `NeighborsQuantileRegressor`, and a row's noise variance is divided
    by its weight.

    Parameters
    ----------
    kernel : a scikit-learn kernel, or None
        For standardised features and target; a noise term is added to it. By default Matern 5/2,
        with a length for each of up to 16 columns, or else one for all.
    allow_negative, quantiles, n_jobs
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [Kernel, None],
        "allow_negative": ["boolean"],
        "quantiles": LEVELS,
        "n_jobs": N_JOBS,
    }

    coordinates_: Coordinates
    target_: Standard
    observations_: Observations
    is_non_negative_: bool

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs

    @property
    def kernel_(self) -> Kernel:
        """The fitted kernel, with the noise as its last term."""
        return self._prior().clone_with_theta(self.observations_.log_parameters)

    def _fit(self, data: TrainingData) -> None:
        if len(data.y) > _MOST_ROWS:
            raise ValueError(
                f"A Gaussian process takes at most {_MOST_ROWS:,} rows, and X has {len(data.y):,}. "
                "Fit it on a sample, or use NeuralQuantileRegressor."
            )
        self.coordinates_ = Coordinates.learn(data.schema, data.features.matrix)
        self.target_ = Standard.learn(data.y)
        points, targets = self.coordinates_.of(data.features.matrix), self.target_.apply(data.y)
        rows = evenly_spaced(len(targets), _TUNING_ROWS)
        with warnings.catch_warnings(), serial_blas():
            # An irrelevant column's length runs to its bound, as it should.
            warnings.simplefilter("ignore", ConvergenceWarning)
            tuned = GaussianProcessRegressor(self._prior()).fit(points[rows], targets[rows])
        self.observations_ = Observations(points, targets, data.full_weights(), tuned.kernel_.theta)
        self.is_non_negative_ = data.is_never_negative() and not self.allow_negative

    def _distribution(self, features: Features) -> Distribution:
        process, points = self._process(), self.coordinates_.of(features.matrix)
        means, deviations = np.empty((2, len(points)))
        for rows in row_blocks(len(points), _BLOCK_CELLS // len(self.observations_.points)):
            means[rows], deviations[rows] = process.predict(points[rows], return_std=True)
        predicted = StudentDistribution(self.target_.undo(means), self.target_.spread * deviations)
        return BoundedDistribution(predicted, 0.0) if self.is_non_negative_ else predicted

    def _prior(self) -> Kernel:
        n_columns = len(self.coordinates_)
        lengths = np.full(n_columns if n_columns <= _MOST_LENGTH_SCALES else 1, 2 * n_columns**0.5)
        default = ConstantKernel(1, (1e-3, 1e4)) * Matern(lengths, (1e-2, 1e3), nu=2.5)
        return (default if self.kernel is None else self.kernel) + WhiteKernel(0.3, (1e-6, 1e4))

    def _process(self) -> GaussianProcessRegressor:
        seen = self.observations_
        if not seen.memo:
            kernel = self.kernel_
            extra_noise = kernel.k2.noise_level * (1 / seen.weights - 1)
            process = GaussianProcessRegressor(kernel, alpha=extra_noise, optimizer=None)
            seen.memo["process"] = process.fit(seen.points, seen.targets)
        return seen.memo["process"]

    def _validate_state(self) -> None:
        self.coordinates_.validate(self.n_features_in_)
        self.target_.validate(1)
        seen = self.observations_
        n_rows = len(seen.points)
        require(
            0 < n_rows <= _MOST_ROWS and seen.points.shape[1:] == (len(self.coordinates_),), "rows"
        )
        require(seen.targets.shape == seen.weights.shape == (n_rows,), "rows")
        require(seen.log_parameters.shape == self._prior().theta.shape, "kernel")
