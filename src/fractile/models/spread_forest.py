"""The forest that learns the spread around a centre, unless the user brings another model."""

import functools

import numpy as np

from fractile.core.distribution import Distribution
from fractile.core.grid import KNOTS, TableDistribution
from fractile.core.intake import TrainingData
from fractile.models.forest import ForestQuantileRegressor
from fractile.trees.distribution import ForestDistribution
from fractile.trees.sketch import Sketch


class SpreadForest(ForestQuantileRegressor):
    """Residuals are mostly noise, so its leaves are large, and are pooled on a coarse grid."""

    @classmethod
    def for_rows(cls, n_rows: int) -> "SpreadForest":
        return cls(
            int(np.clip(1_000_000 / n_rows, 64, 100)),
            min_samples_leaf=round(np.clip(n_rows**0.5 / 3, min(15, 1 + n_rows // 4), 100)),
            max_features=0.4,
            max_samples=min(0.55, 30_000 / n_rows),
            calibrate=False,
        )

    def _fit(self, data: TrainingData) -> None:
        self.__dict__.pop("_sketch", None)
        super()._fit(data)

    @functools.cached_property
    def _sketch(self) -> Sketch:
        return Sketch.of(self.forest_)

    def _finished(self, raw: ForestDistribution) -> Distribution:
        return TableDistribution(KNOTS, self._sketch.quantiles(raw, KNOTS))
