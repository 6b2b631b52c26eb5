"""Take any table apart into columns, and say what kind each is."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse

from fractile.core.arrays import Floats, Indices

Kind = Literal["number", "category", "date", "duration", "empty"]
Column = Any  # a one-dimensional NumPy or pandas array

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_DATES = {"date", "datetime", "datetime64", "period"}
_DURATIONS = {"timedelta", "timedelta64"}
_MANY_ROWS = 5_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Table:
    """A uniform view of a NumPy array, a list of rows, or a pandas, Polars or Arrow table."""

    names: list[str] | None = None  # arrays have none

    def __init__(self, data: Any) -> None:
        self.is_sparse = scipy.sparse.issparse(data)
        if not (self.is_sparse or isinstance(data, pd.DataFrame | np.ndarray)):
            data = nw.from_native(data, pass_through=True)
        if isinstance(data, nw.LazyFrame):
            raise TypeError("X is a lazy table. Collect it into memory first.")
        if isinstance(data, pd.DataFrame | nw.DataFrame):
            self.names = [str(name) for name in data.columns]
            _check_unique(self.names)
        else:
            data = scipy.sparse.csr_array(data) if self.is_sparse else _as_matrix(data)
        self._data = data
        self.n_rows, self.n_columns = data.shape

    def column(self, position: int) -> Column:
        if self.is_sparse:
            return np.zeros(1, self._data.dtype)  # only its dtype is ever asked for
        if isinstance(self._data, np.ndarray):
            return self._data[:, position]
        series = self._data[self._data.columns[position]]
        if isinstance(series, pd.Series):
            if isinstance(series.dtype, pd.ArrowDtype):
                return _from_narwhals(
                    nw.from_native(series.array.__arrow_array__(), series_only=True)
                )
            return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        if series.dtype.is_nested():
            raise TypeError(f"Column {series.name!r} holds lists or records. Unpack or drop it.")
        return _from_narwhals(series)

    def is_all_numbers(self, positions: Sequence[int] | slice = slice(None)) -> bool:
        """Whether these columns are plain NumPy numbers, without looking at each in turn."""
        data = self._data
        if isinstance(data, nw.DataFrame):
            return False
        dtypes = data.dtypes.array[positions] if isinstance(data, pd.DataFrame) else [data.dtype]
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(dtypes))

    def numeric_matrix(self, positions: Sequence[int]) -> Any:
        """These columns at one stroke, if they are all plain numbers."""
        data = self._data
        if self.is_sparse:
            return data.astype(np.float64, copy=False)
        if not self.is_all_numbers(positions):
            return None
        if list(positions) != list(range(self.n_columns)):
            # A run of columns, as when only the target is left out, needs no copy.
            run = slice(positions[0], positions[-1] + 1)
            is_run = list(positions) == list(range(self.n_columns)[run])
            data = data.iloc[:, run] if is_run else data.take(positions, axis=1)
        return np.asarray(data, dtype=np.float64)

    def take_rows(self, rows: Indices | slice) -> "Table":
        data = self._data
        return Table(data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows])

    def take_columns(self, positions: list[int]) -> "Table":
        data = self._data
        return Table((data.iloc if isinstance(data, pd.DataFrame) else data)[:, positions])

    def with_column(self, name: str, values: Floats) -> "Table":
        if isinstance(self._data, np.ndarray):
            return Table(np.column_stack([self._data, values]))
        frame = nw.from_native(self._data, eager_only=True)
        return Table(frame.with_columns(nw.new_series(name, values, backend=frame.implementation)))

    def to_native(self) -> Any:
        return nw.to_native(self._data, pass_through=True)


def kind_of(column: Column, name: str) -> Kind:
    if isinstance(column, pd.Categorical):
        return "category"
    if column.dtype.kind in "fiub":
        return "number"
    contents = pd.api.types.infer_dtype(column, skipna=True)
    if contents == "complex":
        raise ValueError(f"Complex data not supported, but column {name!r} holds some.")
    if contents in _NUMBERS:
        return "number"
    if len(present := column[~pd.isna(column)]) == 0:
        return "empty"
    if contents in _DATES or (contents == "string" and _are_iso_dates(present)):
        return "date"
    if contents in _DURATIONS:
        return "duration"
    if contents in ("string", "bytes", "time", "interval"):
        return "category"
    examples = {type(value): value for value in present}
    raise TypeError(
        f"Column {name!r} holds {' and '.join(map(repr, examples.values()))}. Every argument "
        "must be a string or a number, and a column cannot mix the two: use pd.to_numeric(column, "
        "errors='coerce') if it is numeric, or astype(str) if it is categorical."
    )


def as_numbers(column: Column, kind: Kind) -> Floats:
    """Dates and durations become seconds, and gaps NaN."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub" and kind == "number":
        return column.astype(np.float64, copy=False)
    if kind == "empty" or pd.isna(column).all():
        return np.full(len(column), np.nan)
    contents = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "date" and contents not in _NUMBERS:
        moments = (
            pd.PeriodIndex(column).to_timestamp() if contents == "period" else np.asarray(column)
        )
        dates = pd.to_datetime(moments, utc=True, format="ISO8601")
        return np.asarray((dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(1, "s"))
    if kind == "duration" and contents not in _NUMBERS:
        return np.asarray(pd.to_timedelta(column) / pd.Timedelta(1, "s"))
    if kind != "number" or contents in _DATES | _DURATIONS:
        raise ValueError(f"it holds {contents} values")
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


def _from_narwhals(series: Any) -> Column:
    is_long_text = series.dtype == nw.String and len(series) > _MANY_ROWS
    if not (is_long_text or series.dtype in (nw.Categorical, nw.Enum)):
        return series.to_numpy()
    # Only the distinct values become Python strings.
    texts = series.cast(nw.String)
    labels = texts.drop_nulls().unique().sort().to_list()
    if is_long_text and not (labels and labels[len(labels) // 2][:1].isalpha()):
        return series.to_numpy()  # they may be dates or numbers
    codes = (
        texts.replace_strict(labels, list(range(len(labels))), return_dtype=nw.Int64)
        if labels
        else texts.cast(nw.Int64)
    )
    return pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), labels)


def _are_iso_dates(texts: Column) -> bool:
    if _ISO_DATE.match(texts[0]):
        with contextlib.suppress(ValueError):
            return len(as_numbers(texts, "date")) > 0
    return False


def _check_unique(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Rename or drop one.")
