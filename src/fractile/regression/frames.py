"""Get a user's table ready for formulaic, which takes each column's dtype at its word."""

from collections.abc import Mapping, Sequence
from typing import Any

import formulaic
import numpy as np
import pandas as pd

from fractile.core.arrays import Indices
from fractile.core.columns import Kind, Table, as_labels, kind_of
from fractile.core.schema import Feature, locate_columns
from fractile.regression.expressions import names_in

_ABOUT_GAPS = r"\b(fillna|isna|notna|isnull|isnan|nan_to_num)\("
_FACTOR = r"^C\("


def as_frame(data: Any, columns: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Any table with named columns, or a dictionary of them, as a frame indexed by position."""
    if isinstance(data, Mapping):
        are_scalars = not any(np.ndim(value) for value in data.values())
        data = pd.DataFrame([data] if are_scalars else data)
    values = _columns(data, None if columns is None else list(columns))
    return pd.DataFrame(values, index=range(Table(data).n_rows), copy=False)


def kinds_of(table: pd.DataFrame, names: list[str]) -> dict[str, Kind]:
    return {name: kind_of(column, name) for name, column in _columns(table, names).items()}


def prepare(
    table: pd.DataFrame, kinds: Mapping[str, Kind], sides: list[formulaic.SimpleFormula]
) -> tuple[pd.DataFrame, Indices]:
    """The columns in forms that formulaic cannot misread, and the rows without gaps."""
    in_arithmetic = {name for side in sides for name in names_in(side, _FACTOR)}
    needs_values = needing_values(sides)
    columns, has_gap = {}, np.zeros(len(table), bool)
    for name, column in _columns(table, list(kinds)).items():
        if kinds[name] == "category":
            columns[name] = _as_factor(column)
        else:
            values = Feature(name, kinds[name]).encode(column)  # floats, which cannot overflow
            columns[name] = values if kinds[name] == "number" else values / 86_400
        has_gap |= pd.isna(columns[name]) & (name in needs_values)
    # Gaps go first, or they would spoil centres and knots, and leave levels without rows.
    rows = np.flatnonzero(~has_gap)
    for name, values in columns.items():
        values = values[rows] if has_gap.any() else values
        if kinds[name] == "category":
            values = values.remove_unused_categories()
        elif name not in in_arithmetic and (values % 1 == 0).all():
            values = values.astype(np.int64)  # so that a level is called 3, not 3.0
        columns[name] = values
    return pd.DataFrame(columns, index=range(len(rows)), copy=False), rows


def needing_values(sides: Sequence[formulaic.SimpleFormula]) -> set[str]:
    """The names whose gaps drop a row, unlike one that appears only as in `x.fillna(0)`."""
    return {name for side in sides for name in names_in(side, _ABOUT_GAPS)}


def _as_factor(column: Any) -> pd.Categorical:
    """With labels that a model file can hold."""
    factor = pd.Categorical(column)
    if factor.categories.dtype.kind in "iub" or factor.categories.inferred_type == "string":
        return factor
    return factor.rename_categories(as_labels(factor.categories)[1])


def _columns(data: Any, names: list[str] | None) -> dict[str, Any]:
    table = Table(data)
    if table.names is None:
        raise TypeError("A formula needs named columns: pass a data frame or a dictionary.")
    names = table.names if names is None else names
    return dict(zip(names, map(table.column, locate_columns(names, table.names)), strict=True))
