"""Inverse quantile regression (Chernozhukov and Hansen 2006).

Take trial effects of the endogenous terms off the outcome, and regress what is left on the
exogenous terms and the instruments. The true effects leave the instruments nothing to explain.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from fractile.core.arrays import Floats
from fractile.regression.densities import from_kernel
from fractile.regression.instruments.system import System
from fractile.solver.design import dense_rows
from fractile.solver.exact import solve

Gap = Callable[[Floats], Floats]  # from trial effects to the coefficients of the instruments

_MOST_DOUBLINGS, _MOST_STEPS = 12, 60
_NEAR_ENOUGH = 0.3  # standard errors; the equations are jagged, so several are never met exactly


class InverseEstimator:
    def __init__(self, system: System) -> None:
        self.system, exogenous = system, system.exogenous
        # One instrument for each endogenous term: its own least-squares prediction.
        self.predicted = system.instruments @ system.first_stage_slopes()
        columns = np.hstack([dense_rows(exogenous.data.X, slice(None)), self.predicted])
        self.auxiliary = exogenous.with_columns(columns, exogenous.data.y, True)
        self.guess, self.errors, self.spread = system.two_stage_least_squares()

    def estimate(self, level: float, weights: Floats | None) -> tuple[Floats, bool]:
        """The intercept and slopes of the structural terms, and whether they are a solution."""
        problem = replace(self.auxiliary.problem.at_level(level), weights=weights)
        k, last = len(self.guess), None

        def regress(effects: Floats) -> Floats:
            nonlocal last
            last = solve(self.system.net_of(problem, effects), last).coefficients
            return problem.original(last).ravel()

        def unexplained(effects: Floats) -> Floats:
            return regress(effects)[-k:]

        search = self._bracket if k == 1 else self._iterate
        effects, is_solved = search(unexplained)
        is_endogenous = np.append(False, self.system.is_endogenous)
        coefficients = np.empty(len(is_endogenous))
        coefficients[is_endogenous], coefficients[~is_endogenous] = effects, regress(effects)[:-k]
        return coefficients, is_solved

    def loadings(self, level: float, residuals: Floats) -> Floats | None:
        """How each row's score moves the whitened estimates; None if the rows cannot tell."""
        sample = self.system.structural
        instruments = self.auxiliary.whitened(slice(None))
        densities = sample.weights * from_kernel(sample, level, residuals)
        jacobian = (instruments.T * densities) @ sample.whitened(slice(None))
        if jacobian.shape[0] != jacobian.shape[1] or np.linalg.cond(jacobian) > 1e10:
            return None
        return np.asarray(instruments @ np.linalg.inv(jacobian).T)

    def _bracket(self, unexplained: Gap) -> tuple[Floats, bool]:
        """Step outwards from two-stage least squares until the sign changes."""
        gap = functools.cache(lambda effect: float(unexplained(np.array([effect]))[0]))
        start, error = float(self.guess[0]), float(self.errors[0])
        step = np.copysign(max(abs(gap(start)), error / 2), gap(start))
        ends = [start + side * step * 2**k for k in range(_MOST_DOUBLINGS) for side in (1, -1)]
        for end in ends:
            if gap(end) * gap(start) <= 0:
                return np.array([brentq(gap, start, end, xtol=1e-4 * error)]), True
        return self.guess, False

    def _iterate(self, unexplained: Gap) -> tuple[Floats, bool]:
        """What is unexplained is roughly what the effects lack, so add it, in shrinking shares."""
        slopes, n = self.system.first_stage_slopes(), self.system.structural.n
        effects, best, least = self.guess, self.guess, np.inf
        for step in range(_MOST_STEPS):
            gap = unexplained(effects)
            if (misfit := np.linalg.norm(slopes @ gap) * n**0.5 / self.spread) < least:
                best, least = effects, float(misfit)
            if least < 0.01:
                break
            effects = effects + gap / (1 + step / 10)
        return best, least < _NEAR_ENOUGH
