"""Turn features into the columns of a linear model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fractile.core.arrays import Floats, Indices, require
from fractile.core.schema import Features, Schema

_MOST_DENSE_DUMMIES = 50


@dataclass(frozen=True, eq=False)
class Dummies:
    """A column for each number, and for each category but the commonest, which is the baseline.

    A gap in a number takes its training mean. A gap in a category, or an unseen one, takes the
    training share of each dummy, and so has the average effect; or the baseline's, if the dummies
    are so many that they are kept sparse.
    """

    means: Floats  # of each column
    has_baseline: bool  # False gives the first categorical feature all its dummies

    @classmethod
    def learn(cls, schema: Schema, features: Features, has_intercept: bool) -> "Dummies":
        matrix, means = features.matrix, features.totals / features.matrix.shape[0]
        for j in np.flatnonzero(~np.isfinite(means)).tolist():
            column = matrix[:, [j]].toarray() if scipy.sparse.issparse(matrix) else matrix[:, j]
            present = column[~np.isnan(column)]
            means[j] = (present / len(present)).sum()
        counts = {
            j: np.bincount(matrix[:, j][~np.isnan(matrix[:, j])].astype(np.int64), minlength=size)
            for j, size in enumerate(schema.n_categories())
            if size
        }
        return cls.of_tallies(schema, means, counts, has_intercept)

    @classmethod
    def of_tallies(
        cls, schema: Schema, means: Floats, counts: Mapping[int, Indices], has_intercept: bool
    ) -> "Dummies":
        """From each column's mean, and the count of each category in those that have any."""
        parts = [
            means[j : j + 1] if first is None else counts[j][first:] / max(counts[j].sum(), 1)
            for j, first in enumerate(_first_dummies(schema, has_intercept))
        ]
        return cls(np.concatenate(parts), has_intercept)

    def names(self, schema: Schema) -> list[str]:
        names = []
        for feature, first in zip(schema.features, self._firsts(schema), strict=True):
            labels = [f"{feature.name}[{label}]" for label in feature.categories[first:]]
            names += [feature.name] if first is None else labels
        return names

    def expand(self, schema: Schema, features: Features, fill_numbers: bool = True) -> Any:
        matrix, firsts = features.matrix, self._firsts(schema)
        if scipy.sparse.issparse(matrix):
            filled = np.where(np.isnan(matrix.data), self.means[matrix.indices], matrix.data)
            return scipy.sparse.csr_array((filled, matrix.indices, matrix.indptr), matrix.shape)
        if all(first is None for first in firsts):
            has_gaps = np.isnan(features.totals).any()
            return np.where(np.isnan(matrix), self.means, matrix) if has_gaps else matrix

        sizes = [
            1 if first is None else n - first
            for first, n in zip(firsts, schema.n_categories(), strict=True)
        ]
        starts = np.cumsum([0, *sizes]).tolist()
        if starts[-1] - firsts.count(None) > _MOST_DENSE_DUMMIES:
            return self._sparse(matrix, firsts, starts, fill_numbers)
        dense = np.empty((starts[-1], len(matrix)))
        for values, first, start, stop in zip(matrix.T, firsts, starts, starts[1:], strict=False):
            if first is None:
                dense[start] = values
            else:
                np.equal(
                    values, np.arange(first, first + stop - start)[:, None], out=dense[start:stop]
                )
            if first is not None or fill_numbers:
                dense[start:stop, np.isnan(values)] = self.means[start:stop, None]
        return dense.T

    def _sparse(
        self, matrix: Floats, firsts: list[int | None], starts: list[int], fill_numbers: bool
    ) -> Any:
        """A feature has one entry a row: a value in its column, or a 1 among its dummies."""
        values, columns = np.empty(matrix.shape), np.empty(matrix.shape, np.int64)
        for j, (own, first, start) in enumerate(zip(matrix.T, firsts, starts, strict=False)):
            if first is None:
                values[:, j], columns[:, j] = (
                    np.where(np.isnan(own) & fill_numbers, self.means[start], own),
                    start,
                )
            else:
                values[:, j], columns[:, j] = (
                    own >= first,
                    np.where(own >= first, own + start - first, 0),
                )
        entries = values.ravel(), columns.ravel(), np.arange(len(matrix) + 1) * len(firsts)
        sparse = scipy.sparse.csr_array(entries, (len(matrix), starts[-1]))
        sparse.eliminate_zeros()
        return sparse

    def validate(self, schema: Schema) -> None:
        require(self.means.shape == (len(self.names(schema)),), "columns")

    def _firsts(self, schema: Schema) -> list[int | None]:
        return _first_dummies(schema, self.has_baseline)


def _first_dummies(schema: Schema, has_baseline: bool) -> list[int | None]:
    """The first category of each feature that gets a dummy; None for a number."""
    firsts: list[int | None] = [1 if feature.categories else None for feature in schema.features]
    if not has_baseline and 1 in firsts:
        firsts[firsts.index(1)] = 0
    return firsts
