"""Jackknife+ on a forest's out-of-bag rows (Kim, Xu and Barber 2020), which needs no refit.

The model that leaves out a row is the set of trees that did. Its band is their pooled leaves' mean
plus a multiple of their standard deviation, since those two are matrix products for all rows at
once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from fractile.calibration.ranks import guaranteed_rank
from fractile.conformal.bounds import Bounds, Calibration
from fractile.conformal.scores import Score
from fractile.core.arrays import Floats, Indices
from fractile.core.distribution import Rows
from fractile.core.threads import for_row_blocks, serial_blas
from fractile.trees.distribution import ForestDistribution
from fractile.trees.forest import Forest

_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class JackknifeBounds(Bounds):
    predicted: ForestDistribution

    def take(self, rows: Rows) -> Self:
        return replace(self, predicted=self.predicted._take(rows))

    def median(self, seen: Calibration) -> Floats:
        return self.predicted.quantile(0.5)

    def at(self, levels: Floats, seen: Calibration) -> Floats:
        forest, answers = self.predicted.forest, np.empty((len(self.predicted), len(levels)))
        shares, (center, unit) = _shares(forest, seen.judges), forest.target_scale
        seen_means, seen_deviations = seen.table.T
        misses = np.abs((seen.y - center) / unit - seen_means)

        def fill(rows: slice) -> None:
            means, deviations = _pooled(*(m.T @ shares for m in self.predicted.leaf_moments(rows)))
            for j, score in enumerate(Score("joint", level) for level in levels):
                rank, reach = guaranteed_rank(score.share, len(misses)), abs(ndtri(score.level))
                ends = reach * deviations + (misses - reach * seen_deviations) + score.sign * means
                bound = np.partition(ends, rank)[:, rank] if rank < len(misses) else np.inf
                answers[rows, j] = center + unit * score.sign * bound

        with serial_blas():
            block_size = 1 + _BLOCK_CELLS // sum(shares.shape)
            for_row_blocks(fill, len(answers), block_size, self.predicted.n_jobs)
        return answers


def own_moments(forest: Forest, ranks: Indices) -> Floats:
    """Each training row's mean and standard deviation, by the trees that left it out."""
    moments = ForestDistribution.out_of_bag(forest, ranks, 1).leaf_moments(slice(None))
    return np.column_stack(_pooled(*((m * _shares(forest, ranks)).sum(axis=0) for m in moments)))


def _shares(forest: Forest, ranks: Indices) -> Floats:
    """Shape (n_trees, n_ranks): each tree's weight in the model that leaves that row out."""
    is_out = 1 - ((forest.in_bag[:, ranks >> 3] >> (ranks & 7)) & 1)
    return np.asarray(is_out / is_out.sum(axis=0).clip(1))


def _pooled(means: Floats, squares: Floats) -> tuple[Floats, Floats]:
    return means, np.sqrt(np.maximum(squares - means**2, 0))
