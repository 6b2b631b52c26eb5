"""Student's t distribution, and the normal as its limit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution, Rows


@dataclass(frozen=True, eq=False, repr=False)
class StudentDistribution(Distribution):
    centers: Floats
    scales: Floats  # may be zero
    degrees_of_freedom: float = np.inf

    def __len__(self) -> int:
        return len(self.centers)

    def _take(self, rows: Rows) -> "StudentDistribution":
        return replace(self, centers=self.centers[rows], scales=self.scales[rows])

    def _quantile(self, levels: Floats) -> Floats:
        scores = np.where(levels == 0.5, 0.0, stdtrit(self.degrees_of_freedom, levels))
        return np.asarray(self.centers[:, None] + self.scales[:, None] * scores)

    def _cdf(self, values: Floats) -> Floats:
        offsets = values - self.centers[:, None]
        with np.errstate(all="ignore"):
            scores = np.where(self.scales[:, None] > 0, offsets / self.scales[:, None], np.nan)
        return np.where(np.isnan(scores), offsets >= 0, stdtr(self.degrees_of_freedom, scores))
