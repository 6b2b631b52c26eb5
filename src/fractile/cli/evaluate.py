"""`fractile evaluate`."""

import json
from pathlib import Path
from typing import Any

from fractile.cli.examples import model_columns, read_examples
from fractile.cli.reading import Reader
from fractile.core.schema import Feature
from fractile.evaluation.evaluate import evaluate
from fractile.storage.archive import load


def evaluate_file(
    model_path: Path,
    reader: Reader,
    target: str,
    weight: str | None,
    drop_missing: bool,
    coverage: float,
    kind: Any,
    by: list[str],
    as_json: bool,
) -> None:
    model = load(model_path)
    columns = model_columns(reader, model)
    features = [feature.name for feature in columns.values()]
    if reader.find(target) in columns:
        raise ValueError(f"{target!r} is one of the model's features, so it cannot be the target.")
    by = list(map(reader.find, by))
    for column in by:
        columns.setdefault(column, Feature(column, reader.kind_of(column)))
    table, y, weights = read_examples(reader, columns, target, weight, drop_missing)

    groups = {column: table[columns[column].name] for column in by}
    result = evaluate(
        model, table[features], y, coverage=coverage, kind=kind, by=groups, sample_weight=weights
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
