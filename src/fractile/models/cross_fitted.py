"""The base of the models that are calibrated on folds. Each predicts a table of quantiles."""

from abc import abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from fractile.calibration.copies import warn_of_copies
from fractile.calibration.folds import Folds
from fractile.calibration.held_out import HeldOut, TableCalibration, calibrate_table
from fractile.calibration.splitting import make_folds
from fractile.core.adapted import FixedLevels
from fractile.core.arrays import Floats, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import LEVELS, N_JOBS, TableModel
from fractile.core.grid import KNOTS
from fractile.core.intake import TrainingData
from fractile.core.schema import Features
from fractile.core.threads import for_row_blocks, serial_blas

CV = [
    StrOptions({"auto"}),
    Interval(Integral, 2, None, closed="left"),
    HasMethods(["split"]),
    list,
    tuple,
]

_BLOCK_ROWS = 2_048  # fixed, since rounding in a matrix product depends on its size
_SPREAD_LEVELS = [0.1, 0.5, 0.9]  # a level map needs a spread to move along


class CrossFittedModel(TableModel):
    """A subclass learns from the folds, and returns what it predicted for their held-out rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "cv": CV,
        "calibrate": ["boolean"],
        "allow_negative": ["boolean"],
        "quantiles": LEVELS,
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    cv: Any
    calibrate: bool
    allow_negative: bool
    random_state: int | np.random.RandomState | None
    calibration_: TableCalibration

    @abstractmethod
    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut: ...

    @abstractmethod
    def _table_of(self, features: Features) -> Floats:
        """Each row's quantiles at the knots, in increasing order."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from a table `X` (NumPy, pandas, Polars or Arrow) and its targets `y`.

        Only the proportions of `sample_weight` matter, and a weight of 0 deletes its row. Rows
        that share a value of `groups` are held out together, so that intervals hold for new groups.
        """
        self._fit(self._read(X, y, sample_weight), groups)
        return self

    def _fit(self, data: TrainingData, groups: ArrayLike | None = None) -> None:
        random = check_random_state(self.random_state)
        folds = make_folds(self.cv, data.y, data.is_kept, groups, random, self.n_jobs)
        if self.calibrate and folds.are_random:
            warn_of_copies(data.features.matrix.view(np.int64), data.y)
        self._fit_folds(data, folds)

    def _fit_folds(self, data: TrainingData, folds: Folds) -> HeldOut:
        self.__dict__.pop("schema_", None)  # an interrupted fit must not leave half a model
        with serial_blas():
            held_out = self._learn(data, folds)
        self.calibration_ = calibrate_table(
            self._knots(), held_out, data, folds, self.calibrate, self.allow_negative
        )
        self.schema_ = data.schema
        return held_out

    def _distribution(self, features: Features) -> Distribution:
        n_rows = len(features.matrix)
        table = np.empty((n_rows, len(self.calibration_.knots)))

        def fill(rows: slice) -> None:
            table[rows] = self._table_of(features.take(rows))

        with serial_blas():
            for_row_blocks(fill, n_rows, _BLOCK_ROWS, self.n_jobs)
        predicted, levels = self.calibration_.apply(table), self._fixed_levels()
        return predicted if levels is None else FixedLevels(predicted, levels)

    def _fixed_levels(self) -> Floats | None:
        levels = self._own_levels()
        return np.unique(levels) if self._fits_each_level and levels is not None else None

    def _knots(self) -> Floats:
        if (levels := self._fixed_levels()) is None:
            return KNOTS
        return np.union1d(levels, _SPREAD_LEVELS) if self.calibrate else levels

    def _validate_state(self) -> None:
        self.calibration_.validate()
        require(np.array_equal(self.calibration_.knots, self._knots()), "levels")
