"""Predict lazily, a partition at a time."""

import functools
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats
from fractile.core.distribution import IntervalKind
from fractile.core.levels import answer_names, check_levels
from fractile.core.wrappers import final_model, is_quantile_model, predict_distribution
from fractile.distributed.partitions import open_frame


def predict(
    model: Any,
    frame: Any,
    quantiles: ArrayLike | None = None,
    coverage: float | None = 0.9,
    kind: IntervalKind = "equal-tailed",
) -> dd.DataFrame:
    """The frame with more columns: `q0.1`, `q0.5`, ..., `lower` and `upper`.

    Nothing runs until you compute or write it. `quantiles` are by default the model's own, or 0.1,
    0.5 and 0.9. A `coverage` of None leaves out the interval.
    """
    frame = open_frame(frame)
    if quantiles is None:
        quantiles = (
            final_model(model)._own_levels() if is_quantile_model(model) else model.quantiles
        )
    levels = pd.unique(check_levels([0.1, 0.5, 0.9] if quantiles is None else quantiles))
    names = answer_names(levels)[: len(levels) if coverage is None else None]
    for name in set(names) & set(frame.columns):
        raise ValueError(f"The frame already has a column {name!r}. Rename or drop it.")
    work = functools.partial(_with_answers, levels, coverage, kind, names)
    meta = work(frame._meta, model)  # which finds a missing column or level now, not hours later
    return frame.map_partitions(
        lambda part, own: work(part, own), dask.delayed(model, traverse=False), meta=meta
    )


def _with_answers(
    levels: Floats,
    coverage: float | None,
    kind: IntervalKind,
    names: list[str],
    part: pd.DataFrame,
    model: Any,
) -> pd.DataFrame:
    predicted = predict_distribution(model, part)
    answers = (
        predicted.quantile(levels)
        if coverage is None
        else predicted._quantiles_and_interval(levels, coverage, kind)
    )
    return part.assign(**dict(zip(names, answers.T, strict=True)))
