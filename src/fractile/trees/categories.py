"""Give each tree its own order of a column's categories, so that it can split them like numbers.

A category's code is the mean level of its targets among the tree's own rows, which keeps
out-of-bag rows out of it. The mean of a few rows would give their targets away and draw every
split to this column, so a row of a rare category is coded from the other folds alone.
"""

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.jit import kernel, subroutine
from fractile.trees.layout import MAX_CODE, MISSING, Codes

_N_FOLDS = 4
_RARE = 30  # rows in the tree's bag


def order_categories(codes: Codes, n_categories: Indices, levels: Floats, weights: Floats) -> Codes:
    """Recode the categorical columns of `codes` in place, and return the table for new rows.

    The table has, column after column, the new code for a gap and then for each category.
    `levels` are the rows' targets as quantile levels, and `weights` average one.
    """
    table = np.empty(table_size(n_categories), np.uint16)
    if len(table):
        sums = np.empty((n_categories.max() + 1, _N_FOLDS + 1, 3))
        _order(codes, n_categories, levels, weights, sums, table)
    return table


def table_size(n_categories: Indices) -> int:
    return int(n_categories.sum() + np.count_nonzero(n_categories))


@kernel
def _order(
    codes: Codes, n_categories: Indices, levels: Floats, weights: Floats, sums: Floats, table: Codes
) -> None:
    """`sums[category, fold]` is (rows, weight, weighted level); the last fold is their total."""
    offset = 0
    for column in range(len(n_categories)):
        if n_categories[column] == 0:
            continue
        cells = sums[: n_categories[column] + 1].flat
        for cell in range(len(cells)):
            cells[cell] = 0.0
        for row in range(len(codes)):
            for fold in (row % _N_FOLDS, _N_FOLDS):
                sums[codes[row, column], fold, 0] += 1
                sums[codes[row, column], fold, 1] += weights[row]
                sums[codes[row, column], fold, 2] += weights[row] * levels[row]

        table[offset + MISSING] = MISSING
        for category in range(1, n_categories[column] + 1):
            total = sums[category, _N_FOLDS]
            table[offset + category] = _code(total[0], total[1], total[2])
        for row in range(len(codes)):
            category = codes[row, column]
            total, own = sums[category, _N_FOLDS], sums[category, row % _N_FOLDS]
            if category == MISSING or total[0] >= _RARE:
                codes[row, column] = table[offset + category]
            else:
                codes[row, column] = _code(total[0] - own[0], total[1] - own[1], total[2] - own[2])
        offset += n_categories[column] + 1


@subroutine
def _code(n_rows: float, weight: float, weighted_level: float) -> int:
    if n_rows == 0:
        return MISSING
    mean_level = (weighted_level + 0.5) / (weight + 1)  # shrunk towards the median by one row
    return 1 + int(mean_level * (MAX_CODE - 1))
