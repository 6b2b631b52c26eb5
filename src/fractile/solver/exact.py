"""Solve a `Problem` exactly.

Only the sign of a non-zero residual matters to the optimum (Portnoy and Koenker 1997). So:

1. Approach the optimum with Newton steps, on a sample and then on all rows.
2. Solve exactly on the band of rows nearest the fit, with the rest folded into one linear term.
3. Check every row's sign. If all are as assumed, the duals prove the fit optimal for all rows.
   Otherwise add the rows that changed sides to the band, and go back to step 2.
"""

import math
from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.threads import row_blocks
from fractile.solver.band import NO_BASIS, magnitudes, solve_band
from fractile.solver.newton import Survey, approach
from fractile.solver.problem import Problem, Sides, Solution, SolverError
from fractile.solver.sparse import solve_sparse
from fractile.solver.start import first_guess, typical_residual
from fractile.solver.sweep import sweep

# A residual this small beside the numbers that made it counts as zero.
ROUNDING = 2e-11

_JITTER = 1e-3  # of a typical residual
_MOST_ROUNDS = 30


class _Fold(NamedTuple):
    """A band, and the sides and pull assumed for all other terms."""

    terms: Indices
    sides: Sides
    pull: Floats
    radius: float  # how far the fit may move in one round


def solve(problem: Problem, start: Floats | None = None) -> Solution:
    """`start` is a nearby fit, such as that of another level or of other weights."""
    if problem.design.is_left_sparse:
        return solve_sparse(problem)
    n_terms, width = problem.n_terms, problem.n_coefficients
    size = max(6 * width, int(0.6 * math.sqrt(n_terms * width)), 60)
    coefficients = first_guess(problem) if start is None else start
    unit = typical_residual(problem, coefficients)

    if n_terms > max(3 * size, 1000):
        if start is None and (pilot := _pilot(problem)):
            wide = _survey_size(pilot, 0)
            coefficients = approach(pilot, coefficients, wide, _JITTER * unit, wide / 12)[1]
            unit = typical_residual(problem, coefficients, _JITTER * unit) or unit
        wide = _survey_size(problem, size)
        last, coefficients = approach(problem, coefficients, wide, _JITTER * unit, size / 4)
        fold = _narrow(problem, last, coefficients, size, _JITTER * unit)
        if solution := _finish(problem, fold, coefficients, unit):
            return solution

    whole = _Fold(np.arange(n_terms), np.zeros(n_terms, np.int8), np.zeros(width), math.inf)
    if solution := _finish(problem, whole, coefficients, unit):
        return solution
    if start is not None:
        return solve(problem)  # from a start of its own, with other rounding errors
    raise SolverError(
        "The fit could not be proved optimal in double precision. Drop nearly collinear columns, "
        "centre a column before taking powers, or strengthen a very weak penalty."
    )


def _finish(problem: Problem, fold: _Fold, start: Floats, unit: float) -> Solution | None:
    basis = NO_BASIS
    floor = unit if problem.ridge is None else max(unit, 1e-2 * problem.typical_target)
    for attempt in range(_MOST_ROUNDS):
        kinks, n_band = problem.gather(fold.terms).join(problem.extras), len(fold.terms)
        fit = solve_band(problem, kinks, fold.pull, start, basis, unit, fold.radius)
        if fit is None:
            return None
        start = fit.coefficients
        residuals = kinks.residuals(start)
        slack = (kinks.duals(residuals) - fit.duals) * residuals
        allowed = (kinks.high - kinks.low) * ROUNDING * magnitudes(kinks, start, floor)
        loss, gap = float((slack + fit.duals * residuals)[:n_band].sum()), float(slack.sum())

        crossed = np.empty(0, np.int64)
        if n_band < problem.n_terms:
            check = sweep(problem, start, 1e-2 * ROUNDING * unit, 0)
            crossed, folded_gap = _crossed(problem, check.sides * fold.sides, start, unit)
            loss, gap = check.loss, gap + folded_gap
        # A vertex answers for each row. An interior point, or a vertex whose rounding error no
        # further round has cured, answers for their sum.
        by_row = len(fit.basis) > 0 and attempt < _MOST_ROUNDS // 2
        is_tight = (slack <= allowed).all() if by_row else slack.sum() <= allowed.sum()
        if is_tight and not fit.is_fenced and len(crossed) == 0:
            return Solution(
                start, loss, gap, fold.sides, fold.terms, fit.duals, fit.basis, fit.is_unique
            )

        fold = _unfold(problem, fold, crossed)
        basis = fit.basis + len(crossed) * (fit.basis >= n_band)  # the extras come last
        if fit.is_fenced and len(crossed) < n_band / 2:
            fold = fold._replace(radius=3 * fold.radius)
    return None


def _crossed(
    problem: Problem, agreement: Sides, coefficients: Floats, unit: float
) -> tuple[Indices, float]:
    """The terms that are really on the wrong side, and the loss of those within rounding of it."""
    suspects = np.flatnonzero(agreement < 0)
    is_real, gap = np.empty(len(suspects), bool), 0.0
    for block in row_blocks(len(suspects), 20_000):
        kinks = problem.gather(suspects[block])
        errors = np.abs(kinks.residuals(coefficients))
        is_real[block] = errors > ROUNDING * magnitudes(kinks, coefficients, unit)
        gap += float((kinks.high - kinks.low) @ errors)
    return suspects[is_real], gap


def _narrow(problem: Problem, at: Survey, coefficients: Floats, size: int, jitter: float) -> _Fold:
    """Keep the `size` terms of a survey's band that are nearest to these coefficients."""
    residuals = at.band.residuals(coefficients)
    distances = np.abs(residuals) / problem.leverage_of(at.terms)
    reach = np.partition(distances, size)[size] if size < len(distances) else distances.max()
    is_far = distances > reach
    sides = at.sweep.sides.copy()
    sides[at.terms] = np.sign(residuals) * is_far
    pull = at.sweep.pull + (at.band.duals(residuals) * is_far) @ at.band.rows
    return _Fold(at.terms[~is_far], sides, pull, reach + 2 * jitter)


def _unfold(problem: Problem, fold: _Fold, terms: Indices) -> _Fold:
    kinks, sides = problem.gather(terms), fold.sides.copy()
    pull = fold.pull - kinks.duals(sides[terms].astype(np.float64)) @ kinks.rows
    sides[terms] = 0
    return _Fold(np.append(fold.terms, terms), sides, pull, fold.radius)


def _pilot(problem: Problem) -> Problem | None:
    n_rows = len(problem.y)
    size = int(0.5 * problem.design.rank**0.5 * n_rows ** (2 / 3))
    is_worthwhile = size < n_rows / 8 and problem.n_terms * problem.design.rank > 200_000
    return problem.sample(size) if is_worthwhile else None


def _survey_size(problem: Problem, band_size: int) -> int:
    return min(
        max(2 * band_size, 60 * problem.n_coefficients), problem.n_terms // 6 + band_size // 2
    )
