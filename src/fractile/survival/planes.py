"""Keep a linear fit straight where its quantiles pass the end of follow-up.

Rows that outlast follow-up are placed at its end, which would bend a line that should carry on
beyond it. As in Powell's (1986) estimator, each level is refitted on the rows whose fitted quantile
lies within follow-up, until that set settles.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fractile.core.arrays import Flags, Floats, fitted_values
from fractile.core.loss import pinball
from fractile.core.threads import serial_blas
from fractile.core.wrappers import final_model
from fractile.models.linear import LinearQuantileRegressor
from fractile.solver.certificate import Certificate, Outcome
from fractile.solver.exact import solve
from fractile.solver.fitting import NEIGHBOURING, Data, pose
from fractile.solver.problem import Problem, Solution

_MOST_ROUNDS = 20
_TRACE = 1e-6  # of its weight stays with a row beyond follow-up, so that every term has some


def refit_within_follow_up(
    model: Any, X: Any, y: Floats, weights: Floats, horizons: Floats
) -> None:
    """Mends `model` in place, if it is a plain linear one that was fitted on these rows."""
    linear = final_model(model)
    if not isinstance(linear, LinearQuantileRegressor) or not linear._is_plain():
        return
    X = model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X
    kept = np.flatnonzero(weights)
    features = linear.schema_.encode(linear._table(X).take_rows(kept), "", linear.n_jobs)
    design, planes = linear.dummies_.expand(linear.schema_, features), linear.planes_
    y, weights, horizons = y[kept], weights[kept], horizons[kept] - 1e-9 * np.abs(y).max()
    with serial_blas():
        problem = pose(Data(design, y, weights, linear.fit_intercept, linear.n_jobs))
        solutions, is_within, previous = [], None, -1.0
        for level, plane in zip(planes.levels, planes.coefficients, strict=True):
            if is_within is None or level - previous > NEIGHBOURING:
                is_within, start = (
                    fitted_values(design, plane) < horizons,
                    problem.standard(plane[None]),
                )
            solution, is_within = _settle(problem.at_level(level), horizons, is_within, start)
            solutions.append(Outcome.of(solution))
            previous, start = level, solution.coefficients
    coefficients = np.vstack([problem.original(found.coefficients) for found in solutions])
    linear.planes_ = replace(planes, coefficients=coefficients)
    linear.certificate_ = Certificate.of(solutions)


def _settle(
    problem: Problem, horizons: Floats, is_within: Flags, start: Floats
) -> tuple[Solution, Flags]:
    """The fit with the least loss up to the horizons, and the rows for which it is within them."""
    y, weights, horizons = problem.y, problem.weights, horizons - problem.offset
    assert weights is not None
    tried: dict[bytes, tuple[float, Solution, Flags]] = {}
    while (key := np.packbits(is_within).tobytes()) not in tried and len(tried) < _MOST_ROUNDS:
        # The other rows only nudge upwards the terms that none of these speaks for.
        targets, shares = (
            np.where(is_within, y, y.max() + np.ptp(y)),
            np.where(is_within, 1, _TRACE),
        )
        solution = solve(replace(problem, y=targets, weights=weights * shares), start)
        start = solution.coefficients
        fitted = fitted_values(problem.design.X, problem.design.original(start))
        errors, is_within = (
            np.minimum(y, horizons) - np.minimum(fitted, horizons),
            fitted < horizons,
        )
        tried[key] = float(weights @ pinball(errors, problem.levels[0])), solution, is_within
    return min(tried.values(), key=lambda found: found[0])[1:]
