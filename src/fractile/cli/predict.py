"""`fractile predict`."""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from fractile.cli.examples import model_columns
from fractile.cli.reading import Reader
from fractile.cli.source import PARQUET_SUFFIXES, check_destination, identifier, literal
from fractile.core.files import atomic_output
from fractile.core.levels import check_levels, tail_levels
from fractile.core.progress import show_progress
from fractile.storage.archive import load


def predict_file(
    model_path: Path,
    reader: Reader,
    output: Path | None,
    quantiles: str,
    coverage: float,
    kind: str,
) -> None:
    levels = pd.unique(check_levels(quantiles.split(","), "--quantiles"))
    names = [*(f"q{level}" for level in levels), "lower", "upper"]
    for column in reader.types:
        if column.lower() in names:
            raise ValueError(f"{reader.path} already has a column {column!r}. Rename or remove it.")
    if output:
        if output.suffix.lower() in (".gz", ".json", ".xls", ".xlsx", ".zip", ".zst"):
            raise ValueError(f"Cannot write {output}. Name it .csv, .tsv or .parquet.")
        check_destination(output, model_path, reader.path)
    predictions = pd.DataFrame(_predict(load(model_path), reader, levels, coverage, kind))
    predictions.columns = names

    if output:
        with atomic_output(output) as temporary:
            _write(reader, predictions, temporary, output.suffix.lower())
        return
    with tempfile.TemporaryDirectory() as folder:
        _write(reader, predictions, Path(folder, "scored"), ".csv")
        with Path(folder, "scored").open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _predict(model: Any, reader: Reader, levels: Any, coverage: float, kind: str) -> Any:
    features = model_columns(reader, model)
    blocks, unseen = [], Counter[str]()
    for batch in show_progress(reader.batches(features), None, "Predicting"):
        predicted = model.predict_distribution(batch)
        if kind == "equal-tailed":  # one pass through the model gives both
            predicted[:0].interval(coverage)  # for its warning about too few training rows
            blocks.append(predicted.quantile([*levels, *tail_levels(coverage)]))
        else:
            blocks.append(
                np.hstack([predicted.quantile(levels), predicted.interval(coverage, kind)])
            )
        for feature in features.values():
            if feature.categories:
                unseen[feature.name] += (
                    ~batch[feature.name].dropna().isin(feature.categories)
                ).sum()
    for name, count in (+unseen).items():
        print(f"Rows with a new category in {name!r}, taken as a gap: {count:,}.", file=sys.stderr)
    return np.concatenate(blocks)


def _write(reader: Reader, predictions: pd.DataFrame, path: Path, suffix: str) -> None:
    """The input's cells as they came, and the predictions in the input's own style."""
    added = list(map(identifier, predictions.columns))
    if suffix in PARQUET_SUFFIXES:
        options = "FORMAT parquet"
    else:
        delimiter = "\t" if suffix == ".tsv" else reader.delimiter
        options = f"FORMAT csv, HEADER, DELIMITER {literal(delimiter)}"
        if reader.decimal_mark() == ",":
            added = [f"replace({name}::VARCHAR, '.', ',') AS {name}" for name in added]
    reader.db.register("predictions", predictions)
    rows = f"SELECT source.*, {', '.join(added)} FROM source POSITIONAL JOIN predictions"
    try:
        reader.db.execute(f"COPY ({rows}) TO {literal(str(path))} ({options}, USE_TMP_FILE false)")
    except duckdb.Error as error:
        raise OSError(f"Cannot write the predictions. {error}") from None
