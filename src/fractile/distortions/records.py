"""Future record values of a sequence of independent draws."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.optimize import minimize
from scipy.special import gammainc, gammaincinv

from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution, Rows
from fractile.core.intake import read_vector
from fractile.distortions.joint import Predictor, fit_law, read_within


@dataclass(frozen=True, eq=False)
class Records(Predictor):
    """From a current record high to the one `steps` later, for draws from a SciPy law.

    On the scale of -log(survival), each record exceeds the last by a standard exponential.
    """

    law: Any
    steps: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.steps, Integral) or self.steps < 1:
            raise ValueError(f"steps must be a whole number from 1, not {self.steps!r}.")

    def predict_distribution(self, x: ArrayLike) -> Distribution:
        """The distribution of the later record, for each current one."""
        values = read_within(x, self.law)
        hazards = -self.law.logsf(values)
        for value in values[hazards > 600][:1]:
            raise ValueError(
                f"Under this law a record of {value:g} is all but impossible. Refit it."
            )
        return _Later(self, hazards[:, None])


def fit_records(values: ArrayLike, law: Any = stats.expon, steps: int = 1) -> Records:
    """Fit a SciPy family to the record highs among `values`, by the likelihood of records.

    Use it when only the records are known. With the whole sequence, fit the law to all of it and
    pass that to `Records`.
    """
    highs = np.unique(np.maximum.accumulate(read_vector(values, "values", None)))
    if not isinstance(law, stats.rv_continuous):
        return Records(fit_law(law, highs), steps)
    is_free = np.array([*[True] * law.numargs, law.a != 0, True])
    if len(highs) < is_free.sum():
        raise ValueError(f"{len(highs)} records cannot identify {is_free.sum()} parameters.")
    start = np.array(fit_law(law, highs).args, np.float64)
    units = np.append(np.abs(start[:-2]) + 0.1, [start[-1]] * 2) * is_free

    def at(moves: Floats) -> Any:
        return law(*(start + units * moves))

    def cost(moves: Floats) -> float:
        with np.errstate(all="ignore"):
            trial = at(moves)
            total = trial.logsf(highs[:-1]).sum() - trial.logpdf(highs).sum()
        return float(total) if np.isfinite(total) else 1e300

    simplex = np.vstack([np.zeros(len(start)), -0.3 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-10, "maxfev": 2000}
    found = minimize(cost, simplex[0], method="Nelder-Mead", options=options)
    if not found.success:
        raise ValueError(
            f"The fit did not converge: {len(highs)} records do not pin down the {law.name} law. "
            "Use a family with fewer parameters."
        )
    return Records(at(found.x), steps)


@dataclass(frozen=True, eq=False, repr=False)
class _Later(Distribution):
    records: Records
    hazards: Floats  # (n, 1): -log(survival) at the current record

    def __len__(self) -> int:
        return len(self.hazards)

    def _take(self, rows: Rows) -> Self:
        return replace(self, hazards=self.hazards[rows])

    def _quantile(self, levels: Floats) -> Floats:
        hazards = self.hazards + gammaincinv(self.records.steps, levels)
        return np.asarray(self.records.law.isf(np.exp(-hazards)))

    def _cdf(self, values: Floats) -> Floats:
        gains = -self.records.law.logsf(values) - self.hazards
        return np.asarray(gammainc(self.records.steps, gains.clip(0)))
