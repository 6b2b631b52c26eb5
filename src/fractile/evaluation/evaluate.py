"""`evaluate`: judge a model on rows that it did not train on."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fractile import metrics
from fractile.core.columns import Column, Table
from fractile.core.distribution import IntervalKind
from fractile.core.intake import read_target, read_weights
from fractile.core.levels import SCORING_LEVELS, tail_levels
from fractile.core.schema import locate_columns
from fractile.core.text import name_of
from fractile.core.wrappers import final_model, is_quantile_model, predict_distribution
from fractile.evaluation.coverage import ScoredRows
from fractile.evaluation.result import Evaluation

_NOMINAL_COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def evaluate(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    coverage: float = 0.9,
    kind: IntervalKind = "equal-tailed",
    by: str | Sequence[str] | Mapping[str, ArrayLike] = (),
    sample_weight: ArrayLike | None = None,
) -> Evaluation:
    """Measure coverage, width and accuracy on held-out rows.

    Parameters
    ----------
    model : a fitted fractile model, or a Pipeline that ends in one
    X, y : rows that the model did not train on, and their outcomes
    coverage, kind : the intervals to judge, as in `predict_interval`
    by : column name, list of names, or {name: values}
        Also break coverage down by these. A quantity with many values is cut into quintiles.
    sample_weight : the rows' weights
    """
    if is_quantile_model(model) and final_model(model)._is_censored:
        raise TypeError(
            "evaluate takes outcomes as exact. For censored times use the model's score, or "
            "fractile.survival.pinball and concordance."
        )
    predicted = predict_distribution(model, X)
    target, y = name_of(y), read_target(y, len(predicted))
    weights = read_weights(sample_weight, len(y))
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    kept, n_given = np.flatnonzero(weights), len(y)
    columns = {name: column[kept] for name, column in _grouping_columns(X, by, len(y)).items()}
    predicted, y, weights = predicted[kept], y[kept], weights[kept]

    intervals = predicted.interval(coverage, kind)
    fixed = predicted._only_levels()  # a model fitted at a few levels is judged on those
    scored = SCORING_LEVELS if fixed is None else fixed
    nominals = [
        nominal
        for nominal in _NOMINAL_COVERAGES
        if fixed is None or np.isin(tail_levels(nominal), fixed).all()
    ]
    levels = np.concatenate([[0.5], scored, *map(tail_levels, nominals)])
    median, quantiles, ends = np.hsplit(predicted._quantile(levels[None]), [1, 1 + len(scored)])
    if np.isinf(intervals).any() or np.isinf(quantiles).any():
        raise ValueError(
            "Some bounds are infinite, so they have no width or score. Calibrate on more rows."
        )
    rows = ScoredRows(y, median[:, 0], intervals, weights)
    errors = np.abs(y - rows.prediction)
    return Evaluation(
        target=target,
        nominal=float(coverage),
        coverage=rows.overall(),
        by_prediction=rows.break_down_by_prediction(),
        by_column={name: rows.break_down(column, name) for name, column in columns.items()},
        calibration={
            nominal: metrics.coverage(y, ends[:, 2 * i : 2 * i + 2], sample_weight=weights)
            for i, nominal in enumerate(nominals)
        },
        hit_rates=dict(
            zip(
                scored.tolist(),
                metrics.hit_rate(y, quantiles, sample_weight=weights).tolist(),
                strict=True,
            )
        ),
        interval_score=metrics.interval_score(y, intervals, coverage, sample_weight=weights),
        pinball=metrics.pinball(y, quantiles, scored, sample_weight=weights),
        d2=metrics.d2(y, quantiles, scored, sample_weight=weights),
        crps=metrics.crps(y, predicted, sample_weight=weights) if fixed is None else None,
        mae=float(np.average(errors, weights=weights)),
        rmse=float(np.average(errors**2, weights=weights) ** 0.5),
        mape=float(np.average(errors / np.abs(y), weights=weights)) if y.all() else None,
        rows=rows,
        model=copy.copy(model),  # so that a later fit cannot change it
        X=X if len(kept) == n_given else Table(X).take_rows(kept).to_native(),
    )


def _grouping_columns(X: Any, by: Any, n_rows: int) -> dict[str, Column]:
    if isinstance(by, Mapping):
        columns = {str(name): _as_column(values) for name, values in by.items()}
        for name, column in columns.items():
            if column.shape != (n_rows,):
                raise ValueError(f"by[{name!r}] has shape {column.shape} for {n_rows:,} rows.")
        return columns
    names = [by] if isinstance(by, str) else list(by)
    if hasattr(by, "iloc") or not all(isinstance(name, str) for name in names):
        raise TypeError("by takes column names, or values as in by={'region': values}.")
    if not names:
        return {}
    table = Table(X)
    if table.names is None:
        raise ValueError("X has no column names. Pass the values, as in by={'region': X[:, 0]}.")
    return dict(zip(names, map(table.column, locate_columns(names, table.names)), strict=True))


def _as_column(values: Any) -> Column:
    is_categorical = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
    return pd.Categorical(values) if is_categorical else np.asarray(values)
