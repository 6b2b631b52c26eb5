"""Read outcomes and their features onto a clock."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices
from fractile.core.columns import Table, as_numbers
from fractile.core.schema import Schema, learn_schema
from fractile.timeseries.clock import Clock, check_gaps, learn_clock, read_times

_NAME = "QuantileForecaster"


@dataclass(frozen=True, eq=False)
class Series:
    clock: Clock
    y: Floats  # for every step, with NaN where it is unknown
    schema: Schema | None
    exogenous: dict[str, Any]  # numbers and categoricals, for every step

    @functools.cached_property
    def times(self) -> pd.Index:
        return self.clock.times(len(self.y))

    def split(self, n_first: int) -> tuple["Series", "Series"]:
        def part(steps: slice, clock: Clock) -> Series:
            exogenous = {name: column[steps] for name, column in self.exogenous.items()}
            return replace(self, clock=clock, y=self.y[steps], exogenous=exogenous)

        return part(slice(n_first), self.clock), part(
            slice(n_first, None), self.clock.after(n_first)
        )


def read_series(
    y: Any,
    X: Any,
    time: Any,
    freq: str | None = None,
    continuing: tuple[Clock, Schema | None] | None = None,
) -> Series:
    values = _read_outcomes(y)
    times = read_times(y, time) if np.ndim(y) else read_times([y], None if time is None else [time])
    if continuing:
        clock, schema = continuing
    else:
        clock = learn_clock(pd.RangeIndex(len(values)) if times is None else times, freq)
        schema = None if X is None else learn_schema(Table(X))
    is_in_order = times is None or (
        continuing and time is None and clock.freq and times.dtype.kind == "i"
    )
    steps = np.arange(len(values)) if times is None or is_in_order else clock.place(times)
    check_gaps(steps, clock, is_training=not continuing)
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and _disagree(X.index, y.index):
        raise ValueError("X and y have different indexes. Align them, as in X.loc[y.index].")
    outcomes = np.full(steps.max() + 1, np.nan)
    outcomes[steps] = values
    return Series(clock, outcomes, schema, _read_exogenous(X, schema, steps))


def read_future(X: Any, clock: Clock, schema: Schema | None, horizon: int) -> Series:
    has_times = isinstance(X, pd.DataFrame) and _may_be_times(X.index, clock)
    if has_times and (times := read_times(X, None)) is not None:
        rows = times.get_indexer(clock.times(horizon))
        if (rows < 0).any():
            raise ValueError(f"X has no row for {clock.times(horizon)[rows < 0][0]}. Add one.")
        X = X.iloc[rows]
    return Series(
        clock, np.full(horizon, np.nan), schema, _read_exogenous(X, schema, np.arange(horizon))
    )


def _may_be_times(index: pd.Index, clock: Clock) -> bool:
    return (
        isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        if clock.freq
        else bool(index.dtype.kind == "i")
    )


def _read_outcomes(y: Any) -> Floats:
    raw = np.atleast_1d(np.asarray(y))
    if raw.shape[1:] not in ((), (1,)) or raw.size == 0:
        raise ValueError(f"y must be one series of outcomes, but has shape {raw.shape}.")
    try:
        values = as_numbers(raw.ravel(), "number")
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers, but: {error}") from None
    if np.isinf(values).any():
        raise ValueError(f"y is infinite at row {np.isinf(values).argmax()}. Use NaN for unknown.")
    return values


def _read_exogenous(X: Any, schema: Schema | None, steps: Indices) -> dict[str, Any]:
    if schema is None:
        if X is not None:
            raise ValueError("This forecaster was fitted without X. Leave it out, or fit with it.")
        return {}
    if X is None:
        raise ValueError(
            f"This forecaster was fitted with X, and needs it for {len(steps):,} steps."
        )
    given = schema.encode(Table(X), _NAME, 1).matrix
    if len(given) != len(steps):
        raise ValueError(f"X has {len(given):,} rows for {len(steps):,} steps. They must match.")
    matrix = np.full((steps.max() + 1, given.shape[1]), np.nan)
    matrix[steps] = given
    return {feature.name: feature.decode(matrix[:, j]) for j, feature in enumerate(schema.features)}


def _disagree(first: pd.Index, second: pd.Index) -> bool:
    return not (
        first.equals(second)
        or any(index.equals(pd.RangeIndex(len(index))) for index in (first, second))
    )
