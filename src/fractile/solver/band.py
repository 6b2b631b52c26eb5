"""Solve a few kinks exactly, under a constant pull from all the others."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fractile.core.arrays import Floats, Indices
from fractile.solver.interior import minimise_with_quadratic
from fractile.solver.problem import Kinks, Problem
from fractile.solver.simplex import find_vertex
from fractile.solver.sweep import noise

NO_BASIS = np.empty(0, np.int64)

_WIDE = 400  # coefficients
_TIE_BREAK = 1e-13  # above rounding error, and well below what counts as a zero residual


class BandFit(NamedTuple):
    coefficients: Floats
    duals: Floats
    basis: Indices  # empty if the fit is not a vertex of the kinks
    is_fenced: bool  # it would have gone further, so it is not optimal
    is_unique: bool


def solve_band(
    problem: Problem,
    kinks: Kinks,
    pull: Floats,
    start: Floats,
    basis: Indices,
    unit: float,
    radius: float,
) -> BandFit | None:
    """`unit` is a typical residual. Returns None if the arithmetic breaks down.

    A band may have too few rows of some kind to hold the pull of the rest, so the fit is fenced
    in: no whitened coefficient moves by more than `radius`.
    """
    whitening, n_kinks, pull = problem.whitening, len(kinks.targets), pull @ problem.whitening
    residuals = kinks.residuals(start)
    sizes = magnitudes(kinks, start, unit)
    residuals += _TIE_BREAK * sizes * noise(np.arange(n_kinks))
    local = kinks._replace(rows=kinks.rows @ whitening, targets=residuals)
    if math.isfinite(radius):
        steep = 10 * ((kinks.high - kinks.low).sum() + np.abs(pull).sum())
        axes, ones = np.eye(len(start)), np.ones(2 * len(start))
        local = local.join(Kinks(np.vstack([axes, -axes]), -radius * ones, 0 * ones, steep * ones))

    if problem.ridge is not None:
        quadratic = (whitening.T * problem.ridge) @ whitening
        pull -= (problem.ridge * start) @ whitening
        if (
            found := minimise_with_quadratic(
                local, quadratic, pull, max(sizes.mean() / 4, 1e-3 * problem.typical_target)
            )
        ) is None:
            return None
        step, duals = found
        is_fenced = np.abs(step).max() > 0.99 * radius
        return BandFit(start + whitening @ step, duals[:n_kinks], NO_BASIS, is_fenced, True)

    columns, residuals = np.ascontiguousarray(local.rows.T), local.targets
    if len(start) > _WIDE and len(basis) == 0:
        basis, residuals = _vertex_near_optimum(local, pull, unit)
    if (vertex := find_vertex(columns, residuals, local.low, local.high, pull, basis)) is None:
        return None
    if vertex.basis.max() >= n_kinks:
        step = _pass_through(local.take(vertex.basis))
        return BandFit(start + whitening @ step, vertex.duals[:n_kinks], NO_BASIS, True, False)
    through, duals = kinks.take(vertex.basis), vertex.duals[vertex.basis]
    room = np.minimum(through.high - duals, duals - through.low) / (through.high - through.low)
    is_unique = bool(room.min() > 1e-9)
    return BandFit(_pass_through(through), vertex.duals[:n_kinks], vertex.basis, False, is_unique)


def _vertex_near_optimum(kinks: Kinks, pull: Floats, unit: float) -> tuple[Indices, Floats]:
    """A basis and its residuals. Matrix products get there far sooner than thousands of pivots."""
    size = len(pull)
    if (found := minimise_with_quadratic(kinks, np.zeros((size, size)), pull, unit)) is None:
        return NO_BASIS, kinks.targets
    residuals = kinks.residuals(found[0])
    basis = np.argsort(np.abs(residuals), kind="stable")[:size]
    factors, _, step, _ = lapack.dgesv(kinks.rows[basis], residuals[basis])
    pivots = np.abs(factors.diagonal())
    if pivots.min() < 1e-7 * pivots.max():  # ties or a flat optimum: the simplex picks its own
        return NO_BASIS, residuals
    return basis, residuals - kinks.rows @ step


def magnitudes(kinks: Kinks, coefficients: Floats, unit: float) -> Floats:
    """The size of the numbers behind each residual, to which its rounding error is proportional."""
    return np.abs(kinks.rows) @ (np.abs(coefficients) + unit / len(coefficients)) + unit


def _pass_through(kinks: Kinks) -> Floats:
    factors, pivots, coefficients, _ = lapack.dgesv(kinks.rows, kinks.targets)
    correction = lapack.dgetrs(factors, pivots, kinks.residuals(coefficients))[0]
    return np.asarray(coefficients + correction)
