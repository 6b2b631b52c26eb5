"""Increasing transforms of the target. Quantiles pass through them unchanged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from fractile.core.adapted import AdaptedDistribution
from fractile.core.arrays import Floats
from fractile.core.distribution import Evidence

Function = Callable[[Floats], Floats]

# name: (forward, inverse, what to tell a user whose target lies outside the domain)
NAMED_TRANSFORMS: dict[str, tuple[Function, Function, str]] = {
    "log": (np.log, np.exp, "It needs y > 0; 'log1p' allows zeros."),
    "log1p": (np.log1p, np.expm1, "It needs y > -1."),
    "logit": (logit, expit, "It needs 0 < y < 1; divide percentages by 100."),
}


@dataclass(frozen=True, eq=False)
class Transform:
    """A pair of functions that returns the training targets to the last bit.

    `exp(log(y))` is only nearly `y`, which would put a tied outcome just outside its interval.
    """

    forward: Function
    inverse: Function
    targets: Floats  # distinct and increasing
    images: Floats  # forward(targets)

    def apply(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            images = np.asarray(self.forward(values), dtype=np.float64)
        beyond_domain = np.where(values > self.targets[-1], np.inf, -np.inf)
        return np.where(np.isnan(images), beyond_domain, images)

    def undo(self, images: Floats) -> Floats:
        above = np.minimum(np.searchsorted(self.images, images), len(self.images) - 1)
        return np.where(self.images[above] == images, self.targets[above], self.inverse(images))


@dataclass(frozen=True, eq=False, repr=False)
class TransformedDistribution(AdaptedDistribution):
    """`inner` is the distribution of the transformed target."""

    transform: Transform

    def _quantile(self, levels: Floats) -> Floats:
        return self.transform.undo(self.inner._quantile(levels))

    def _cdf(self, values: Floats) -> Floats:
        return self.inner._cdf(self.transform.apply(values))

    def _evidence(self) -> Evidence | None:
        # What is shortest on one scale is not on another, so its coverage is checked afresh.
        if (inner := self.inner._evidence()) is None:
            return None
        predicted = replace(self, inner=inner.predicted)
        memo = inner.memo.setdefault(self.transform.inverse, {})
        return Evidence(predicted, self.transform.undo(inner.outcomes), inner.weights, memo)
