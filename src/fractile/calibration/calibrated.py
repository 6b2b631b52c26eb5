"""A distribution whose levels have been corrected by a `LevelMap`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fractile.calibration.level_map import LevelMap
from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution, Evidence, Rows


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedDistribution(Distribution):
    raw: Distribution
    level_map: LevelMap
    bounds: tuple[float, float]  # where the tails stop
    n_outcomes: int  # how many the bounds and the map were learned from
    find_evidence: Callable[[], Evidence]

    def __len__(self) -> int:
        return len(self.raw)

    def _take(self, rows: Rows) -> "CalibratedDistribution":
        return replace(self, raw=self.raw._take(rows))

    def _quantile(self, levels: Floats) -> Floats:
        quantiles = self.raw._quantile(self.level_map(levels))
        return np.clip(quantiles, *self.bounds, out=quantiles)

    def _cdf(self, values: Floats) -> Floats:
        levels = self.level_map.inverse(self.raw._cdf(values))
        lowest, highest = self.bounds
        return np.where(values < lowest, 0.0, np.where(values >= highest, 1.0, levels))

    def _evidence(self) -> Evidence | None:
        return self.find_evidence()

    def _n_outcomes(self) -> float:
        return self.n_outcomes
