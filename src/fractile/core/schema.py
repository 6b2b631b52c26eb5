"""Remember a training table's columns, and read every later table the same way."""

import contextlib
import difflib
import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices
from fractile.core.columns import Column, Kind, Table, as_labels, as_numbers, kind_of
from fractile.core.threads import row_blocks, run_tasks, serial_blas


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    categories: tuple[str, ...] = ()  # the commonest first

    @classmethod
    def of_counts(cls, name: str, counts: Iterable[tuple[str, int]]) -> "Feature":
        # Ties go by label, so that the order of the rows does not matter.
        ranked = sorted((-count, label) for label, count in counts)
        return cls(name, "category", tuple(dict.fromkeys(label for _, label in ranked)))

    def encode(self, column: Column) -> Floats:
        if self.kind == "category":
            positions, labels = as_labels(column)
            codes = [self._codes.get(label, np.nan) for label in labels]
            # One new label is ordinary, but none in common points to a change of type or format.
            if len(self.categories) <= 100 and len(labels) > 1 and np.isnan(codes).all():
                warnings.warn(
                    f"Column {self.name!r} has only new labels, such as {labels[0]!r}, which count "
                    f"as gaps. In training it had {list_some(self.categories)}.",
                    stacklevel=2,
                )
            return np.array([*codes, np.nan], dtype=np.float64)[positions]
        try:
            return as_numbers(column, self.kind)
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(
                f"Column {self.name!r} must hold {self.kind}s, as it did in training, but: {reason}"
            ) from None

    def decode(self, values: Floats) -> Column:
        """Encoded values as a column that any model reads the same way. Dates stay numbers."""
        if not self.categories:
            return values
        return pd.Categorical.from_codes(
            np.nan_to_num(values, nan=-1).astype(np.int64), self.categories
        )

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.categories)}


class Features(NamedTuple):
    """A table as float64. A category is its position; a gap or unseen category is NaN."""

    matrix: Any  # an array, or CSR if the table was sparse
    totals: Floats  # of each column, so NaN where it has a gap
    find_table: Callable[[], Table]  # as the user gave it, for a Pipeline that picks its columns

    def take(self, rows: Indices | slice) -> "Features":
        matrix = self.matrix[rows]
        return Features(matrix, matrix.sum(axis=0), lambda: self.find_table().take_rows(rows))

    def take_columns(self, columns: Indices) -> "Features":
        matrix, totals = self.matrix[:, columns], self.totals[columns]
        return Features(matrix, totals, lambda: self.find_table().take_columns(columns.tolist()))

    def with_column(self, name: str, values: Floats) -> "Features":
        matrix = np.column_stack([self.matrix, values])
        totals = matrix.sum(axis=0)
        return Features(matrix, totals, lambda: self.find_table().with_column(name, values))


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    by_name: bool  # whether the training table had column names to match

    def with_number(self, name: str) -> "Schema":
        """With one more column, whose name is changed if it is taken."""
        while name in (feature.name for feature in self.features):
            name += "_"
        return Schema((*self.features, Feature(name, "number")), self.by_name)

    def take(self, columns: Indices) -> "Schema":
        return Schema(tuple(self.features[j] for j in columns), self.by_name)

    def n_categories(self) -> list[int]:
        return [len(feature.categories) for feature in self.features]

    def is_category(self) -> list[bool]:
        return [feature.kind == "category" for feature in self.features]

    def encode(self, table: Table, model_name: str, n_jobs: int | None) -> Features:
        positions = self.locate(table, model_name)
        all_numbers = all(feature.kind == "number" for feature in self.features)
        matrix: Any = table.numeric_matrix(positions) if all_numbers else None
        if matrix is None:
            if table.is_sparse:
                raise ValueError("X is sparse, but the training table had more than numbers.")
            matrix = np.empty((table.n_rows, len(positions)), order="F")
            for j, (feature, position) in enumerate(zip(self.features, positions, strict=True)):
                matrix[:, j] = feature.encode(table.column(position))

        totals = _column_totals(matrix, n_jobs)
        for column in np.flatnonzero(~np.isfinite(totals)):
            values = matrix[:, [column]].toarray() if table.is_sparse else matrix[:, column]
            for row in np.flatnonzero(np.isinf(values))[:1]:
                raise ValueError(
                    f"Column {self.features[column].name!r} holds an infinity, at row {row}. "
                    "Replace it with a finite number, or with NaN to mark it as missing."
                )
        return Features(matrix, totals, lambda: table.take_columns(positions))

    def locate(self, table: Table, model_name: str) -> list[int]:
        if self.by_name and table.names is not None:
            return locate_columns([feature.name for feature in self.features], table.names)
        if table.n_columns != len(self.features):
            raise ValueError(
                f"X has {table.n_columns} features, but {model_name} is expecting "
                f"{len(self.features)} features as input."
            )
        return list(range(table.n_columns))


def learn_schema(table: Table) -> Schema:
    names = table.names or [f"x{position}" for position in range(table.n_columns)]
    by_name = table.names is not None
    if table.is_all_numbers():
        return Schema(tuple(Feature(name, "number") for name in names), by_name)
    features = (_learn_feature(table.column(j), name, by_name) for j, name in enumerate(names))
    return Schema(tuple(features), by_name)


def locate_columns(wanted: Sequence[str], available: Sequence[str]) -> list[int]:
    positions = {name: position for position, name in enumerate(available)}
    if missing := [name for name in wanted if name not in positions]:
        close = difflib.get_close_matches(missing[0], set(available) - set(wanted), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {list_some(available)}."
        raise ValueError(f"The table has no column {list_some(missing)}. {hint}")
    return [positions[name] for name in wanted]


def _column_totals(matrix: Any, n_jobs: int | None) -> Floats:
    """The quickest way to look at every value; a fit can take as few as four more such passes."""

    def add_up(rows: slice) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(np.ones(rows.stop - rows.start) @ matrix[rows])

    if not isinstance(matrix, np.ndarray):
        return np.asarray(matrix.sum(axis=0))
    blocks = row_blocks(matrix.shape[0], 1 + 4_000_000 // max(matrix.shape[1], 1))
    with serial_blas():
        return sum(run_tasks(add_up, blocks, n_jobs), np.zeros(matrix.shape[1]))


def _learn_feature(column: Column, name: str, has_own_dtype: bool) -> Feature:
    kind = kind_of(column, name)
    if kind == "category" and not has_own_dtype:
        with contextlib.suppress(
            TypeError, ValueError
        ):  # an array turns numbers beside text to text
            as_numbers(column, "number")
            kind = "number"
    if kind != "category":
        return Feature(name, kind)
    positions, labels = as_labels(column)
    counts = np.bincount(positions[positions >= 0], minlength=len(labels))
    feature = Feature.of_counts(name, zip(labels, counts.tolist(), strict=True))
    if not isinstance(column, pd.Categorical):
        _warn_if_numeric(name, list(feature.categories[:200]))
    return feature


def _warn_if_numeric(name: str, labels: list[str]) -> None:
    if len(labels) >= 20 and np.mean(~np.isnan(pd.to_numeric(labels, errors="coerce"))) > 0.9:
        warnings.warn(
            f"Column {name!r} is text that looks like numbers, and is used as categories. Convert "
            "it with pd.to_numeric if its order matters, or with astype('category') if not.",
            stacklevel=2,
        )


def list_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
