"""Rank features by what each alone does for the quantiles (He, Wang and Hong 2013)."""

import math

import numpy as np
from scipy.stats import rankdata

from fractile.core.arrays import Flags, Floats, Indices, fitted_values
from fractile.core.intake import TrainingData
from fractile.core.splines import Spline
from fractile.core.threads import for_row_blocks, serial_blas
from fractile.solver.batch import least_losses
from fractile.solver.fitting import Data, pose, solve_levels

LEVELS = (0.25, 0.5, 0.75)
_N_COLUMNS = 4  # a cubic, or as many categories
_BLOCK_CELLS = 50_000


def screening_scores(
    data: TrainingData, levels: Floats, index: int | None, n_jobs: int | None
) -> Floats:
    """(n_features, n_levels): the share of the loss that each feature removes.

    A feature enters as a cubic in its ranks, or with an `index` column as a coefficient that is a
    spline in that. The index, and a feature with too many categories to compare, get NaN.
    """
    matrix, weights, n_rows = data.features.matrix, data.full_weights(), len(data.y)
    n_categories, base = np.array(data.schema.n_categories()), np.ones((1, n_rows))
    if index is not None:
        positions = _ranks(matrix[:, [index]].T)[0]
        if np.ptp(positions) == 0:
            raise ValueError("The index has only one value, so nothing can vary with it.")
        base = Spline.at_quantiles(positions, 1).basis(positions).T
    with serial_blas():
        problem = pose(Data(base.T[:, 1:], data.y, data.weights, True, n_jobs))
        order = np.argsort(np.argsort(levels))
        nulls = [solve_levels(problem, np.sort(levels))[k] for k in order]
        planes = np.vstack([problem.original(null.coefficients) for null in nulls])
        residuals = data.y - fitted_values(base.T[:, 1:], planes).T
        losses = np.empty((matrix.shape[1], len(levels)))

        def screen(block: slice) -> None:
            parts = _expand(matrix[:, block].T, n_categories[block] > 0, index is None)
            designs = (parts[:, :, None] * base).reshape(len(parts), -1, n_rows)
            losses[block] = least_losses(designs, residuals, levels, weights)

        for_row_blocks(screen, len(losses), 1 + _BLOCK_CELLS // n_rows, n_jobs)
    null_losses = np.array([null.loss for null in nulls])
    scores = np.divide(
        null_losses - losses, null_losses, out=np.zeros(losses.shape), where=null_losses > 0
    )
    scores[(n_categories > _N_COLUMNS) | (np.arange(len(scores)) == index)] = np.nan
    return np.asarray(scores.clip(0).round(7))


def survivors(scores: Floats, n_kept: int) -> Indices:
    """The union of each level's best, and any feature without a score."""
    is_scored = ~np.isnan(scores[:, 0])
    scored = np.flatnonzero(is_scored)
    best_places = rankdata(-scores[scored], "max", axis=0).min(axis=1)
    order = np.lexsort((-scores[scored].sum(axis=1), best_places))
    return np.union1d(scored[order[:n_kept]], np.flatnonzero(~is_scored))


def usual_count(n_rows: int) -> int:
    return int(n_rows / math.log(max(n_rows, 3))) or 1


def _expand(values: Floats, is_category: Flags, is_curved: bool) -> Floats:
    """(n_features, n_parts, n_rows), of which the first part is constant."""
    n_parts = _N_COLUMNS if is_curved or is_category.any() else 2
    parts = np.zeros((len(values), n_parts, values.shape[1]))
    parts[:, 0], parts[:, 1] = 1, _ranks(values) if is_curved else _standardised(values)
    for power in range(2, n_parts if is_curved else 0):
        parts[:, power] = parts[:, power - 1] * parts[:, 1]
    parts[is_category, 1:] = values[is_category, None] == np.arange(1, n_parts)[:, None]
    return parts


def _ranks(values: Floats) -> Floats:
    """From -1 to 1 along each row, with gaps in the middle."""
    is_gap = np.isnan(values)
    n_present = np.count_nonzero(~is_gap, axis=1, keepdims=True)
    ranks = rankdata(np.where(is_gap, np.inf, values), axis=1)
    return np.where(is_gap, 0, (2 * ranks - 1) / n_present.clip(1) - 1)


def _standardised(values: Floats) -> Floats:
    is_present = ~np.isnan(values)
    totals = np.where(is_present, values, 0).sum(axis=1, keepdims=True)
    centred = np.where(
        is_present, values - totals / is_present.sum(axis=1, keepdims=True).clip(1), 0
    )
    return np.asarray(centred / np.abs(centred).mean(axis=1, keepdims=True).clip(1e-300))
