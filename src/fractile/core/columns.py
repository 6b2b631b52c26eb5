"""Take any table apart into columns, and say what kind each is."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse

from fractile.core.arrays import Floats, Indices

Kind = Literal["number", "category", "date"]
Column = Any  # a one-dimensional NumPy or pandas array

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"date", "datetime", "datetime64"}


class Table:
    """A uniform view of a NumPy array, a list of rows, or a pandas, Polars or Arrow table."""

    names: list[str] | None = None  # arrays have none

    def __init__(self, data: Any) -> None:
        if scipy.sparse.issparse(data):
            raise TypeError("This model does not take sparse input. Pass X.toarray().")
        if not isinstance(data, pd.DataFrame | np.ndarray):
            data = nw.from_native(data, pass_through=True)
        if isinstance(data, nw.LazyFrame):
            raise TypeError("X is a lazy table. Collect it into memory first.")
        if isinstance(data, pd.DataFrame | nw.DataFrame):
            self.names = [str(name) for name in data.columns]
            _check_unique(self.names)
        else:
            data = _as_matrix(data)
        self._data = data
        self.n_rows, self.n_columns = data.shape

    def column(self, position: int) -> Column:
        if isinstance(self._data, np.ndarray):
            return _numbers_in_disguise(self._data[:, position])
        series = self._data[self._data.columns[position]]
        if isinstance(series, pd.Series):
            return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        if series.dtype in (nw.Categorical, nw.Enum):
            return pd.Categorical(series.to_numpy())
        return series.to_numpy()

    def numeric_matrix(self, positions: Sequence[int]) -> Floats | None:
        """These columns at one stroke, if they are all plain numbers."""
        data = self._data
        if isinstance(data, nw.DataFrame):
            return None
        dtypes = [data.dtype] if isinstance(data, np.ndarray) else data.dtypes.array[positions]
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(dtypes)):
            return None
        if list(positions) != list(range(self.n_columns)):
            data = data.take(positions, axis=1)
        return np.asarray(data, dtype=np.float64)

    def take_rows(self, rows: Indices) -> "Table":
        data = self._data
        return Table(data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows])


def kind_of(column: Column, name: str) -> Kind:
    if isinstance(column, pd.Categorical):
        return "category"
    if column.dtype.kind in "fiubm":
        return "number"
    if column.dtype.kind == "M":
        return "date"
    contents = pd.api.types.infer_dtype(column, skipna=True)
    if contents in _NUMBERS or contents == "timedelta":
        return "number"
    if contents in _DATES:
        return "date"
    if contents in ("string", "bytes", "time", "period", "interval"):
        return "category"
    if contents == "complex":
        raise ValueError(f"Complex data not supported, but column {name!r} holds some.")
    examples = {type(value): value for value in pd.Series(column).dropna()}
    raise TypeError(
        f"Column {name!r} holds {' and '.join(map(repr, examples.values()))}. Every argument "
        "must be a string or a number, and a column cannot mix the two: use pd.to_numeric(column, "
        "errors='coerce') if it is numeric, or astype(str) if it is categorical."
    )


def as_numbers(column: Column, kind: Kind) -> Floats:
    """Dates and durations become seconds, and gaps NaN."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub" and kind == "number":
        return column.astype(np.float64, copy=False)
    if kind == "date":
        if column.dtype.kind in "fiub" and not pd.isna(column).all():
            raise ValueError("it holds numbers")
        dates = pd.to_datetime(np.asarray(column), utc=True, format="ISO8601")
        return np.asarray((dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(1, "s"))
    contents = pd.api.types.infer_dtype(column, skipna=True)
    if contents.startswith("timedelta"):
        return np.asarray(pd.to_timedelta(column) / pd.Timedelta(1, "s"))
    if contents in _DATES and not pd.isna(column).all():
        raise ValueError("it holds dates")
    return np.asarray(pd.Series(column).to_numpy(na_value=np.nan, dtype=object), dtype=np.float64)


def as_labels(column: Column) -> tuple[Indices, list[str]]:
    """Each row's position among the distinct labels, -1 for a gap; and those labels."""
    positions, values = pd.factorize(column)
    return positions, [_label(value) for value in values.tolist()]


def _label(value: object) -> str:
    # A gap turns a column of integers into floats, and 3.0 must still match 3.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _as_matrix(data: Any) -> np.ndarray[Any, Any]:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        matrix = np.asarray(data)
    except ValueError:
        raise ValueError("The rows of X differ in length. Mark gaps with None or NaN.") from None
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {matrix.shape}. Reshape your "
            "data with X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row."
        )
    return matrix if matrix.dtype.kind != "U" else np.asarray(data, dtype=object)


def _numbers_in_disguise(column: Column) -> Column:
    """An array has one dtype, so numbers that share it with text have been turned into text."""
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=True) == "string":
        try:
            return column.astype(np.float64)
        except (TypeError, ValueError):
            pass
    return column


def _check_unique(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Rename or drop one.")
