"""Average the members that know a row's categories, and leave out those that do not.

A category of two rows is new to one member in five. That member's guess would drag the mean away
from the others, to an error that no held-out row has shown.
"""

from dataclasses import dataclass

import numpy as np

from fractile.calibration.folds import Folds
from fractile.core.arrays import Flags, Floats, Indices, are_offsets, require
from fractile.core.intake import TrainingData


@dataclass(frozen=True, eq=False)
class Acquaintance:
    columns: Indices  # those with a category that some member never saw
    offsets: Indices  # column i of them has is_new[:, offsets[i] : offsets[i + 1]], a gap first
    is_new: Flags  # (n_members, n_categories)

    @classmethod
    def learn(cls, data: TrainingData, folds: Folds) -> "Acquaintance":
        trains = [slice(None)] if folds.needs_refit else [split.train for split in folds.splits]
        columns, parts = [], [np.empty((len(trains), 0), bool)]
        for j in np.flatnonzero(data.schema.is_category()):
            codes = _codes(data.features.matrix[:, j])
            size = 1 + len(data.schema.features[j].categories)
            is_new = np.array([np.bincount(codes[rows], minlength=size) == 0 for rows in trains])
            if is_new[:, 1:].any():
                columns.append(j)
                parts.append(is_new)
        offsets = np.cumsum([part.shape[1] for part in parts])
        return cls(np.array(columns, np.int64), offsets, np.hstack(parts))

    @classmethod
    def with_everything(cls, n_members: int) -> "Acquaintance":
        return cls(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((n_members, 0), bool))

    def mean(self, predictions: Floats, matrix: Floats) -> Floats:
        """`predictions` has shape (n_members, n_rows)."""
        n_new = self.count_new(matrix)
        return np.asarray(np.mean(predictions, axis=0, where=n_new == n_new.min(axis=0)))

    def count_new(self, matrix: Floats) -> Indices:
        """How many of each row's categories each member never saw."""
        is_new = self.is_new[:, _codes(matrix[:, self.columns]) + self.offsets[:-1]]
        return np.asarray(is_new.sum(axis=2))

    def validate(self, n_members: int, n_categories: list[int]) -> None:
        require(self.is_new.ndim == 2 and len(self.is_new) == n_members > 0, "members")
        require(are_offsets(self.offsets, len(self.columns), self.is_new.shape[1]), "categories")
        sizes = np.array(n_categories)[self.columns]
        require(np.array_equal(np.diff(self.offsets), 1 + sizes) and sizes.all(), "categories")


def _codes(values: Floats) -> Indices:
    return np.nan_to_num(values + 1).astype(np.int64)
