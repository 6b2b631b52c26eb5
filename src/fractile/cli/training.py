"""Read a file's rows to train on, for `fit` and `compare`."""

from typing import NamedTuple

import pandas as pd

from fractile.cli.examples import read_examples
from fractile.cli.reading import Reader
from fractile.cli.selection import Selection, reasons_to_leave_out
from fractile.core.schema import Feature


class Roles(NamedTuple):
    """What the options say about the columns."""

    target: str
    weight: str | None
    group: str | None
    selection: Selection
    drop_missing: bool


class Training(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    groups: pd.Series | None
    left_out: dict[str, str]  # the columns that the user did not leave out, and why they are
    n_dropped: int


def read_training(reader: Reader, roles: Roles) -> Training:
    special = [reader.find(name) for name in (roles.target, roles.weight, roles.group) if name]
    if len(set(special)) < len(special):
        raise ValueError("--target, --weight and --group must be different columns.")
    features = roles.selection.features(reader, special)
    group = {special[-1]: Feature(special[-1], "category")} if roles.group else {}
    table, y, weights, n_dropped = read_examples(
        reader, features | group, roles.target, roles.weight, roles.drop_missing
    )
    left_out = reasons_to_leave_out(table[list(features)], bool(roles.selection.only))
    X = table[[column for column in features if column not in left_out]]
    if X.shape[1] == 0:
        reasons = "".join(f" {column!r} is {why}." for column, why in left_out.items())
        raise ValueError(
            f"{reader.name} has no column left to predict {roles.target!r} from.{reasons} "
            "Name some with --features."
        )
    return Training(X, y, weights, table[special[-1]] if group else None, left_out, n_dropped)
