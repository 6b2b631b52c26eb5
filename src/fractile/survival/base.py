"""What the models of censored times share."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats
from fractile.core.estimator import QuantileModel
from fractile.core.loss import d2
from fractile.survival.metrics import as_uncensored


class SurvivalModel(QuantileModel):
    _is_censored = True
    __metadata_request__fit: ClassVar = {"event": True}
    __metadata_request__score: ClassVar = {"event": True}

    times_: Floats  # the distinct training times, censored or not

    def predict_survival(self, X: Any, times: ArrayLike) -> Floats:
        """The chance of lasting beyond each time, of shape (n, n_times). NaN after follow-up."""
        return 1 - self.predict_distribution(X).cdf(read_times(times))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        event: ArrayLike | None = None,
    ) -> float:
        """D² on `survival.pinball`, over the model's own levels or else 0.05, 0.10, ..., 0.95."""
        levels = self._scoring_levels()
        return d2(
            *as_uncensored(y, self.predict_quantiles(X, levels), levels, event, sample_weight)
        )


def read_times(times: ArrayLike) -> Floats:
    """As one row, which all rows of a table share."""
    points = np.array(times, np.float64, ndmin=1)
    if points.ndim > 1 or np.isnan(points).any():
        raise ValueError("times must be a flat list of numbers.")
    return points[None]
