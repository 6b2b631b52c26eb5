"""Make up rows to ask a model about: a typical one, and copies with some columns changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Indices, evenly_spaced
from fractile.core.columns import Table, as_labels, kind_of
from fractile.core.schema import list_some, locate_columns
from fractile.core.wrappers import is_quantile_model


class Rows:
    """Any table as a pandas frame that can be changed, and handed back in a form models take."""

    def __init__(self, X: Any, at_most: int | None = None) -> None:
        table = Table(X)
        if table.is_sparse:
            raise TypeError("This needs a dense table. Pass X.toarray(), or a sample of its rows.")
        if table.n_rows == 0:
            raise ValueError("X is empty. At least one row is needed.")
        self.n_given, self._is_array = table.n_rows, table.names is None
        self.positions: Indices = evenly_spaced(table.n_rows, at_most or table.n_rows)
        table = table.take_rows(self.positions)
        self.names = table.names or [f"x{j}" for j in range(table.n_columns)]
        native = table.to_native()
        if isinstance(native, pd.DataFrame | np.ndarray):
            self.frame = pd.DataFrame(native).reset_index(drop=True)
        else:
            self.frame = pd.DataFrame({name: table.column(j) for j, name in enumerate(self.names)})

    def find(self, feature: str | int) -> int:
        if isinstance(feature, str):
            return locate_columns([feature], self.names)[0]
        if not 0 <= feature < len(self.names):
            raise ValueError(
                f"There is no column {feature} among {len(self.names)}, counted from 0."
            )
        return int(feature)

    def used_by(self, model: Any) -> list[int]:
        schema = getattr(model, "schema_", None) if is_quantile_model(model) else None
        if schema and schema.by_name and not self._is_array:
            return locate_columns([feature.name for feature in schema.features], self.names)
        columns = getattr(model, "columns", self.names)
        return locate_columns(columns, self.names)

    def values(self, column: int, at_most: int) -> pd.Series:
        """A column's commonest categories, or values spread over all but its outer 1%."""
        values = self.frame.iloc[:, column].dropna()
        if values.empty:
            raise ValueError(f"Column {self.names[column]!r} has no values.")
        if self._is_category(column):
            common = values.value_counts().index[:at_most]
            return values[values.isin(common)].drop_duplicates().sort_values()
        ordered = values.sort_values()
        if ordered.nunique() > at_most:
            ordered = ordered.iloc[(np.linspace(0.01, 0.99, at_most) * len(ordered)).astype(int)]
        return ordered.drop_duplicates()

    def typical(self, settings: Mapping[Any, Any] | None = None) -> pd.DataFrame:
        """One row of medians and commonest categories, but for the `settings`."""
        row = self.frame[:1].copy()
        for j in range(len(self.names)):
            values = self.frame.iloc[:, j].dropna()
            if len(values):
                is_label = self._is_category(j)
                value = (
                    values.mode()[:1] if is_label else values.sort_values().iloc[[len(values) // 2]]
                )
                row.isetitem(j, value.array)
        for feature, value in (settings or {}).items():
            self.check_labels(self.find(feature), [value])
            row.isetitem(self.find(feature), [value])
        return row

    def check_labels(self, column: int, values: Any) -> None:
        """A model would take a mistyped category for a gap, and answer all the same."""
        if self._is_category(column):
            known = as_labels(self.frame.iloc[:, column])[1]
            for label in set(as_labels(pd.Series(values))[1]) - set(known):
                raise ValueError(
                    f"{self.names[column]!r} has no {label!r}. It has {list_some(known)}."
                )

    def _is_category(self, column: int) -> bool:
        return kind_of(Table(self.frame).column(column), self.names[column]) == "category"

    def native(self, frame: pd.DataFrame, column: int | None = None, values: Any = None) -> Any:
        """With `column` replaced by `values`, if one is given."""
        if column is not None:
            frame = frame.copy(deep=False)
            frame.isetitem(column, values)
        return frame.to_numpy() if self._is_array else frame
