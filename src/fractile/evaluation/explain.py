"""Explanations for any model. Both show what the model does, which need not be cause and effect."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats, Indices
from fractile.core.importance import loss_rises
from fractile.core.intake import read_target, read_weights
from fractile.core.levels import check_levels, level_names, tail_levels
from fractile.core.wrappers import predict_distribution
from fractile.evaluation.scenarios import Rows


def permutation_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    quantiles: ArrayLike = (0.1, 0.5, 0.9),
    *,
    coverage: float | None = 0.9,
    sample_weight: ArrayLike | None = None,
    max_rows: int = 5_000,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """How much each feature matters at each level, on rows that the model did not train on.

    Returns a row for each feature, the most important first. The columns `q0.1`, ... are the rise
    in pinball loss when it is shuffled, and `width` is the mean change that this makes to the
    interval's width, unless `coverage` is None. Correlated features hide each other.
    """
    rows, levels = Rows(X, max_rows), pd.unique(check_levels(quantiles))
    weights = read_weights(sample_weight, rows.n_given)
    y = read_target(y, rows.n_given, weights)[rows.positions]
    weights = np.ones(len(y)) if weights is None else weights[rows.positions]
    asked = np.append(levels, [] if coverage is None else tail_levels(coverage))
    columns, widths = rows.used_by(model), {}

    def predict(k: int | None, order: Indices) -> Floats:
        column = None if k is None else columns[k]
        shuffled = rows.native(rows.frame, column, rows.frame.iloc[order, column or 0].array)
        table = predict_distribution(model, shuffled)._finite().quantile(asked)
        widths[k] = table[:, -1] - table[:, -2:][:, 0]
        return table[:, : len(levels)]

    rises = loss_rises(
        predict, len(columns), y, levels, weights, np.random.default_rng(random_state)
    )
    names = pd.Index([rows.names[j] for j in columns], name="feature")
    found = pd.DataFrame(rises.T, names, level_names(levels))
    if coverage is not None:
        changes = [np.abs(widths[k] - widths[None]) for k in range(len(columns))]
        found["width"] = np.average(changes, axis=1, weights=weights)
    return found.iloc[np.argsort(-rises.sum(axis=0), kind="stable")]


def partial_dependence(
    model: Any,
    X: Any,
    feature: str | int,
    quantiles: ArrayLike = (0.1, 0.5, 0.9),
    *,
    values: ArrayLike | None = None,
    max_rows: int = 500,
) -> pd.DataFrame:
    """Each quantile's mean over the rows of `X`, when all are given the same value of a feature.

    Returns a row for each of the `values`: by default up to 20 of the column's own.
    """
    everything, rows = Rows(X), Rows(X, max_rows)
    column, levels = rows.find(feature), pd.unique(check_levels(quantiles))
    grid = everything.values(column, 20) if values is None else pd.Series(values)
    everything.check_labels(column, grid)
    copies = pd.concat([rows.frame] * len(grid), ignore_index=True)
    table = rows.native(copies, column, grid.array.repeat(len(rows.frame)))
    predicted = predict_distribution(model, table)._finite().quantile(levels)
    means = predicted.reshape(len(grid), -1, len(levels)).mean(axis=1)
    return pd.DataFrame(means, pd.Index(grid, name=rows.names[column]), level_names(levels))
