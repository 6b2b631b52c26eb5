"""Read a file's rows to train on, for `fit` and `compare`."""

from typing import NamedTuple

import pandas as pd

from fractile.cli.examples import read_examples
from fractile.cli.reading import Reader
from fractile.cli.source import INDEX_NAMES
from fractile.core.schema import Feature


class Roles(NamedTuple):
    """What the options say about the columns."""

    target: str
    weight: str | None
    group: str | None
    ignore: list[str] | None
    categorical: list[str] | None
    drop_missing: bool


class Training(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    groups: pd.Series | None
    left_out: dict[str, str]  # the columns that the user did not leave out, and why they are


def read_training(reader: Reader, roles: Roles) -> Training:
    group = reader.find(roles.group) if roles.group else None
    if group in (reader.find(roles.target), roles.weight and reader.find(roles.weight)) and group:
        raise ValueError("--group must not be the target or the weight. Name another column.")
    named = [roles.target, roles.weight, group, *(roles.ignore or [])]
    left_out = {column: "an index" for column in reader.types if column in INDEX_NAMES}
    unused = {reader.find(name) for name in named if name is not None} | set(left_out)
    labelled = {*map(reader.find, roles.categorical or []), group}
    features = [column for column in reader.types if column not in unused]
    columns = {
        column: Feature(column, "category" if column in labelled else reader.kind_of(column))
        for column in features + ([group] if group else [])
    }
    table, y, weights = read_examples(
        reader, columns, roles.target, roles.weight, roles.drop_missing
    )
    left_out |= {column: "empty" for column in features if table[column].isna().all()}
    X = table[[column for column in features if column not in left_out]]
    if X.shape[1] == 0:
        raise ValueError(f"{reader.path} has no column left to predict {roles.target!r} from.")
    return Training(X, y, weights, table[group] if group else None, left_out)
