"""Fits with penalties, constraints, shared slopes or ordered levels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices, fitted_values
from fractile.solver.band import magnitudes
from fractile.solver.design import dense_rows
from fractile.solver.exact import solve
from fractile.solver.finish import ROUNDING
from fractile.solver.fitting import Data, pose
from fractile.solver.problem import Kinks, Problem, Solution, SolverError

# A constraint is a kink that is free on one side and steep on the other. Once it is steeper than
# the data can pull, the fit obeys it exactly. These are multiples of the total weight.
_STEEPNESS = (1e2, 1e5, 1e8)
_MOST_ROUNDS = 100


class Constraints(NamedTuple):
    """`rows @ [intercept, *slopes] >= bounds`, at every level."""

    rows: Floats
    bounds: Floats


class Restrictions(NamedTuple):
    shared_slopes: bool = False
    ordered: bool = False  # no level's fit may lie below the previous one's at a training row
    constraints: Constraints | None = None
    lasso: Floats | None = None  # (n_levels, n_columns): the cost of each |slope|
    ridge: Floats | None = None  # likewise, of each slope**2 / 2


class Fit(NamedTuple):
    coefficients: Floats  # (n_levels, 1 + n_columns), the intercept first
    problem: Problem
    solution: Solution


def fit_restricted(
    data: Data, levels: Floats, restrictions: Restrictions, start: Floats | None = None
) -> Fit:
    """Fit the increasing levels jointly. `start` is a nearby fit, laid out like the result."""
    problem = _joint_problem(data, levels, restrictions)
    lasso, lasso_slots = _lasso_kinks(problem, restrictions.lasso)
    problem = replace(problem, extras=lasso)
    limits = _constraint_rows(problem, restrictions.constraints)
    guess = None if start is None else problem.standard(start)
    for _ in range(_MOST_ROUNDS):
        solution = _solve_within(problem, limits, guess)
        guess = solution.coefficients
        if not restrictions.ordered or len(crossings := _crossing_rows(data, problem, guess)) == 0:
            break
        limits = Constraints(
            np.vstack([limits.rows, crossings]), np.append(limits.bounds, np.zeros(len(crossings)))
        )
    else:
        raise SolverError("The levels could not be kept apart. Fit fewer, or drop non_crossing.")

    if lasso is not None:
        # A lasso kink whose dual is not at a bound is one that the fit passes through.
        positions = len(solution.band) + np.arange(len(lasso_slots))
        is_inside = np.abs(solution.band_duals[positions]) < (1 - 1e-7) * lasso.high
        is_tiny = np.abs(guess[lasso_slots]) < 1e-7 * problem.typical_target
        guess[lasso_slots[(is_inside & is_tiny) | np.isin(positions, solution.basis)]] = 0
    return Fit(problem.original(guess), problem, solution)


def _joint_problem(data: Data, levels: Floats, restrictions: Restrictions) -> Problem:
    n_columns = data.X.shape[1]
    anchors = [] if restrictions.constraints is None else [restrictions.constraints.rows]
    if is_penalised := restrictions.lasso is not None or restrictions.ridge is not None:
        anchors.append(np.eye(n_columns, n_columns + 1, 1))
    problem = pose(data, np.vstack(anchors) if anchors else None, may_stay_sparse=not is_penalised)
    design = problem.design

    parts = np.arange(len(levels))[:, None]
    slots = np.arange(design.rank) + design.rank * parts
    if restrictions.shared_slopes:
        slots = np.hstack([parts, np.arange(design.rank - 1) + len(levels) + 0 * parts])
    problem = replace(problem, levels=levels, slots=slots)
    if restrictions.ridge is None:
        return problem
    return replace(problem, ridge=_by_slot(problem, restrictions.ridge / design.scale**2))


def _by_slot(problem: Problem, costs: Floats) -> Floats:
    """Add up each level's cost of each slope, by the coefficient that stands for it."""
    design = problem.design
    slots = problem.slots[:, design.intercept :].ravel()
    totals = np.bincount(slots, costs[:, design.kept].ravel(), problem.n_coefficients)
    return totals.astype(np.float64)


def _lasso_kinks(problem: Problem, costs: Floats | None) -> tuple[Kinks | None, Indices]:
    if costs is None:
        return None, np.empty(0, np.int64)
    steepness = _by_slot(problem, costs / problem.design.scale)
    slots = np.flatnonzero(steepness)
    rows = np.eye(problem.n_coefficients)[slots]
    return Kinks(rows, np.zeros(len(slots)), -steepness[slots], steepness[slots]), slots


def _constraint_rows(problem: Problem, constraints: Constraints | None) -> Constraints:
    if constraints is None:
        return Constraints(np.empty((0, problem.n_coefficients)), np.empty(0))
    standard = problem.design.standard_combinations(constraints.rows)
    rows = np.vstack([_placed(problem, standard, slots) for slots in problem.slots])
    bounds = constraints.bounds - constraints.rows[:, 0] * problem.offset
    return Constraints(rows, np.tile(bounds, len(problem.levels)))


def _crossing_rows(data: Data, problem: Problem, coefficients: Floats) -> Floats:
    """For each pair of neighbouring levels, constraints at the rows where they cross the most."""
    design, found = problem.design, []
    fits = design.original(coefficients[problem.slots])
    for lower in range(len(fits) - 1):
        difference, size = (
            fits[lower + 1] - fits[lower],
            np.abs(fits[lower : lower + 2]).sum(axis=0),
        )
        gaps = fitted_values(data.X, difference)
        crossed = np.flatnonzero(gaps < 0)
        _, distinct = np.unique(gaps[crossed], return_index=True)
        worst = crossed[distinct[: design.rank + 5]]
        sizes = np.abs(dense_rows(data.X, worst)) @ size[1:] + size[0] + problem.typical_target
        rounding = 10 * ROUNDING * sizes
        standard = design.standard_rows(worst[gaps[worst] < -rounding])
        above, below = (_placed(problem, standard, problem.slots[lower + k]) for k in (1, 0))
        found.append(above - below)
    return np.vstack([np.empty((0, problem.n_coefficients)), *found])


def _solve_within(problem: Problem, limits: Constraints, start: Floats | None) -> Solution:
    if len(limits.bounds) == 0:
        return solve(problem, start)
    is_sparse = problem.design.is_left_sparse
    lengths = np.linalg.norm(limits.rows if is_sparse else limits.rows @ problem.whitening, axis=1)
    lengths[lengths == 0] = 1
    weight = problem.n_terms * (1 if problem.weights is None else problem.weights.mean())
    for steepness in _STEEPNESS:
        high = np.full(len(lengths), steepness * weight)
        kinks = Kinks(limits.rows / lengths[:, None], limits.bounds / lengths, 0 * high, high)
        extras = kinks if problem.extras is None else problem.extras.join(kinks)
        solution = solve(replace(problem, extras=extras), start)
        start = solution.coefficients
        # Only a broken constraint pulls with all its strength, unless its opposite holds it.
        is_strained = solution.band_duals[-len(high) :] > 0.99 * high
        if not (
            kinks.residuals(start) > 1e-8 * magnitudes(kinks, start, 1e-3 * problem.typical_target)
        )[is_strained].any():
            return solution
    raise ValueError("The constraints contradict each other, so no fit satisfies them all.")


def _placed(problem: Problem, standard: Floats, slots: Indices) -> Floats:
    rows = np.zeros((len(standard), problem.n_coefficients))
    rows[:, slots] = standard
    return rows
