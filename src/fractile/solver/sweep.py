"""One pass over all the rows: their loss, which side of a fit each lies on, and their pull on it.

Rows near the fit form the *band* and are left out of the pull, to be handled one by one. While a
fit is still being approached, targets carry a little *jitter*, so that tied rows take sides too.
"""

from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices, read_only
from fractile.core.jit import kernel, signed, subroutine
from fractile.core.threads import run_tasks
from fractile.solver.chunks import CHUNK_ROWS, Matrix, combine, dot, load_chunk
from fractile.solver.problem import Problem, Sides

_EQUAL_WEIGHTS = np.empty(0)


class Sweep(NamedTuple):
    loss: float
    pull: Floats  # the sum of dual * row outside the band: minus the gradient of their loss
    sides: Sides


def sweep(problem: Problem, coefficients: Floats, reach: float, jitter: float) -> Sweep:
    """The band is the terms with |residual| <= reach * leverage."""
    design, n_rows = problem.design, len(problem.y)
    leverage = design.leverage(problem.n_jobs)
    y = read_only(problem.y)
    weights = read_only(_EQUAL_WEIGHTS if problem.weights is None else problem.weights)
    sides = np.empty(problem.n_terms, np.int8)

    def sweep_block(task: tuple[int, slice]) -> tuple[float, Floats]:
        part, rows = task
        own, first_term = coefficients[problem.slots[part]], part * n_rows + rows.start
        sums = np.zeros(len(design.centre) + 1)
        loss = _sweep(
            design.matrix,
            rows.start,
            design.centre,
            design.slopes(own),
            own[0] if design.intercept else 0.0,
            y[rows],
            weights[rows],
            leverage[rows],
            problem.levels[part],
            float(reach),
            float(jitter),
            first_term,
            np.empty((len(sums) + 1, CHUNK_ROWS)),
            sums,
            sides[first_term : first_term + rows.stop - rows.start],
        )
        return loss, sums

    tasks = [(part, rows) for part in range(len(problem.levels)) for rows in design.blocks]
    total, pull = 0.0, np.zeros(problem.n_coefficients)
    results = run_tasks(sweep_block, tasks, problem.n_jobs if len(design.blocks) > 1 else 1)
    for (part, _), (loss, sums) in zip(tasks, results, strict=True):
        total += loss
        pull[problem.slots[part, design.intercept :]] += (sums[1:] / design.scale)[design.kept]
        pull[problem.slots[part, : design.intercept]] += sums[0]
    return Sweep(total, pull, sides)


def noise(terms: Indices) -> Floats:
    """The jitter of these terms, between -1 and 1."""
    values = np.empty(len(terms))
    _fill_noise(terms, values)
    return values


@kernel
def _sweep(
    matrix: Matrix,
    first_row: int,
    centre: Floats,
    slopes: Floats,
    intercept: float,
    y: Floats,
    weights: Floats,
    leverage: Floats,
    level: float,
    reach: float,
    jitter: float,
    first_term: int,
    chunk: Floats,
    sums: Floats,
    sides: Sides,
) -> float:
    """Adds the duals to `sums[0]`, and the duals times each centred column to the rest."""
    loss = 0.0
    for start in range(0, len(y), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        targets, reaches, row_sides = y[rows], leverage[rows], sides[rows]
        size = len(targets)
        residuals, duals = chunk[-1, :size], chunk[-2, :size]
        load_chunk(matrix, first_row + start, size, centre, chunk)
        combine(chunk, slopes, intercept, residuals)
        for i in range(size):
            residual = targets[i] - residuals[i] + jitter * _noise(first_term + start + i)
            residuals[i], duals[i] = residual, level - (residual <= 0)
            row_sides[i] = (residual > reach * reaches[i]) - (residual < -reach * reaches[i])
        row_weights = weights[rows]
        for i in range(len(row_weights)):
            duals[i] *= row_weights[i]
        loss += dot(duals, residuals)
        for i in range(size):
            residuals[i] = abs(row_sides[i])
            duals[i] *= residuals[i]
        sums[0] += dot(duals, residuals)
        for j in range(len(centre)):
            sums[j + 1] += dot(duals, chunk[j])
    return loss


@kernel
def _fill_noise(terms: Indices, values: Floats) -> None:
    for i in range(len(terms)):
        values[i] = _noise(terms[i])


@subroutine
def _noise(term: int) -> float:
    bits = np.uint64(term + 1) * np.uint64(0x9E3779B97F4A7C15)
    return signed((bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)) * 2.0**-63
