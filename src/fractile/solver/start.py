"""A rough first fit from a few rows, and the size of its residuals."""

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.loss import pinball
from fractile.solver.design import spread_sample
from fractile.solver.problem import Problem


def first_guess(problem: Problem) -> Floats:
    """Least squares or a constant, whichever fits a sample better, moved to each level."""
    design = problem.design
    rows = spread_sample(len(problem.y), max(400, 8 * design.rank))
    standard, y = design.standard_rows(rows), problem.y[rows]
    fits = np.zeros((2, design.rank))
    fits[1] = design.whitening @ _least_squares_without_outliers(standard @ design.whitening, y)
    residuals = np.sort(y - fits @ standard.T)
    guess = np.empty(problem.n_coefficients)
    for level, slots in zip(problem.levels, problem.slots, strict=True):
        shifts = residuals[:, int(level * len(y))] * design.intercept
        best = pinball(residuals - shifts[:, None], level).sum(axis=1).argmin()
        guess[slots] = fits[best]
        guess[slots[0]] += shifts[best]
    return guess


def typical_residual(problem: Problem, coefficients: Floats, jitter: float = 0) -> float:
    """The median size of the residuals that are not ties; 0 if the jitter hides them all."""
    sizes = np.sort(np.abs(problem.probe[1].residuals(coefficients)))
    least = 1e-8 * problem.typical_target  # below this is the rounding error of a perfect fit
    sizes = sizes[sizes > max(2 * jitter, least)]
    if len(sizes):
        return float(sizes[len(sizes) // 2])
    return 0.0 if jitter else least


def _least_squares_without_outliers(rows: Floats, y: Floats) -> Floats:
    for _ in range(4):
        gram = rows.T @ rows
        gram.flat[:: len(gram) + 1] += 1e-12 * gram.diagonal() + 1e-9
        fit = np.linalg.solve(gram, y @ rows)
        errors = np.abs(y - rows @ fit)
        is_wild = errors > 5 * np.sort(errors)[len(y) // 2]
        if errors[is_wild].sum() <= errors[~is_wild].sum() / 2:
            break
        rows, y = rows[~is_wild], y[~is_wild]
    return np.asarray(fit)
