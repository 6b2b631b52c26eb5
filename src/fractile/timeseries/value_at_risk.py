"""Tests of a series of quantile forecasts, such as value at risk."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, xlogy
from scipy.stats import binomtest

from fractile.core.arrays import Flags, Floats
from fractile.core.intake import read_target
from fractile.core.levels import check_level
from fractile.core.text import percent, table

_HIT_LAGS = 4


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, freedom: int) -> "ChiSquare":
        statistic = max(float(statistic), 0.0)
        return cls(statistic, freedom, float(chdtrc(freedom, statistic)))


@dataclass(frozen=True, repr=False)
class VaRBacktest:
    """A hit is a return below its forecast quantile. A small p-value rejects the forecasts."""

    level: float
    n_returns: int
    n_hits: int
    exact_p_value: float  # binomial; trust it over Kupiec's when under ten hits are expected
    kupiec: ChiSquare  # are the hits as many as they should be?
    independence: ChiSquare  # does a hit make another likelier? (Christoffersen)
    christoffersen: ChiSquare  # both at once
    dynamic_quantile: ChiSquare  # can the quantile or the last four hits predict a hit?

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain Python values, ready for JSON."""
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        tests = {
            "Number of hits (Kupiec)": self.kupiec,
            "Independence": self.independence,
            "Both (Christoffersen)": self.christoffersen,
            "Dynamic quantile": self.dynamic_quantile,
        }
        rows = [
            [name, f"{test.statistic:.2f}", str(test.degrees_of_freedom), f"{test.p_value:.3f}"]
            for name, test in tests.items()
        ]
        share = percent(self.n_hits / self.n_returns)
        return (
            f"{self.n_hits:,} of {self.n_returns:,} returns ({share}) "
            f"fell below their {self.level:g} quantile; exact p = {self.exact_p_value:.3f}.\n\n"
            + table([["Test", "Chi-square", "df", "p"], *rows])
        )


def backtest_var(returns: ArrayLike, predicted: ArrayLike, quantile: float) -> VaRBacktest:
    """Test forecasts made out of sample.

    `predicted` holds quantiles of the returns at the one level `quantile`: for 99% value at risk,
    its negative, and 0.01.
    """
    level, y = check_level(quantile, "quantile"), read_target(returns)
    if np.shape(predicted) != y.shape or len(y) <= 2 * _HIT_LAGS:
        raise ValueError(
            f"predicted has shape {np.shape(predicted)} for {len(y):,} returns. There must be one "
            f"quantile for each, and more than {2 * _HIT_LAGS}."
        )
    q = read_target(predicted)
    hits = y < q
    if (hits.mean() - 0.5) * (level - 0.5) < 0 and abs(hits.mean() - level) > 0.7:
        raise ValueError(
            f"{percent(hits.mean())} of the returns are below their {level:g} quantile. For 99% "
            "value at risk, pass its negative, and the level 0.01."
        )
    count = 2 * (_log_likelihood(hits) - _log_likelihood(hits, level))
    before, after = hits[:-1], hits[1:]
    clustering = 2 * (
        _log_likelihood(after[before]) + _log_likelihood(after[~before]) - _log_likelihood(after)
    )
    return VaRBacktest(
        level,
        len(y),
        int(hits.sum()),
        float(binomtest(int(hits.sum()), len(y), level).pvalue),
        ChiSquare.of(count, 1),
        ChiSquare.of(clustering, 1),
        ChiSquare.of(count + clustering, 2),
        _dynamic_quantile(hits.astype(np.float64) - level, q, level),
    )


def _log_likelihood(hits: Flags, rate: float | None = None) -> float:
    """At this rate, or else at the observed one."""
    n_hits = hits.sum()
    rate = n_hits / max(len(hits), 1) if rate is None else rate
    return float(xlogy(n_hits, rate) + xlogy(len(hits) - n_hits, 1 - rate))


def _dynamic_quantile(surprises: Floats, q: Floats, level: float) -> ChiSquare:
    lags = [surprises[_HIT_LAGS - lag : -lag] for lag in range(1, _HIT_LAGS + 1)]
    q, surprises = q[_HIT_LAGS:], surprises[_HIT_LAGS:]
    Z = np.column_stack([np.ones(len(q)), (q - q[0]) / (np.ptp(q) or 1), *lags])
    slopes, _, rank, _ = np.linalg.lstsq(Z, surprises, rcond=1e-10)
    return ChiSquare.of(float(surprises @ Z @ slopes) / (level * (1 - level)), int(rank))
