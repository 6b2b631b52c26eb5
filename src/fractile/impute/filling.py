"""Copy donors' cells into a table's gaps, whatever kind of table it is."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fractile.core.arrays import Indices
from fractile.core.columns import Table


class Donation(NamedTuple):
    column: int
    rows: Indices
    donor_column: int
    donor_rows: Indices


def fill(table: Table, donors: Table, donations: list[Donation]) -> Any:
    filled = table.to_native()
    if isinstance(filled, np.ndarray):
        filled = filled.copy()
        for column, rows, source, givers in donations:
            filled[rows, column] = np.asarray(donors.column(source))[givers]
        return filled
    if isinstance(filled, pd.DataFrame):
        return _fill_frame(filled, donors, donations)
    frame = nw.from_native(filled, eager_only=True)
    for column, rows, source, givers in donations:
        own, given = frame[:, column], donors.take_rows(givers).column(source)
        values = nw.new_series(own.name, np.asarray(given).tolist(), backend=frame.implementation)
        own = (
            own.cast(values.dtype)
            if own.null_count() == len(own) or (own.dtype.is_integer() and _has_fractions(given))
            else own
        )
        frame = frame.with_columns(own.scatter(rows.tolist(), values.cast(own.dtype)))
    return frame.to_native()


def _fill_frame(frame: pd.DataFrame, donors: Table, donations: list[Donation]) -> pd.DataFrame:
    frame = frame.copy()
    for column, rows, source, givers in donations:
        own, given = frame.iloc[:, column], pd.Series(donors.column(source)[givers])
        order = np.arange(len(own))
        order[rows] = len(own) + np.arange(len(rows))
        if own.dtype.kind in "iu" and _has_fractions(given):
            own = own.astype("Float64")
        if own.dtype == "category":
            own = own.cat.add_categories(pd.Index(given.unique()).difference(own.cat.categories))
        filled = (
            given
            if len(rows) == len(own)
            else pd.concat([own, given.astype(own.dtype)]).iloc[order]
        )
        frame.isetitem(column, filled.set_axis(frame.index))
    return frame


def _has_fractions(values: Any) -> bool:
    return bool((np.asarray(values, np.float64) % 1).any())
