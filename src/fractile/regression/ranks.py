"""Confidence intervals by inverting the rank score test (Koenker 1994), which needs no density.

To test that a coefficient equals some value, fix it there and fit the others. The duals of that fit
should then be uncorrelated with its column. The statistic is a step function of the value, so an
interval ends within the last step that passes, at a point interpolated by the next one.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fractile.core.arrays import Floats, fitted_values
from fractile.regression.sample import Sample
from fractile.solver.design import dense_rows
from fractile.solver.exact import solve
from fractile.solver.fitting import pose

_PRECISION = 1e-7  # in standard errors


class _Step(NamedTuple):
    """A stretch of distances from the estimate over which the statistic is constant."""

    near: float
    far: float
    statistic: float


def rank_intervals(sample: Sample, level: float, fit: Floats, confidence: float) -> Floats:
    """(n_terms, 2), from the standard coefficients `fit`; NaN for a redundant term."""
    design = sample.problem.design
    estimates = sample.problem.original(fit)[0]
    critical = stdtrit(sample.n - sample.rank, (1 + confidence) / 2)
    weights = sample.weights
    bread = sample.to_terms @ np.linalg.inv(sample.gram(weights))
    precisions = np.einsum("ij,ij->i", bread, sample.to_terms)
    variances = np.einsum("ij,ij->i", bread @ sample.gram(weights * sample.sizes), bread)
    spread = np.abs(sample.residuals(fit)).mean()

    intervals = np.full((len(bread), 2), np.nan)
    for column in [-1] * design.intercept + design.kept.tolist() if spread else []:
        term = column + design.intercept
        score_error = math.sqrt(level * (1 - level) * variances[term]) / precisions[term]
        test = _RankTest(sample, level, column, estimates[column + 1], score_error)
        guess = spread * math.sqrt(variances[term])
        intervals[term] = [
            test.estimate + sign * test.reach(sign, critical, guess) for sign in (-1, 1)
        ]
    return intervals


class _RankTest:
    """For one column of X, or -1 for the intercept."""

    def __init__(
        self, sample: Sample, level: float, column: int, estimate: float, score_error: float
    ) -> None:
        data, kept = sample.data, sample.problem.design.kept
        self.level, self.estimate, self.score_error = level, estimate, score_error
        self.weights = sample.weights
        self.x = (
            np.ones(len(data.y))
            if column < 0
            else dense_rows(data.X[:, [column]], slice(None))[:, 0]
        )
        self.y = data.y - estimate * self.x
        others = data._replace(
            X=data.X[:, kept[kept != column]], y=self.y, intercept=data.intercept and column >= 0
        )
        self.others = (
            pose(others, may_stay_sparse=False).at_level(level) if sample.rank > 1 else None
        )

    def reach(self, sign: int, critical: float, guess: float) -> float:
        """How far the interval extends on this side."""
        first = inner = outer = self._step(sign, _PRECISION * guess)
        while outer.statistic <= critical:
            if math.isinf(outer.far):
                return math.inf
            inner, outer = outer, self._step(sign, 2 * outer.far + guess)
        if outer is first:
            return 0.0
        last, outer = self._bisect(sign, inner, outer, critical, guess)

        # Where the restricted fit is not unique, several stretches in a row share one statistic.
        start, same = max(last.near, 0), last.statistic - _PRECISION
        if first.statistic > same:
            start = 0
        elif (before := self._step(sign, start - _PRECISION * guess)).statistic > same:
            start = self._bisect(sign, first, before, same, guess)[1].near
        share = (critical - last.statistic) / (outer.statistic - last.statistic)
        return start + share * (last.far - start)

    def _bisect(
        self, sign: int, inner: _Step, outer: _Step, threshold: float, guess: float
    ) -> tuple[_Step, _Step]:
        """The neighbouring steps between which the statistic passes the threshold."""
        for _ in range(60):
            if outer.near - inner.far <= _PRECISION * guess:
                break
            step = self._step(sign, (inner.far + outer.near) / 2)
            inner, outer = (inner, step) if step.statistic > threshold else (step, outer)
        return inner, outer

    def _step(self, sign: int, distance: float) -> _Step:
        x = sign * self.x
        residuals, drift = self.y - distance * x, x
        duals = self.weights * (self.level - (residuals < 0))
        if (others := self.others) is not None:
            problem = replace(others, y=residuals - others.offset)
            solution = solve(problem)
            duals, basis = solution.duals(problem)[0], solution.band[solution.basis]
            # As the distance grows, the fit keeps passing through the same rows.
            turn = np.linalg.solve(others.design.standard_rows(basis), x[basis])
            fits = others.design.original(np.array([solution.coefficients, turn]))
            fitted = fitted_values(others.design.X, fits)
            residuals, drift = problem.y - fitted[:, 0], x - fitted[:, 1]
        moves = np.abs(drift) > 1e-9 * np.abs(drift).max()
        crossings = residuals[moves] / drift[moves]
        near = distance + crossings[crossings <= 0].max(initial=-math.inf)
        far = distance + crossings[crossings >= 0].min(initial=math.inf)
        return _Step(near, far, -float(duals @ x) / self.score_error)
