"""Tests of the endogenous effects that hold their level however weak the instruments are.

Under the true effects, the rank scores of the net outcome on the exogenous terms are unrelated to
the instruments. That is Chernozhukov and Hansen's (2008) idea, with a score statistic in place of
their Wald statistic, so that it does not rest on the size of a density.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from fractile.core.arrays import Floats
from fractile.regression.densities import from_kernel
from fractile.regression.instruments.system import System, residualise
from fractile.solver.exact import solve

# Trial effects, in standard errors from the estimate: dense nearby, and reaching all but infinity.
_OFFSETS = 3 * np.tan(np.linspace(-1, 1, 41) * (np.pi / 2 - 1e-4))


class Profile(NamedTuple):
    effects: Floats
    statistics: Floats
    pieces: Floats  # (n_pieces, 2): the effects that are not rejected


def score_statistic(system: System, level: float, effects: Floats) -> float:
    """Chi-square, with a degree of freedom for each instrument."""
    sample = system.exogenous
    problem = system.net_of(sample.problem.at_level(level), effects)
    solution = solve(problem)
    scores, residuals = solution.duals(problem)[0], problem.y - sample.fitted(solution.coefficients)
    with np.errstate(all="ignore"):  # a perfect fit has no density, and then any weights will do
        densities = np.nan_to_num(from_kernel(sample, level, residuals), posinf=1)
    densities += 1e-6 * densities.mean() or 1
    rows = residualise(system.instruments, system.controls, sample.weights * densities)
    spreads = (
        scores if sample.clusters is not None else np.sqrt(level * (1 - level)) * sample.weights
    )
    total, covariance = scores @ rows, system.score_covariance(spreads, rows)
    return float(total @ np.linalg.pinv(covariance, hermitian=True) @ total)


def profile(
    system: System, level: float, estimate: float, error: float, critical: float
) -> Profile:
    """Invert the test for one endogenous term."""

    @functools.cache
    def excess(effect: float) -> float:
        return score_statistic(system, level, np.array([effect])) - critical

    effects = estimate + error * _OFFSETS
    statistics = np.array([excess(effect) for effect in effects]) + critical
    is_kept = statistics <= critical
    ends = [
        brentq(excess, effects[k], effects[k + 1], xtol=0.01 * error, rtol=1e-12)
        for k in np.flatnonzero(np.diff(is_kept))
    ]
    ends = [-np.inf] * int(is_kept[0]) + ends + [np.inf] * int(is_kept[-1])
    return Profile(effects, statistics, np.reshape(ends, (-1, 2)))
