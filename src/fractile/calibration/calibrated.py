"""A distribution whose levels have been corrected by a `LevelMap`."""

from collections.abc import Callable
from dataclasses import dataclass

from fractile.calibration.level_map import LevelMap
from fractile.core.adapted import AdaptedDistribution
from fractile.core.arrays import Floats
from fractile.core.distribution import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedDistribution(AdaptedDistribution):
    level_map: LevelMap
    n_outcomes: int  # how many the map was learned from
    find_evidence: Callable[[], Evidence]

    def _quantile(self, levels: Floats) -> Floats:
        return self.inner._quantile(self.level_map(levels))

    def _cdf(self, values: Floats) -> Floats:
        return self.level_map.inverse(self.inner._cdf(values))

    def _evidence(self) -> Evidence | None:
        return self.find_evidence()

    def _n_outcomes(self) -> float:
        return self.n_outcomes
