"""`fractile predict`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fractile.cli.examples import load_for, model_columns
from fractile.cli.reading import Reader
from fractile.cli.source import check_destinations, identifier
from fractile.cli.writing import check_table_name, is_parquet, write_rows
from fractile.core.arrays import Floats
from fractile.core.levels import answer_names, check_levels
from fractile.core.progress import show_progress


def predict_file(
    model_path: Path,
    reader: Reader,
    output: Path | None,
    quantiles: str,
    coverage: float,
    kind: str,
    as_json: bool,
) -> None:
    levels = pd.unique(check_levels(quantiles.split(","), "--quantiles"))
    names = answer_names(levels)
    for column in reader.types:
        if column.lower() in names:
            raise ValueError(f"{reader.name} already has a column {column!r}. Rename or remove it.")
    check_table_name(output, as_json)
    check_destinations([output], model_path, reader.path)
    model, added = load_for(reader, model_path), list(map(identifier, names))

    reader.bound_memory()
    writer = reader.db.cursor()  # the reader's own connection is busy
    writer.execute(f"CREATE TABLE predictions ({', '.join(f'{name} DOUBLE' for name in added)})")
    for block in _predict(model, reader, levels, coverage, kind):
        writer.append("predictions", pd.DataFrame(block, columns=names))

    if reader.decimal_mark() == "," and not (as_json or is_parquet(output)):
        added = [f"replace({name}::VARCHAR, '.', ',') AS {name}" for name in added]
    rows = f"SELECT source.*, {', '.join(added)} FROM source POSITIONAL JOIN predictions"
    write_rows(reader, rows, output, as_json)


def _predict(
    model: Any, reader: Reader, levels: Floats, coverage: float, kind: str
) -> Iterator[Floats]:
    features, unseen = model_columns(reader, model), Counter[str]()
    n_batches = reader.count_batches() if sys.stderr.isatty() else None
    for batch in show_progress(reader.batches(features), n_batches, "Predicting"):
        yield model.predict_distribution(batch)._quantiles_and_interval(levels, coverage, kind)
        for feature in features.values():
            if feature.categories:
                labels = batch[feature.name].dropna()
                unseen[feature.name] += (~labels.isin(feature.categories)).sum()
    for name, count in (+unseen).items():
        print(f"Rows with a new category in {name!r}, taken as a gap: {count:,}.", file=sys.stderr)
