"""The law of y given x, when their joint distribution function is D(F(x), G(y))."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution, IntervalKind, Rows
from fractile.core.intake import read_vector
from fractile.distortions.families import Clayton, Conditional, Gaussian, OrderedPair

CopulaName = Literal["gaussian", "clayton", "independent"]

_EDGE, _RAREST = 1e-16, 1e-12


class Predictor(ABC):
    """Predicts from one number a row, as a model does from a table."""

    @abstractmethod
    def predict_distribution(self, x: ArrayLike) -> Distribution: ...

    def predict(self, x: ArrayLike) -> Floats:
        """The median, of shape (n,)."""
        return self.predict_distribution(x).quantile(0.5)

    def predict_quantiles(self, x: ArrayLike, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Floats:
        """Shape (n, n_levels), in the order asked."""
        return self.predict_distribution(x).quantile(np.atleast_1d(quantiles))

    def predict_interval(
        self, x: ArrayLike, coverage: float = 0.9, kind: IntervalKind = "equal-tailed"
    ) -> Floats:
        """Shape (n, 2). It takes the law as known, and allows for no error in its parameters."""
        return self.predict_distribution(x).interval(coverage, kind)


@dataclass(frozen=True, eq=False)
class Joint(Predictor):
    """A copula or other distortion, and SciPy laws for x and y, such as `stats.norm(0, 1)`."""

    distortion: Conditional
    x_law: Any
    y_law: Any

    def __post_init__(self) -> None:
        if not isinstance(self.distortion, Conditional):
            raise TypeError(
                "Joint takes a copula or distortion first. Wrap a function in Distortion."
            )

    def predict_distribution(self, x: ArrayLike) -> Distribution:
        """The distribution of y for each x."""
        values = read_within(x, self.x_law)
        shares = self.x_law.cdf(values)
        for value in values[shares > 1 - _RAREST][:1]:
            raise ValueError(
                f"Under its law, an x of {value:g} is all but impossible. Use a longer-tailed law."
            )
        return _Given(self, shares.clip(1e-300)[:, None])


def fit_copula(
    x: ArrayLike,
    y: ArrayLike,
    copula: CopulaName = "gaussian",
    x_law: Any = stats.norm,
    y_law: Any = stats.norm,
) -> Joint:
    """Fit the copula by Kendall's tau, and each SciPy family by maximum likelihood.

    A law whose parameters are given, such as `stats.expon(scale=2)`, is kept as it is.
    """
    first, second = _read_pairs(x, y)
    return Joint(_copula(copula, first, second), fit_law(x_law, first), fit_law(y_law, second))


def fit_ordered_pairs(
    a: ArrayLike, b: ArrayLike, copula: CopulaName = "gaussian", law: Any = stats.norm
) -> Joint:
    """Predict the larger of two exchangeable values from the smaller. Pairs come in any order."""
    first, second = _read_pairs(a, b)
    both, swapped = np.append(first, second), np.append(second, first)
    fitted = fit_law(law, both)
    return Joint(OrderedPair(_copula(copula, both, swapped)), fitted, fitted)


def fit_law(law: Any, values: Floats) -> Any:
    """A family that starts at its location, such as the gamma, starts at zero."""
    if isinstance(getattr(law, "dist", law), stats.rv_discrete):
        raise TypeError("The law must be continuous, such as stats.gamma.")
    if not isinstance(law, stats.rv_continuous):
        read_within(values, law)
        return law
    if law.a != 0:
        return law(*law.fit(values))
    if values.min() <= 0:
        raise ValueError(f"The {law.name} law needs positive values, but one is {values.min():g}.")
    return law(*law.fit(values, floc=0))


def read_within(x: ArrayLike, law: Any) -> Floats:
    if (values := np.asarray(x)).size == 0:
        return np.empty(0)
    values = read_vector(values.ravel() if values.shape[1:] in ((), (1,)) else values, "x", None)
    low, high = law.support()
    for value in values[(values < low) | (values > high)][:1]:
        raise ValueError(f"{value:g} lies outside its law, which runs from {low:g} to {high:g}.")
    return values


def _read_pairs(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    first = read_vector(x, "The first argument", None)
    second = read_vector(y, "The second argument", len(first))
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        raise ValueError(
            "One of the two has a single value, so their dependence is not identified."
        )
    return first, second


def _copula(name: str, x: Floats, y: Floats) -> Conditional:
    if name not in get_args(CopulaName):
        raise ValueError(f"copula must be one of {get_args(CopulaName)}, not {name!r}.")
    if name == "independent":
        return Gaussian()
    if abs(tau := stats.kendalltau(x, y).statistic) > 1 - 1e-7:
        raise ValueError("The order of one determines the other's, which leaves no spread to fit.")
    return Gaussian.from_kendall(tau) if name == "gaussian" else Clayton.from_kendall(tau)


@dataclass(frozen=True, eq=False, repr=False)
class _Given(Distribution):
    joint: Joint
    shares: Floats  # (n, 1): F(x)

    def __len__(self) -> int:
        return len(self.shares)

    def _take(self, rows: Rows) -> Self:
        return replace(self, shares=self.shares[rows])

    def _quantile(self, levels: Floats) -> Floats:
        shares = self.joint.distortion.quantile(self.shares, levels)
        return np.asarray(self.joint.y_law.ppf(shares.clip(1e-300, 1 - _EDGE)))

    def _cdf(self, values: Floats) -> Floats:
        return self.joint.distortion.cdf(self.shares, self.joint.y_law.cdf(values))
