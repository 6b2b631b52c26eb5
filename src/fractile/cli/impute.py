"""`fractile impute`."""

import sys
from pathlib import Path

import pandas as pd

from fractile.cli.reading import Reader
from fractile.cli.selection import Selection, reasons_to_leave_out
from fractile.cli.source import check_destinations, identifier
from fractile.cli.writing import check_table_name, write_rows
from fractile.core.columns import Table
from fractile.core.text import table
from fractile.impute.imputer import QuantileImputer

_COPY = "imputation"
_MOSTLY_EMPTY = 0.7


def impute_file(
    reader: Reader, selection: Selection, n_imputations: int, output: Path | None, as_json: bool
) -> None:
    check_table_name(output, as_json)
    check_destinations([output], reader.path)
    if n_imputations > 1 and _COPY in map(str.lower, reader.types):
        raise ValueError(f"{reader.name} already has a column {_COPY!r}. Rename or remove it.")
    features = selection.features(reader, [])
    X = reader.read(features) if features else pd.DataFrame()
    left_out = reasons_to_leave_out(X, bool(selection.only))
    if not selection.only:  # a column of occasional remarks has no gaps to fill
        left_out = (
            dict.fromkeys(X.columns[X.isna().mean() > _MOSTLY_EMPTY], "mostly empty") | left_out
        )
    X = X.drop(columns=list(left_out))
    if X.empty:
        raise ValueError(f"{reader.name} has no column to fill. Name some with --features.")

    # For each cell of each copy, the row to take it from, so that it is spelt as its donor is.
    gaps = X.isna().sum()
    keys = {name: f"c{j}" for j, name in enumerate(gaps.index[gaps > 0])}
    copies, n_rows = [], reader.count_rows()
    for number, imputer in enumerate(
        QuantileImputer(random_state=0)._fitted_copies(X, n_imputations), 1
    ):
        origins = pd.DataFrame(dict.fromkeys(["own", *keys.values()], range(n_rows)))
        for column, rows, _, donor_rows in imputer._choose_donors(Table(X)):
            origins.loc[rows, keys[X.columns[column]]] = donor_rows
        copies.append(origins.assign(copy=number))
    reader.db.register("origins", pd.concat(copies))
    reader.db.execute(
        "CREATE TABLE cells AS "
        "SELECT row_number() OVER () - 1 AS position, struct_pack(*COLUMNS(*)) AS cell FROM source"
    )
    write_rows(reader, _query(list(reader.types), keys, n_imputations > 1), output, as_json)

    lines = [[name, f"{gaps[name]:,}"] for name in keys] + [
        [n, f"{why}, left as it is"] for n, why in left_out.items()
    ]
    print(
        table([["Column", "Gaps filled"], *lines]) if lines else "There were no gaps.",
        file=sys.stderr,
    )


def _query(columns: list[str], keys: dict[str, str], is_numbered: bool) -> str:
    """A row of `cells` is one record, so that the user's names cannot clash with ours."""
    cells = [f"{keys.get(name, 'own')}.cell.{identifier(name)}" for name in columns]
    joins = [
        f"JOIN cells AS {key} ON {key}.position = origins.{key}" for key in ("own", *keys.values())
    ]
    cells += [f"origins.copy AS {_COPY}"] * is_numbered
    order = "ORDER BY origins.copy, origins.own"
    return f"SELECT {', '.join(cells)} FROM origins {' '.join(joins)} {order}"
