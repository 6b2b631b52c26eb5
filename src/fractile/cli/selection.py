"""Decide which of a file's columns to learn from."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from fractile.cli.reading import Reader
from fractile.cli.source import INDEX_NAMES
from fractile.core.schema import Feature

_ID_WORDS = {
    "id",
    "pid",
    "uid",
    "uuid",
    "guid",
    "key",
    "index",
    "idx",
    "row",
    "rownames",
    "no",
    "nr",
}
_TIME_WORDS = {"t", "time", "step", "period", "hour", "day", "week", "month", "year", "age"}
_FEWEST_ROWS = 20  # among fewer, any column may be all different


class Selection(NamedTuple):
    """Each option can be repeated, or list its columns with commas between."""

    only: list[str] | None
    ignore: list[str] | None
    categorical: list[str] | None

    def features(self, reader: Reader, reserved: list[str]) -> dict[str, Feature]:
        only, ignored, labelled = (find_all(reader, names) for names in self)
        for column in set(only) & set(reserved):
            raise ValueError(f"{column!r} has another role, so it cannot be among --features.")
        return {
            column: Feature(column, "category" if column in labelled else reader.kind_of(column))
            for column in only or reader.types
            if column not in ignored and column not in reserved
        }


def find_all(reader: Reader, options: list[str] | None) -> list[str]:
    lists = ([names] if names in reader.types else names.split(",") for names in options or [])
    return list(dict.fromkeys(reader.find(name) for names in lists for name in names))


def reasons_to_leave_out(table: pd.DataFrame, were_named: bool) -> dict[str, str]:
    """An id says nothing about new rows, and in a sorted file it gives the target away."""
    reasons = {}
    for name, column in table.items():
        if column.isna().all():
            reasons[name] = "empty"
        elif not were_named and (
            name in INDEX_NAMES or _is_id(name, column.dropna(), table.shape[1] > 1)
        ):
            reasons[name] = "an id"
    return reasons


def _is_id(name: str, values: pd.Series, has_company: bool) -> bool:
    if len(values) < _FEWEST_ROWS or values.dtype.kind == "M":
        return False
    if values.dtype.kind != "f":
        return bool(values.nunique() > 0.95 * len(values))
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    if words & _TIME_WORDS or not (values % 1 == 0).all():
        return False
    if words & _ID_WORDS:
        return bool(values.nunique() > 0.95 * len(values))
    # Counting up in ones, allowing for a few rows that were dropped.
    return has_company and bool(np.mean(np.diff(values) == 1) > 0.8) and values.is_unique
