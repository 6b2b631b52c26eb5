"""`fractile fit`."""

import ast
import contextlib
from pathlib import Path
from typing import Any

from fractile.cli.examples import read_examples
from fractile.cli.reading import Reader
from fractile.cli.source import INDEX_NAMES, check_destination
from fractile.core.estimator import TableModel
from fractile.core.schema import Feature
from fractile.core.text import table
from fractile.models.transformed import TransformedQuantileRegressor
from fractile.names import MODELS
from fractile.storage.archive import save


def build_model(name: str, transform: str | None, settings: list[str]) -> Any:
    choices = {name: model for name, model in MODELS.items() if issubclass(model, TableModel)}
    if name not in choices:
        raise ValueError(f"--model takes one of {', '.join(choices)}, but got {name!r}.")
    model = choices[name]()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)  # the same command gives the same model
    model.set_params(**dict(map(_parse_setting, settings)))
    return TransformedQuantileRegressor(model, transform) if transform else model


def fit_and_save(
    model: Any,
    reader: Reader,
    output: Path,
    target: str,
    weight: str | None,
    ignore: list[str],
    categorical: list[str],
    drop_missing: bool,
) -> None:
    check_destination(output, reader.path)
    left_out = {reader.find(name) for name in (target, weight, *ignore) if name is not None}
    row_numbers = [column for column in reader.types if column in INDEX_NAMES]
    left_out.update(row_numbers)
    labelled = set(map(reader.find, categorical))
    features = {
        column: Feature(column, "category" if column in labelled else reader.kind_of(column))
        for column in reader.types
        if column not in left_out
    }
    examples = read_examples(reader, features, target, weight, drop_missing)
    filled = [column for column in features if examples.table[column].notna().any()]
    if not filled:
        raise ValueError(f"{reader.path} has no column left to predict {target!r} from.")
    model.fit(examples.table[filled], examples.y, examples.weights)
    save(model, output)

    gaps = examples.table.isna().sum()
    rows = [[f.name, _describe(f), f"{gaps[f.name]:,}"] for f in model.schema_.features]
    rows += [[column, "empty, left out", ""] for column in features if column not in filled]
    rows += [[column, "an index, left out", ""] for column in row_numbers]
    print(table([["Feature", "Read as", "Gaps"], *rows], n_left=2))
    print(f"\nFitted {examples.y.name!r} on {len(examples.y):,} rows. Saved to {output}.")


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"--set takes name=value, as in n_estimators=500, but got {setting!r}.")
    with contextlib.suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value.capitalize())  # so that false is False
    return name, value


def _describe(feature: Feature) -> str:
    return f"{len(feature.categories):,} categories" if feature.kind == "category" else feature.kind
