"""Decide which of a file's columns to learn from."""

import re
from typing import NamedTuple

import pandas as pd

from fractile.cli.reading import Reader
from fractile.cli.source import INDEX_NAMES, find_column
from fractile.core.schema import Feature

_ID_NAMES = {"#", "case", "idx", "index", "line", "obs", "row", "rownames"}
_ID_ENDINGS = {"guid", "id", "key", "no", "nr", "pid", "uid", "uuid"}
_FEWEST_ROWS = 20  # among fewer, any column may be all different


class Selection(NamedTuple):
    """Each option can be repeated, or list its columns with commas between."""

    only: list[str] | None
    ignore: list[str] | None
    categorical: list[str] | None

    def features(self, reader: Reader, reserved: list[str]) -> dict[str, Feature]:
        only, ignored, labelled = (find_all(list(reader.types), names) for names in self)
        for column in set(only) & set(reserved):
            raise ValueError(f"{column!r} has another role, so it cannot be among --features.")
        return {
            column: Feature(column, "category" if column in labelled else reader.kind_of(column))
            for column in only or reader.types
            if column not in ignored and column not in reserved
        }


def find_all(columns: list[str], options: list[str] | None) -> list[str]:
    lists = ([names] if names in columns else names.split(",") for names in options or [])
    return list(dict.fromkeys(find_column(name, columns) for names in lists for name in names))


def reasons_to_leave_out(table: pd.DataFrame, were_named: bool) -> dict[str, str]:
    """An id says nothing about new rows, and in a sorted file it gives the target away."""
    reasons = {}
    for name, column in table.items():
        if column.isna().all():
            reasons[name] = "empty"
        elif not were_named and (name in INDEX_NAMES or _is_id(name, column.dropna())):
            reasons[name] = "an id"
    return reasons


def _is_id(name: str, values: pd.Series) -> bool:
    if (
        len(values) < _FEWEST_ROWS
        or values.dtype.kind == "M"
        or values.nunique() <= 0.95 * len(values)
    ):
        return False
    if values.dtype.kind != "f":
        return True
    # Numbers that are all different may well be a quantity, so only the name can tell.
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)] or [name]
    is_named = words[0] == "id" or words[-1] in _ID_ENDINGS or "".join(words) in _ID_NAMES
    return is_named and bool((values % 1 == 0).all())
