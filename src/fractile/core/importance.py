"""Permutation importance: how much worse a model does once one column is shuffled."""

from collections.abc import Callable

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.loss import pinball


def loss_rises(
    predict: Callable[[int | None, Indices], Floats],
    n_columns: int,
    y: Floats,
    levels: Floats,
    weights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """The rise in mean pinball loss, of shape (n_levels, n_columns).

    `predict(column, order)` gives the quantiles with that column in that order; None moves none.
    """
    order = rng.permutation(len(y))

    def loss(column: int | None) -> Floats:
        losses = pinball(y[:, None] - predict(column, order), levels)
        return np.asarray(np.average(losses, axis=0, weights=weights))

    return np.column_stack([loss(column) for column in range(n_columns)]) - loss(None)[:, None]
