"""The base of the models that are one forest."""

import functools
import math
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from fractile.core.arrays import Indices, require
from fractile.core.estimator import COUNT, LEVELS, N_JOBS, SHARE, TableModel
from fractile.core.intake import TrainingData
from fractile.core.progress import show_progress
from fractile.trees.forest import Forest, TrainingRows, grow_forest, prepare_rows
from fractile.trees.layout import TreeSettings
from fractile.trees.leaf_size import N_PILOT_TREES, Judge, choose_leaf_size
from fractile.trees.validation import validate_forest


class ForestModel(TableModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_estimators": [COUNT],
        "min_samples_leaf": [COUNT, StrOptions({"auto"})],
        "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
        "max_depth": [COUNT, None],
        "max_samples": [COUNT, SHARE],
        "calibrate": ["boolean"],
        "quantiles": LEVELS,
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    n_estimators: int
    min_samples_leaf: int | Literal["auto"]
    max_features: float | Literal["sqrt", "log2"] | None
    max_depth: int | None
    max_samples: float
    calibrate: bool
    random_state: int | np.random.RandomState | None

    forest_: Forest
    row_ranks_: Indices  # of the training rows, in the order they came
    min_samples_leaf_: int

    def _grow(self, data: TrainingData, rule: int, judge: Judge) -> None:
        self.__dict__.pop("schema_", None)  # an interrupted fit must not leave half a model
        bag_size = self._bag_size(len(data.y))
        rows, ranks = prepare_rows(
            data.features.matrix, data.schema.is_category(), data.y, data.weights, self.n_jobs
        )
        settings, seeds = self._plan(rows, len(data.y), bag_size, rule, judge)
        watch = functools.partial(show_progress, total=len(seeds), description="Growing trees")
        self.forest_ = grow_forest(rows, settings, bag_size, seeds, self.n_jobs, watch)
        self.row_ranks_, self.min_samples_leaf_ = ranks, settings.min_leaf

    def _plan(
        self, rows: TrainingRows, n_rows: int, bag_size: int, rule: int, judge: Judge
    ) -> tuple[TreeSettings, NDArray[np.uint64]]:
        """The settings, and each tree's seed. `rows` may be a sample of the `n_rows`."""
        seeds = check_random_state(self.random_state).randint(
            2**64, size=N_PILOT_TREES + self.n_estimators, dtype=np.uint64
        )
        settings = TreeSettings(
            rule=rule,
            min_leaf=1,
            max_features=self._features_per_split(rows.codes.shape[1]),
            max_depth=int(min(self.max_depth or n_rows, n_rows)),
        )
        if self.min_samples_leaf == "auto":
            leaf_size = choose_leaf_size(
                rows, settings, bag_size, n_rows, seeds[:N_PILOT_TREES], judge, self.n_jobs
            )
        else:
            leaf_size = int(min(self.min_samples_leaf, n_rows))
        return settings._replace(min_leaf=leaf_size), seeds[N_PILOT_TREES:]

    def _bag_size(self, n_rows: int) -> int:
        is_count = isinstance(self.max_samples, Integral)
        if self.max_samples < (n_rows if is_count else 1):
            size = self.max_samples if is_count else round(self.max_samples * n_rows)
            return int(max(1, min(size, n_rows - 1)))
        if self.calibrate:
            raise ValueError(
                f"max_samples={self.max_samples} gives each tree all {n_rows:,} rows and leaves "
                "none to calibrate on. Lower it, or pass calibrate=False."
            )
        return n_rows

    def _features_per_split(self, n_columns: int) -> int:
        match self.max_features:
            case None:
                return n_columns
            case "sqrt":
                return math.isqrt(n_columns)
            case "log2":
                return max(1, int(math.log2(n_columns)))
            case count if isinstance(count, Integral):
                return min(int(count), n_columns)
            case share:
                return max(1, math.ceil(share * n_columns - 1e-9))

    def _validate_state(self) -> None:
        validate_forest(self.forest_, self.n_features_in_)
        ranks = np.arange(len(self.forest_.rows.y))
        require(np.array_equal(np.sort(self.row_ranks_), ranks), "row order")
