"""Approach the optimum with Newton steps. Nothing here affects the answer, only the time to it.

Over many rows the pinball loss is nearly smooth, with curvature given by the density of the rows
close to the fit. The same band of rows that measures it is then handed to the exact method.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fractile.core.arrays import Floats, Indices
from fractile.solver.interior import minimise_with_quadratic
from fractile.solver.problem import Kinks, Problem
from fractile.solver.sweep import Sweep, noise, sweep

_MOST_SWEEPS = 25
_PATIENCE = 2


class Survey(NamedTuple):
    """A sweep at some coefficients, with its band gathered and jittered."""

    coefficients: Floats
    sweep: Sweep
    reach: float
    terms: Indices
    band: Kinks
    leverage: Floats  # of the band


class _Model(NamedTuple):
    """The loss near a survey, in whitened coordinates and in units of the band's reach."""

    pull: Floats
    curvature: Floats
    density: float  # the curvature in an average direction


def survey(problem: Problem, coefficients: Floats, reach: float, jitter: float) -> Survey:
    found = sweep(problem, coefficients, reach, jitter)
    terms = np.flatnonzero(found.sides == 0)
    band = problem.gather(terms)
    band.targets[:] += jitter * noise(terms)
    return Survey(coefficients, found, reach, terms, band, problem.leverage_of(terms))


def reach_for(
    share: float, problem: Problem, terms: Indices, residuals: Floats, jitter: float
) -> float:
    """The reach of a band that holds this share of the terms, judged by the residuals of some."""
    if (position := int(share * len(terms)) + 1) >= len(terms):
        return math.inf
    distances = np.abs(residuals + jitter * noise(terms)) / problem.leverage_of(terms)
    return float(np.partition(distances, position)[position])


def surveyor(problem: Problem, size: int, jitter: float) -> Callable[[Floats], Survey]:
    """Surveys of rows that are in memory, with bands of about `size` terms."""
    terms, probe = problem.probe

    def look(coefficients: Floats) -> Survey:
        reach = reach_for(
            size / problem.n_terms, problem, terms, probe.residuals(coefficients), jitter
        )
        return survey(problem, coefficients, reach, jitter)

    return look


def band_curvature(at: Survey) -> tuple[Floats, float]:
    """The loss's curvature times the band's reach, and the same for an average direction."""
    density = (at.band.high - at.band.low) / (2 * at.leverage)
    weighted = at.band.rows * np.sqrt(density)[:, None]
    return weighted.T @ weighted, density.sum()


def approach(
    problem: Problem, start: Floats, look: Callable[[Floats], Survey], size: int, close: float
) -> tuple[Survey, Floats]:
    """Step until the next step would carry fewer than `close` rows across the fit.

    `look` surveys all rows, with a band of about `size`. Returns the last survey, and the
    coefficients after that next step.
    """
    current = look(start)
    model = _local_model(problem, current)
    # A direction that few rows of the band speak for, such as a rare category, looks flatter than
    # it is. Levenberg-Marquardt damping holds it back, more so after each step that fails.
    damping = least_damping = 2 * problem.n_coefficients / size
    n_failures = 0
    for _ in range(_MOST_SWEEPS):
        step, n_crossing = _newton_step(problem, current, model, damping)
        if n_crossing < close:
            return current, current.coefficients + step
        trial = look(current.coefficients + step)
        if _loss(problem, trial) < _loss(problem, current):
            current, model = trial, _local_model(problem, trial)
            damping = max(damping / 2, least_damping)
        else:
            damping, n_failures = max(10 * damping, 0.5), n_failures + 1
            if n_failures >= _PATIENCE and n_crossing < 8 * close:
                break  # heavy rows or ties make the loss too angular, but the band is near enough
    return current, current.coefficients


def _loss(problem: Problem, at: Survey) -> float:
    return at.sweep.loss + problem.extra_loss(at.coefficients)


def _local_model(problem: Problem, at: Survey) -> _Model:
    band, whitening = at.band, problem.whitening
    pull = at.sweep.pull + band.duals(band.residuals(at.coefficients)) @ band.rows
    curvature, density = band_curvature(at)
    return _Model(pull @ whitening, whitening.T @ curvature @ whitening, density)


def _newton_step(
    problem: Problem, at: Survey, model: _Model, damping: float
) -> tuple[Floats, float]:
    """The step, and how many rows it would carry across the fit."""
    whitening, extras, pull = problem.whitening, problem.extras, model.pull
    curvature = model.curvature.copy()
    curvature.flat[:: len(pull) + 1] += damping * model.density / len(problem.levels)
    total = curvature
    if problem.ridge is not None:
        total = curvature + at.reach * (whitening.T * problem.ridge) @ whitening
        pull = pull - (problem.ridge * at.coefficients) @ whitening
    if extras is None:
        step = lapack.dposv(total, pull)[1]
    else:
        targets = extras.residuals(at.coefficients) / at.reach
        local = extras._replace(rows=extras.rows @ whitening, targets=targets)
        found = minimise_with_quadratic(local, total, pull, 1.0)
        step = found[0] if found else np.zeros(len(pull))
    n_crossing = len(at.terms) / 2 * math.sqrt(abs(step @ curvature @ step) / model.density)
    return whitening @ step * at.reach, n_crossing
