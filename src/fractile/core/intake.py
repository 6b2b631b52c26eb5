"""Check a model's training data: the one way in for features, targets and weights."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fractile.core.arrays import Flags, Floats, Indices
from fractile.core.columns import Table, as_numbers
from fractile.core.schema import Features, Schema, learn_schema


class TrainingData(NamedTuple):
    schema: Schema
    features: Features
    y: Floats
    weights: Floats | None  # positive, averaging one; None if all are equal
    weight_unit: float  # what a weight of one was called by the user
    is_kept: Flags  # for each row given: False if its weight was 0

    def take(self, rows: Indices) -> "TrainingData":
        weights = None if self.weights is None else self.weights[rows] / self.weights[rows].mean()
        features, is_kept = self.features.take(rows), np.ones(len(rows), bool)
        return self._replace(features=features, y=self.y[rows], weights=weights, is_kept=is_kept)

    def take_columns(self, columns: Indices) -> "TrainingData":
        return self._replace(
            schema=self.schema.take(columns), features=self.features.take_columns(columns)
        )

    def is_never_negative(self) -> bool:
        return bool(self.y.min() >= 0)

    def full_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights


def read_training_data(
    table: Table, y: Any, sample_weight: Any, model_name: str, n_jobs: int | None
) -> TrainingData:
    if table.n_rows == 0 or table.n_columns == 0:
        what = "sample" if table.n_rows == 0 else "feature"
        raise ValueError(
            f"X is empty: it has 0 {what}(s) (shape={table.n_rows, table.n_columns}) while a "
            "minimum of 1 is required."
        )
    weights = read_weights(sample_weight, table.n_rows)
    y = read_target(y, table.n_rows, weights)
    unit, is_kept = 1.0, np.ones(len(y), bool)
    if weights is not None:
        unit, weights = weights.max(), weights / weights.max()
        if not (is_kept := weights > 0).all():
            kept = np.flatnonzero(is_kept)
            table, y, weights = table.take_rows(kept), y[kept], weights[kept]
        unit *= weights.mean()
        weights = None if (weights == 1).all() else weights / weights.mean()
    schema = learn_schema(table)
    return TrainingData(
        schema, schema.encode(table, model_name, n_jobs), y, weights, float(unit), is_kept
    )


def read_target(y: Any, n_rows: int | None = None, weights: Floats | None = None) -> Floats:
    """A row of weight 0 may lack its target, which becomes 0."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    if np.asarray(y).shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
        y = np.asanyarray(y)[:, 0]
    return read_vector(y, "y", n_rows, weights)


def read_weights(
    sample_weight: Any, n_rows: int | None = None, name: str = "sample_weight"
) -> Floats | None:
    if sample_weight is None:
        return None
    weights = read_vector(sample_weight, name, n_rows)
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise ValueError(f"{name} cannot be negative, but is {weights[row]} at row {row}.")
    if not weights.any():
        raise ValueError(f"{name} is zero in every row, which leaves none. Make a weight positive.")
    return weights


def read_vector(data: Any, name: str, n_rows: int | None, weights: Floats | None = None) -> Floats:
    raw = np.asarray(data)
    if raw.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, but has shape {raw.shape}.")
    if n_rows is not None and len(raw) != n_rows:
        raise ValueError(f"{name} has {len(raw):,} values for {n_rows:,} rows. They must match.")
    if len(raw) == 0:
        raise ValueError(f"{name} is empty. At least one row is needed.")
    if raw.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} holds some.")
    try:
        values = as_numbers(raw, "number")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but: {error}") from None
    if np.ma.is_masked(data):
        values = np.where(data.mask, np.nan, values)
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)
    if not np.isfinite(values).all():
        bad = np.flatnonzero(~np.isfinite(values))
        raise ValueError(
            f"{name} has NaN or infinity in {len(bad):,} of {len(values):,} rows, first "
            f"{values[bad[0]]} at row {bad[0]}. Drop or correct those rows."
        )
    return values
