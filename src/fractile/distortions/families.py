"""Distortions: distribution functions D(u, v) on the unit square. A copula has uniform margins.

Only the law of v given u is ever needed. It is the slope of D in u, over that slope at v = 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from fractile.core.arrays import Floats


class Conditional(ABC):
    @abstractmethod
    def cdf(self, u: Floats, v: Floats) -> Floats:
        """The probability, given u, that the second variable is at most v."""

    @abstractmethod
    def quantile(self, u: Floats, levels: Floats) -> Floats:
        """The inverse of `cdf` in v."""


@dataclass(frozen=True)
class Gaussian(Conditional):
    """The Gaussian copula. A correlation of 0 is independence."""

    correlation: float = 0.0

    def __post_init__(self) -> None:
        if not -1 < self.correlation < 1:
            raise ValueError(
                f"correlation must lie strictly between -1 and 1, not {self.correlation}."
            )

    @classmethod
    def from_kendall(cls, tau: float) -> "Gaussian":
        return cls(float(np.sin(np.pi * tau / 2)))

    def cdf(self, u: Floats, v: Floats) -> Floats:
        return np.asarray(ndtr((ndtri(v) - self.correlation * ndtri(u)) / self._spread))

    def quantile(self, u: Floats, levels: Floats) -> Floats:
        return np.asarray(ndtr(self.correlation * ndtri(u) + self._spread * ndtri(levels)))

    @property
    def _spread(self) -> float:
        return float(np.sqrt(1 - self.correlation**2))


@dataclass(frozen=True)
class Clayton(Conditional):
    """Clayton's copula, under which low values go together most closely."""

    theta: float

    def __post_init__(self) -> None:
        if not 0 < self.theta < np.inf:
            raise ValueError(
                f"Clayton's copula needs theta > 0, a positive dependence, but got {self.theta:g}. "
                "The Gaussian copula allows a negative one."
            )

    @classmethod
    def from_kendall(cls, tau: float) -> "Clayton":
        return cls(2 * tau / (1 - tau))

    def cdf(self, u: Floats, v: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return (1 + (u / v) ** self.theta - u**self.theta) ** (-1 - 1 / self.theta)

    def quantile(self, u: Floats, levels: Floats) -> Floats:
        excess = np.expm1(-self.theta / (1 + self.theta) * np.log(levels))
        return np.asarray(u * (u**self.theta + excess) ** (-1 / self.theta))


@dataclass(frozen=True)
class OrderedPair(Conditional):
    """The smaller and the larger of two exchangeable values that have this copula."""

    copula: Conditional = Gaussian()

    def cdf(self, u: Floats, v: Floats) -> Floats:
        below = self.copula.cdf(u, u)
        return np.asarray(np.maximum(self.copula.cdf(u, v) - below, 0) / (1 - below))

    def quantile(self, u: Floats, levels: Floats) -> Floats:
        below = self.copula.cdf(u, u)
        return np.maximum(self.copula.quantile(u, below + levels * (1 - below)), u)


@dataclass(frozen=True)
class Distortion(Conditional):
    """Your own `function(u, v)`, on arrays. It is differentiated and inverted numerically."""

    function: Callable[[Floats, Floats], Floats]

    def cdf(self, u: Floats, v: Floats) -> Floats:
        step = 1e-5 * np.minimum(u, 1 - u)

        def rise(v: Floats) -> Floats:
            return self.function(u + step, v) - self.function(u - step, v)

        with np.errstate(all="ignore"):
            whole = rise(np.ones_like(u))
            if not (whole > 0).all():
                raise ValueError("The distortion D(u, 1) must rise with u at every x asked about.")
            return np.where(v > 0, rise(v) / whole, 0)

    def quantile(self, u: Floats, levels: Floats) -> Floats:
        logits = np.zeros(np.broadcast_shapes(u.shape, levels.shape))
        for step in 18 * 0.5 ** np.arange(45):  # bisection
            logits += np.where(self.cdf(u, expit(logits)) < levels, step, -step)
        return np.asarray(expit(logits))
