"""Hand a wide sparse problem to HiGHS, in its dual form, which has a row for each coefficient."""

import contextlib
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import linprog

from fractile.core.arrays import Floats
from fractile.solver.conditioning import typical_size
from fractile.solver.design import Design
from fractile.solver.interior import Solve, factorise_dense, minimise_with_quadratic
from fractile.solver.problem import Kinks, Problem, Solution, SolverError

_MANY_TERMS, _MOST_OTHERS, _REACHES = 10_000, 300, (1e-3, 3e-2)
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

    kinks, unit = Kinks(rows.tocsr(), targets, *bounds.T), typical_size(problem.y[:, None])[0]
    if n_terms > _MANY_TERMS and (near := _approach(kinks, unit)) is not None:
        for reach in _REACHES:
            with contextlib.suppress(SolverError):
                return _by_highs(kinks, n_terms, unit, near, reach * unit)
    return _by_highs(kinks, n_terms, unit, np.zeros(shape[1]), np.inf)


def _by_highs(kinks: Kinks, n_terms: int, unit: float, start: Floats, reach: float) -> Solution:
    """A kink that lies beyond `reach` of `start` is taken to keep its side. The gap checks that."""
    residuals = kinks.residuals(start)
    band, duals = np.flatnonzero(np.abs(residuals) <= reach), kinks.duals(residuals)
    duals[band] = 0
    if len(band) == 0:
        raise SolverError("No row lies on the fit.")
    found = linprog(
        -residuals[band] / unit,
        A_eq=kinks.rows[band].T,
        b_eq=-(duals @ kinks.rows),
        bounds=np.column_stack([kinks.low, kinks.high])[band],
        options=_TOLERANCES,
        method="highs-ipm",
    )
    if not found.success:
        raise SolverError(f"HiGHS could not solve this sparse design: {found.message}")
    duals[band], coefficients = found.x, start - found.eqlin.marginals * unit + 0.0
    residuals = kinks.residuals(coefficients)
    residuals[n_terms:] *= np.abs(residuals[n_terms:]) > 1e-9 * unit  # steep kinks magnify rounding
    costs = kinks.duals(residuals) * residuals
    gap = float((costs - duals * residuals).sum())
    if gap > 1e-9 * costs.sum() + 1e-11 * unit * (kinks.high - kinks.low)[:n_terms].sum():
        raise SolverError("HiGHS stopped short of the optimum. Rescale extreme values of X and y.")
    inside = np.flatnonzero((duals > kinks.low + 1e-9) & (duals < kinks.high - 1e-9))
    sides, terms = np.zeros(n_terms, np.int8), np.arange(n_terms)
    loss, is_unique = float(costs[:n_terms].sum()), len(inside) == len(start)
    return Solution(coefficients, loss, gap, sides, terms, duals, inside, is_unique)


def _approach(kinks: Kinks, unit: float) -> Floats | None:
    """A nearly exact fit, if the design is one factor of very many levels beside a few columns."""
    rows: Any = kinks.rows
    order = np.argsort(np.bincount(rows.indices, minlength=rows.shape[1]), kind="stable")
    levels, others = np.sort(order[:-_MOST_OTHERS]), np.sort(order[-_MOST_OTHERS:])
    if np.diff(rows[:, levels].indptr).max() > 1:
        return None

    def factorise(system: Any) -> Solve | None:
        # No row has two of the levels, so their block is diagonal, and is eliminated first.
        system = system.tocsr()
        diagonal, by_others = system.diagonal()[levels], system[others]
        coupling, own = by_others[:, levels], by_others[:, others].toarray()
        scaled = coupling / diagonal
        rest = factorise_dense(
            own + np.diag(1e-13 * own.diagonal()) - (scaled @ coupling.T).toarray()
        )

        def solve(right: Floats) -> Floats:
            assert rest
            step = np.empty(len(right))
            step[others] = rest(right[others] - scaled @ right[levels])
            step[levels] = (right[levels] - step[others] @ coupling) / diagonal
            return step

        return solve if rest else None

    nothing = scipy.sparse.csr_array((len(order),) * 2)
    found = minimise_with_quadratic(kinks, nothing, np.zeros(len(order)), unit, factorise)
    return found[0] if found else None
