"""Read rows whose outcome is known, for `fit` and `evaluate`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fractile.cli.reading import Reader
from fractile.core.estimator import QuantileModel
from fractile.core.schema import Feature
from fractile.regression.result import QuantileFit
from fractile.storage.archive import load_with_spellings


class Examples(NamedTuple):
    table: pd.DataFrame  # the features, and also the target and weights
    y: pd.Series
    weights: pd.Series | None
    n_dropped: int


def read_examples(
    reader: Reader,
    features: Mapping[str, Feature],
    target: str,
    weight: str | None,
    drop_missing: bool,
) -> Examples:
    columns = dict(features)
    for column in map(reader.find, filter(None, (target, weight))):
        columns.setdefault(column, Feature(column, "number"))
    table = reader.read(columns)
    target = columns[reader.find(target)].name

    missing = table[target].isna()
    if missing.any():
        count = f"{missing.sum():,} of {len(table):,} rows"
        if not drop_missing or missing.all():
            raise ValueError(
                f"The target {target!r} is missing or NaN in {count}, first in data row "
                f"{missing.argmax() + 1}. Fill it in, or pass --drop-missing to skip those rows."
            )
        print(f"Skipped {count}, which have no {target!r}.", file=sys.stderr)
    for row in np.flatnonzero(np.isinf(table[target]))[:1]:
        raise ValueError(f"The target {target!r} is infinite in data row {row + 1}. Correct it.")
    table = table[~missing]
    return Examples(
        table,
        table[target],
        table[columns[reader.find(weight)].name] if weight else None,
        int(missing.sum()),
    )


def load_for(reader: Reader, path: Path) -> Any:
    """A model of tables, whose way of reading each column the reader then follows."""
    model, reader.training_spellings = load_table_model(path)
    return model


def load_table_model(path: Path) -> tuple[Any, dict[str, str]]:
    model, spellings = load_with_spellings(path)
    if not isinstance(model, QuantileModel | QuantileFit):
        raise ValueError(f"{path} is a time-series model. Use it from Python, with fractile.load.")
    return model, spellings


def needed_columns(model: Any) -> list[str]:
    if isinstance(model, QuantileFit):
        return list(model.columns)
    return [feature.name for feature in model.schema_.features]


def model_columns(reader: Reader, model: Any) -> dict[str, Feature]:
    """The model's features, by the names that this file has for them."""
    if isinstance(model, QuantileFit):
        # A factor's labels may be numbers, which the formula matches as numbers.
        return {
            (column := reader.find(name)): Feature(
                name, reader.kind_of(column) if kind == "category" else kind
            )
            for name, kind in model._column_kinds.items()
        }
    schema = model.schema_
    if not schema.by_name and not set(reader.types) >= {f.name for f in schema.features}:
        raise ValueError(
            "This model was fitted on an array, without column names. Call the file's feature "
            f"columns x0 to x{len(schema.features) - 1}, or fit on a data frame."
        )
    return {reader.find(feature.name): feature for feature in schema.features}
