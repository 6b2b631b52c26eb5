"""`fractile evaluate`."""

import json
from pathlib import Path
from typing import Any

from fractile.cli.examples import load_for, model_columns, read_examples
from fractile.cli.reading import Reader
from fractile.cli.selection import find_all
from fractile.cli.source import check_destinations
from fractile.core.schema import Feature
from fractile.evaluation.evaluate import evaluate


def evaluate_file(
    model_path: Path,
    reader: Reader,
    target: str,
    weight: str | None,
    drop_missing: bool,
    coverage: float,
    kind: Any,
    by: list[str],
    report: Path | None,
    as_json: bool,
) -> None:
    check_destinations([report], model_path, reader.path)
    model = load_for(reader, model_path)
    columns = model_columns(reader, model)
    features = [feature.name for feature in columns.values()]
    if reader.find(target) in columns:
        raise ValueError(f"{target!r} is one of the model's features, so it cannot be the target.")
    by = find_all(list(reader.types), by)
    for column in by:
        columns.setdefault(column, Feature(column, reader.kind_of(column)))
    table, y, weights, _ = read_examples(reader, columns, target, weight, drop_missing)

    groups = {column: table[columns[column].name] for column in by}
    result = evaluate(
        model, table[features], y, coverage=coverage, kind=kind, by=groups, sample_weight=weights
    )
    if report:
        result.to_html(report)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
