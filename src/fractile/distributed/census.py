"""Count a table's rows and categories, reading only the columns that this takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices
from fractile.core.columns import Kind, Table, as_labels, kind_of
from fractile.core.intake import TrainingData, read_vector
from fractile.core.schema import Feature, Schema
from fractile.distributed.partitions import scan, select

_MOST_CATEGORIES = 100_000


class Roles(NamedTuple):
    features: list[str]
    target: str
    weight: str | None

    def outcomes(self, part: pd.DataFrame) -> tuple[Indices, Floats, Floats | None]:
        """The positions of the rows that count, their targets, and their weights."""
        rows, weights = np.arange(len(part)), None
        if self.weight is not None and len(part):
            weights = read_vector(part[self.weight], f"The weight {self.weight!r}", None)
            if (weights < 0).any():
                raise ValueError(f"The weight {self.weight!r} is negative in some rows.")
            rows, weights = np.flatnonzero(weights), weights[weights > 0]
        if len(rows) == 0:
            return rows, np.empty(0), None if self.weight is None else np.empty(0)
        targets = part[self.target].iloc[rows] if len(rows) < len(part) else part[self.target]
        return (
            rows,
            read_vector(targets, f"In one partition, the target {self.target!r}", None),
            weights,
        )


@dataclass(frozen=True, eq=False)
class Census:
    roles: Roles
    schema: Schema
    counts: dict[int, Indices]  # for each categorical feature, the rows of each category
    n_rows: int
    weight_unit: float  # the mean weight

    def read(self, part: pd.DataFrame) -> tuple[TrainingData, Indices]:
        """A partition as models take it, and the positions in it of the rows that count."""
        rows, y, weights = self.roles.outcomes(part)
        features = self.schema.encode(
            Table(part.iloc[rows] if len(rows) < len(part) else part), "", 1
        )
        weights = None if weights is None else weights / self.weight_unit
        return TrainingData(
            self.schema, features, y, weights, self.weight_unit, np.ones(len(y), bool)
        ), rows


def take_census(client: Any, frame: Any, roles: Roles) -> Census:
    dtypes = {str(name): dtype for name, dtype in frame.dtypes.items()}
    unclear = [name for name in roles.features if dtypes[name].kind not in "fiub"]

    def count(
        part: pd.DataFrame, _: int
    ) -> tuple[int, float, dict[str, tuple[Kind, Counter[str]]]]:
        rows, _y, weights = roles.outcomes(part)
        table = Table(part[unclear].iloc[rows])
        found = {name: _tally(table.column(j), name) for j, name in enumerate(unclear) if len(rows)}
        return len(rows), float(len(rows) if weights is None else weights.sum()), found

    n_rows, weight = 0, 0.0
    kinds: dict[str, set[Kind]] = {name: set() for name in unclear}
    labels = {name: Counter[str]() for name in unclear}
    for n, own, found in scan(
        client, select(frame, [roles.target, roles.weight, *unclear]), count, "Counting"
    ):
        n_rows, weight = n_rows + n, weight + own
        for name, (kind, counter) in found.items():
            kinds[name] |= {kind} - {"empty"}
            labels[name].update(counter)
            _check_size(name, len(labels[name]))
    if n_rows == 0:
        raise ValueError("The table is empty. At least one row is needed.")

    features = tuple(
        _feature(name, kinds.get(name, {"number"}), labels.get(name)) for name in roles.features
    )
    counts = {
        j: np.array([labels[feature.name][label] for label in feature.categories])
        for j, feature in enumerate(features)
        if feature.categories
    }
    return Census(roles, Schema(features, by_name=True), counts, n_rows, weight / n_rows)


def _tally(column: Any, name: str) -> tuple[Kind, Counter[str]]:
    if (kind := kind_of(column, name)) != "category":
        return kind, Counter()
    positions, labels = as_labels(column)
    _check_size(name, len(labels))
    counts = np.bincount(positions[positions >= 0], minlength=len(labels))
    return kind, Counter(dict(zip(labels, counts.tolist(), strict=True)))


def _feature(name: str, kinds: set[Kind], labels: Counter[str] | None) -> Feature:
    if len(kinds) > 1:
        raise TypeError(
            f"Column {name!r} is {' or '.join(sorted(kinds))} by turns. Give it one type."
        )
    if labels:
        return Feature.of_counts(name, labels.items())
    return Feature(name, next(iter(kinds), "empty"))


def _check_size(name: str, n_categories: int) -> None:
    if n_categories > _MOST_CATEGORIES:
        raise ValueError(f"Column {name!r} has over {_MOST_CATEGORIES:,} categories. Leave it out.")
