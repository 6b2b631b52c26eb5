"""Find a design's centre, scale, rank and whitening from a sample of its rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fractile.core.arrays import Floats, Indices
from fractile.solver.design import Design, dense_rows, spread_sample

# A column is redundant if less than this share of it is left once the earlier ones are taken out.
_DEPENDENT = 1e-10


def condition(X: Any, intercept: bool, n_jobs: int | None, anchors: Floats | None = None) -> Design:
    """`anchors` are combinations of the intercept and slopes that a penalty or constraint pins.

    A column that they involve is kept even if it depends on others in X.
    """
    return with_null_space(X, intercept, n_jobs, anchors)[0]


def with_null_space(
    X: Any, intercept: bool, n_jobs: int | None, anchors: Floats | None = None
) -> tuple[Design, Floats]:
    """Also returns the directions, over all standard columns, in which X does not vary."""
    n_rows, n_columns = X.shape
    rows = spread_sample(n_rows, max(400, 6 * n_columns, 2 * math.isqrt(n_rows)))
    shares = np.full(len(rows), 1 / len(rows))
    while True:
        design, null_space = _from_sample(X, intercept, rows, shares, anchors)
        if len(null_space) == 0 or len(rows) == n_rows:
            return design, null_space
        # The sample may have missed a rare category, so look for rows outside its span.
        strays = rows_outside(design, null_space, n_jobs)
        strays = np.setdiff1d(strays, rows, assume_unique=True)
        if len(strays) == 0:
            return design, null_space
        added = strays[spread_sample(len(strays), max(200, 4 * n_columns))]
        rows = np.append(rows, added)
        shares = np.append(shares, np.full(len(added), len(strays) / len(added) / n_rows))


def _from_sample(
    X: Any, intercept: bool, rows: Indices, shares: Floats, anchors: Floats | None
) -> tuple[Design, Floats]:
    """Also returns directions, over all standard columns, in which the sample does not vary."""
    values, n_columns = dense_rows(X, rows), X.shape[1]
    centre = np.zeros(n_columns)
    if intercept:
        centre = np.sort(values, axis=0)[len(rows) // 2].copy()  # strided, it would recompile
    scale = typical_size(values - centre)
    design = Design(X, intercept, centre, scale, np.arange(n_columns), np.empty((0, 0)))

    sample = design.standard_rows(rows)
    # Shortening rows leaves the rank alone, and keeps one outlier from hiding all other variation.
    sample *= (np.sqrt(shares) / np.maximum(np.abs(sample).max(axis=1) / 8, 1))[:, None]
    if anchors is not None:
        pinned = design.standard_combinations(anchors)
        pinned /= np.linalg.norm(pinned, axis=1, keepdims=True).clip(1e-300)
        sample = np.vstack([sample, pinned / len(rows) ** 0.5])
    # A large offset has already cost its column digits, which a copy of that column lacks too.
    tolerance = _DEPENDENT + 1e-15 * min(np.max(np.abs(centre) / scale, initial=0), 1e9)
    independent, triangle = independent_columns(sample, tolerance)
    whitening = lapack.dtrtri(triangle)[0] if len(triangle) else triangle
    design = replace(design, kept=independent[intercept:] - intercept, whitening=whitening)
    if len(independent) == sample.shape[1]:
        return design, np.empty((0, 0))

    null_space = np.delete(np.eye(sample.shape[1]), independent, axis=0)
    orthonormal = sample[:, independent] @ whitening
    null_space[:, independent] = -(null_space @ sample.T @ orthonormal) @ whitening.T
    return design, null_space


def typical_size(deviations: Floats) -> Floats:
    """A power of two near the upper quartile of each column's non-zero sizes, or else 1.

    The median would not do: half of a spline's column can be zero, and lie a hair off its centre.
    """
    sizes = np.sort(np.abs(deviations), axis=0)
    middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 4
    return np.asarray(np.ldexp(1.0, np.frexp(sizes[middle, np.arange(sizes.shape[1])])[1]))


def independent_columns(sample: Floats, tolerance: float) -> tuple[Indices, Floats]:
    """Keep the earlier of dependent columns. Returns their positions and their QR triangle."""
    least = tolerance * np.sqrt(np.einsum("ij,ij->j", sample, sample))
    triangle = _triangle(sample)
    if len(triangle) == len(least) and (np.abs(triangle.diagonal()) > least).all():
        return np.arange(len(least)), triangle

    basis, independent = np.empty((len(triangle), 0)), []
    for position, column in enumerate(triangle.T):
        for _ in range(2):  # the second round removes the rounding error of the first
            column = column - basis @ (column @ basis)
        if (length := np.linalg.norm(column)) > least[position]:
            basis = np.column_stack([basis, column / length])
            independent.append(position)
    return np.array(independent, np.int64), _triangle(triangle[:, independent])


def _triangle(matrix: Floats) -> Floats:
    if matrix.size == 0:
        return np.empty((0, 0))
    factored = lapack.dgeqrf(matrix, lwork=32 * matrix.shape[1])[0]
    return np.asarray(np.triu(factored[: matrix.shape[1]]))


def rows_outside(design: Design, null_space: Floats, n_jobs: int | None) -> Indices:
    whole = replace(design, kept=np.arange(len(design.centre)))
    null_space = null_space / np.linalg.norm(null_space, axis=1, keepdims=True)
    direction = np.random.default_rng(0).uniform(1, 2, (1, len(null_space))) @ null_space
    # A column that is constant in the sample has no scale yet, so any departure counts.
    lone = null_space[np.count_nonzero(null_space, axis=1) == 1].sum(axis=0, keepdims=True)
    return np.flatnonzero(whole.norms(np.vstack([direction, 1e100 * lone]), n_jobs) > 1e-8)
