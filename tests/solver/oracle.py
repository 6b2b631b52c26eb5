"""Quantile regression as a plain linear programme, for HiGHS."""

import numpy as np
import scipy.sparse
from scipy.optimize import linprog


def summed_loss(residuals, level, weights=1.0):
    return float(np.sum(weights * residuals * (level - (residuals < 0))))


def highs_loss(rows, y, levels, weights=1.0, R=None, r=None):
    """The least summed loss, with R @ b >= r. `levels` and `weights` may vary by row."""
    n_rows, width = rows.shape
    levels, weights = np.broadcast_to(levels, n_rows), np.broadcast_to(weights, n_rows)
    identity = scipy.sparse.eye_array(n_rows)
    found = linprog(
        np.concatenate([np.zeros(width), weights * levels, weights * (1 - levels)]),
        A_eq=scipy.sparse.hstack([scipy.sparse.csr_array(rows), identity, -identity]),
        b_eq=y,
        A_ub=None if R is None else np.pad(-R, [(0, 0), (0, 2 * n_rows)]),
        b_ub=None if R is None else -r,
        bounds=[(None, None)] * width + [(0, None)] * (2 * n_rows),
    )
    assert found.success
    return found.fun


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def input_b():
    """A small regression whose optimum is unique, and known in fractions, at several levels."""
    x = np.arange(1.0, 42)
    return x, 2 * x + (37 * x**2) % 101
