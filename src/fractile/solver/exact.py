"""Solve a `Problem` exactly.

Only the sign of a non-zero residual matters to the optimum (Portnoy and Koenker 1997). So:

1. Approach the optimum with Newton steps, on a sample and then on all rows.
2. Solve exactly on the band of rows nearest the fit, with the rest folded into one linear term.
3. Check every row's sign. If all are as assumed, the duals prove the fit optimal for all rows.
   Otherwise add the rows that changed sides to the band, and go back to step 2.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from fractile.core.arrays import Floats
from fractile.solver.finish import Fold, check_sides, finish
from fractile.solver.newton import Survey, approach, surveyor
from fractile.solver.problem import Problem, Solution, SolverError
from fractile.solver.sparse import solve_sparse
from fractile.solver.start import first_guess, typical_residual

FEW_TERMS = 1000  # so few are solved whole
JITTER = 1e-3  # of a typical residual
UNPROVED = (
    "The fit could not be proved optimal in double precision. Drop nearly collinear columns, "
    "centre a column before taking powers, or strengthen a very weak penalty."
)


def solve(problem: Problem, start: Floats | None = None) -> Solution:
    """`start` is a nearby fit, such as that of another level or of other weights."""
    if problem.design.is_left_sparse:
        return solve_sparse(problem)
    size = band_size(problem.n_terms, problem.n_coefficients)
    coefficients = first_guess(problem) if start is None else start
    unit = typical_residual(problem, coefficients)

    if problem.n_terms > max(3 * size, FEW_TERMS):
        if start is None and (pilot := _pilot(problem)):
            wide = _survey_size(pilot, 0)
            coefficients = approach(
                pilot, coefficients, surveyor(pilot, wide, JITTER * unit), wide, wide / 12
            )[1]
            unit = typical_residual(problem, coefficients, JITTER * unit) or unit
        wide = _survey_size(problem, size)
        look = surveyor(problem, wide, JITTER * unit)
        last, coefficients = approach(problem, coefficients, look, wide, size / 4)
        fold = _narrow(problem, last, coefficients, size, JITTER * unit)
        check = functools.partial(check_sides, problem, fold.sides, unit)
        if solution := finish(problem, fold, coefficients, unit, check):
            return solution

    if solution := finish(problem, _whole(problem), coefficients, unit, None):
        return solution
    if start is not None:
        return solve(problem)  # from a start of its own, with other rounding errors
    raise SolverError(UNPROVED)


def solve_in_turn(problem: Problem, levels: Floats) -> Iterator[Solution]:
    """A problem of few terms at a grid of levels, each a few pivots from the one before."""
    whole, last = _whole(problem), solve(problem.at_level(levels[0]))
    weights, unit = whole.band.high - whole.band.low, typical_residual(problem, last.coefficients)
    yield last
    for level in levels[1:]:
        band = whole.band._replace(low=weights * (level - 1), high=weights * level)
        found = finish(
            problem, whole._replace(band=band), last.coefficients, unit, None, last.basis
        )
        yield (last := found or solve(problem.at_level(level)))


def band_size(n_terms: int, n_coefficients: int) -> int:
    return max(6 * n_coefficients, int(0.6 * math.sqrt(n_terms * n_coefficients)), 60)


def _whole(problem: Problem) -> Fold:
    terms, pull = np.arange(problem.n_terms), np.zeros(problem.n_coefficients)
    return Fold(terms, problem.gather(terms), np.zeros(len(terms), np.int8), pull, math.inf)


def _narrow(problem: Problem, at: Survey, coefficients: Floats, size: int, jitter: float) -> Fold:
    """Keep the `size` terms of a survey's band that are nearest to these coefficients."""
    residuals = at.band.residuals(coefficients)
    distances = np.abs(residuals) / at.leverage
    reach = np.partition(distances, size)[size] if size < len(distances) else distances.max()
    is_far = distances > reach
    sides = at.sweep.sides.copy()
    sides[at.terms] = np.sign(residuals) * is_far
    pull = at.sweep.pull + (at.band.duals(residuals) * is_far) @ at.band.rows
    terms = at.terms[~is_far]
    return Fold(terms, problem.gather(terms), sides, pull, reach + 2 * jitter)


def _pilot(problem: Problem) -> Problem | None:
    n_rows = len(problem.y)
    size = int(0.5 * problem.design.rank**0.5 * n_rows ** (2 / 3))
    is_worthwhile = size < n_rows / 8 and problem.n_terms * problem.design.rank > 200_000
    return problem.sample(size) if is_worthwhile else None


def _survey_size(problem: Problem, size: int) -> int:
    return min(max(2 * size, 60 * problem.n_coefficients), problem.n_terms // 6 + size // 2)
