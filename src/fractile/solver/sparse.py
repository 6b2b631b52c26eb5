"""Hand a wide sparse problem to HiGHS, in its dual form, which has a row for each coefficient."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import linprog

from fractile.solver.conditioning import typical_size
from fractile.solver.design import Design
from fractile.solver.problem import Problem, Solution, SolverError

_TOLERANCES = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def should_stay_sparse(X: Any) -> bool:
    """The band method makes a few rows for each column dense, which must be few beside all."""
    n_rows, n_columns = X.shape
    return bool(scipy.sparse.issparse(X) and n_columns > max(50, min(1000, n_rows // 20)))


def sparse_design(X: Any, intercept: bool) -> Design:
    largest = abs(X).max(axis=0).toarray().ravel()
    scale, kept = typical_size(largest[None]), np.flatnonzero(largest)
    return Design(X, intercept, np.zeros(X.shape[1]), scale, kept, np.empty((0, 0)))


def solve_sparse(problem: Problem) -> Solution:
    design, n_terms = problem.design, problem.n_terms
    scaled = (design.X @ scipy.sparse.diags_array(1 / design.scale))[:, design.kept]
    standard = scipy.sparse.hstack([np.ones((design.n_rows, int(design.intercept))), scaled], "csr")
    shape = design.n_rows, problem.n_coefficients
    blocks = [
        scipy.sparse.csr_array((standard.data, slots[standard.indices], standard.indptr), shape)
        for slots in problem.slots
    ]
    weights = np.ones(design.n_rows) if problem.weights is None else problem.weights
    targets = np.tile(problem.y, len(blocks))
    bounds = np.column_stack([np.outer(problem.levels - side, weights).ravel() for side in (1, 0)])
    if (extras := problem.extras) is not None:
        blocks.append(scipy.sparse.csr_array(extras.rows))
        targets = np.append(targets, extras.targets)
        bounds = np.vstack([bounds, np.column_stack([extras.low, extras.high])])
    rows = scipy.sparse.vstack(blocks)

    unit = typical_size(problem.y[:, None])[0]
    found = linprog(
        -targets / unit,
        A_eq=rows.T,
        b_eq=np.zeros(shape[1]),
        bounds=bounds,
        options=_TOLERANCES,
        method="highs-ipm",
    )
    if not found.success:
        raise SolverError(f"HiGHS could not solve this sparse design: {found.message}")
    coefficients = -found.eqlin.marginals * unit + 0.0
    residuals = targets - rows @ coefficients
    residuals[n_terms:] *= np.abs(residuals[n_terms:]) > 1e-9 * unit  # steep kinks magnify rounding
    costs = np.where(residuals > 0, bounds[:, 1], bounds[:, 0]) * residuals
    gap = float((costs - found.x * residuals).sum())
    if gap > 1e-9 * costs.sum() + 1e-11 * unit * weights.sum():
        raise SolverError("HiGHS stopped short of the optimum. Rescale extreme values of X and y.")
    inside = np.flatnonzero((found.x > bounds[:, 0] + 1e-9) & (found.x < bounds[:, 1] - 1e-9))
    sides, band = np.zeros(n_terms, np.int8), np.arange(n_terms)
    loss, is_unique = float(costs[:n_terms].sum()), len(inside) == shape[1]
    return Solution(coefficients, loss, gap, sides, band, found.x, inside, is_unique)
