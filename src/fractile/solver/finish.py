"""Solve exactly on a band of rows, and prove the result optimal for all of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.threads import row_blocks
from fractile.solver.band import NO_BASIS, magnitudes, solve_band
from fractile.solver.problem import Kinks, Problem, Sides, Solution
from fractile.solver.sweep import sweep

# A residual this small beside the numbers that made it counts as zero.
ROUNDING = 2e-11

_MOST_ROUNDS = 30


class Fold(NamedTuple):
    """A band, and the sides and pull assumed for all other terms."""

    terms: Indices
    band: Kinks
    sides: Sides
    pull: Floats
    radius: float  # how far the fit may move in one round


class Check(NamedTuple):
    """What a pass over all rows finds of a fit."""

    loss: float
    gap: float  # the loss of the terms that are within rounding of their assumed side
    crossed: Indices  # the terms that are really on the wrong side
    kinks: Kinks  # theirs
    pull: Floats  # what they were assumed to add


def finish(
    problem: Problem,
    fold: Fold,
    start: Floats,
    unit: float,
    check: Callable[[Indices, Floats], Check] | None,
    basis: Indices = NO_BASIS,
) -> Solution | None:
    """`check(the band's terms, coefficients)` looks at the other rows, if there are any."""
    floor = unit if problem.ridge is None else max(unit, 1e-2 * problem.typical_target)
    for attempt in range(_MOST_ROUNDS):
        kinks, n_band = fold.band.join(problem.extras), len(fold.terms)
        fit = solve_band(problem, kinks, fold.pull, start, basis, unit, fold.radius)
        if fit is None:
            return None
        start = fit.coefficients
        residuals = kinks.residuals(start)
        slack = (kinks.duals(residuals) - fit.duals) * residuals
        allowed = (kinks.high - kinks.low) * ROUNDING * magnitudes(kinks, start, floor)
        loss, gap = float((slack + fit.duals * residuals)[:n_band].sum()), float(slack.sum())

        n_crossed = 0
        if check:
            found = check(fold.terms, start)
            loss, gap, n_crossed = found.loss, gap + found.gap, len(found.crossed)
        # A vertex answers for each row. An interior point, or a vertex whose rounding error no
        # further round has cured, answers for their sum.
        by_row = len(fit.basis) > 0 and attempt < _MOST_ROUNDS // 2
        is_tight = (slack <= allowed).all() if by_row else slack.sum() <= allowed.sum()
        if is_tight and not fit.is_fenced and n_crossed == 0:
            return Solution(
                start, loss, gap, fold.sides, fold.terms, fit.duals, fit.basis, fit.is_unique
            )

        if n_crossed:
            terms, band = np.append(fold.terms, found.crossed), fold.band.join(found.kinks)
            fold = fold._replace(terms=terms, band=band, pull=fold.pull - found.pull)
        basis = fit.basis + n_crossed * (fit.basis >= n_band)  # the extras come last
        if fit.is_fenced and n_crossed < n_band / 2:
            fold = fold._replace(radius=3 * fold.radius)
    return None


def check_sides(
    problem: Problem,
    assumed: Sides,
    unit: float,
    band: Indices,
    coefficients: Floats,
    at_most: int | None = None,
) -> Check:
    """Of the terms outside the `band`."""
    found = sweep(problem, coefficients, 1e-2 * ROUNDING * unit, 0)
    agreement = found.sides * assumed
    agreement[band] = 0
    suspects = np.flatnonzero(agreement < 0)
    is_real, gap = np.empty(len(suspects), bool), 0.0
    for block in row_blocks(len(suspects), 20_000):
        kinks = problem.gather(suspects[block])
        errors = np.abs(kinks.residuals(coefficients))
        is_real[block] = errors > ROUNDING * magnitudes(kinks, coefficients, unit)
        gap += float((kinks.high - kinks.low) @ errors)
    crossed = suspects[is_real][:at_most]
    kinks = problem.gather(crossed)
    return Check(
        found.loss,
        gap,
        crossed,
        kinks,
        kinks.duals(assumed[crossed].astype(np.float64)) @ kinks.rows,
    )
