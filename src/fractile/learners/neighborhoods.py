"""Find each row's nearest training rows, and the quantiles of their targets."""

import functools
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fractile.core.arrays import Floats, Indices, are_offsets, require
from fractile.core.threads import row_blocks

_BLOCK_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Identical rows share one point, so that a tie in distance is not settled by their order."""

    points: Floats
    offsets: Indices  # point i has the targets y[offsets[i] : offsets[i + 1]], in increasing order
    y: Floats
    weights: Floats

    @classmethod
    def learn(cls, points: Floats, y: Floats, weights: Floats) -> "Neighborhoods":
        # Sorting by one irregular projection brings identical rows together.
        keys = np.einsum("ij,j->i", points, np.random.default_rng(0).random(points.shape[1]))
        order = np.lexsort([y, keys])
        points = points[order]
        starts = np.flatnonzero(np.append(True, (points[1:] != points[:-1]).any(axis=1)))
        return cls(points[starts], np.append(starts, len(y)), y[order], weights[order])

    def quantiles(self, points: Floats, sizes: list[int], levels: Floats) -> Floats:
        """Shape (n_sizes, n_rows, n_levels), for neighbourhoods of each of these many rows."""
        sizes = [min(size, len(self.y)) for size in sizes]
        tables = np.empty((len(sizes), len(points), len(levels)))
        for rows in row_blocks(len(points), 1 + _BLOCK_CELLS // max(sizes)):
            n_points = min(max(sizes), len(self.points))
            nearest = self._index.kneighbors(points[rows], n_points, return_distance=False)
            for table, size in zip(tables, sizes, strict=True):
                table[rows] = self._quantiles_of(self._members(nearest[:, :size], size), levels)
        return tables

    def validate(self, n_columns: int) -> None:
        require(self.points.shape[1:] == (n_columns,) and np.isfinite(self.points).all(), "points")
        require(self.y.size > 0 and self.y.shape == self.weights.shape == (self.y.size,), "targets")
        require(are_offsets(self.offsets, len(self.points), len(self.y)), "points")
        require((np.diff(self.offsets) > 0).all() and (self.weights > 0).all(), "points")

    @functools.cached_property
    def _index(self) -> NearestNeighbors:
        return NearestNeighbors().fit(self.points)

    def _members(self, nearest: Indices, size: int) -> Indices:
        """`size` rows for each query. The point that does not fit gives evenly spaced ones."""
        if len(self.points) == len(self.y):
            return nearest
        counts = np.diff(self.offsets)[nearest]
        taken = np.clip(size - (counts.cumsum(axis=1) - counts), 0, counts).ravel()
        place = np.arange(taken.sum()) - np.repeat(taken.cumsum() - taken, taken)
        within = (2 * place + 1) * counts.repeat(taken) // (2 * taken.repeat(taken))
        return np.asarray(self.offsets[nearest].repeat(taken) + within).reshape(-1, size)

    def _quantiles_of(self, members: Indices, levels: Floats) -> Floats:
        members = np.take_along_axis(members, np.argsort(self.y[members]), axis=1)
        shares = self.weights[members].cumsum(axis=1)
        # Each row's shares are moved to a stretch of their own, so that one search serves all.
        starts = 2 * np.arange(len(members))[:, None]
        found = np.searchsorted((shares / shares[:, -1:] + starts).ravel(), levels + starts - 1e-9)
        return np.asarray(self.y[members.ravel()[found]])
