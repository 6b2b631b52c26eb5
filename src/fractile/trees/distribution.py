"""The distributions that a forest predicts, worked out a block of rows at a time when asked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fractile.core.arrays import Floats, Indices, for_kernel
from fractile.core.distribution import Distribution, Rows
from fractile.core.threads import count_threads, for_row_blocks
from fractile.trees.forest import Forest
from fractile.trees.layout import START, STOP, Codes, Nodes
from fractile.trees.pooling import CDF, QUANTILE, allocate_pool, answer
from fractile.trees.routing import NEW_ROW, allocate_travel, route

# Blocks are counted in (row, tree) pairs: enough to repay a thread, few enough to stay in cache.
_MIN_BLOCK, _MAX_BLOCK = 20_000, 500_000


@dataclass(frozen=True, eq=False, repr=False)
class ForestDistribution(Distribution):
    forest: Forest
    codes: Codes
    ranks: Indices  # of training rows, which use only the trees that left them out; else NEW_ROW
    n_jobs: int | None

    _kernel: ClassVar[Any] = staticmethod(answer)

    @classmethod
    def for_new_rows(cls, forest: Forest, features: Floats, n_jobs: int | None) -> Self:
        codes = forest.rows.bins.encode(features, n_jobs)
        return cls(forest, codes, np.full(len(codes), NEW_ROW, np.int64), n_jobs)

    @classmethod
    def out_of_bag(cls, forest: Forest, ranks: Indices, n_jobs: int | None) -> Self:
        return cls(forest, forest.rows.codes[ranks], np.array(ranks), n_jobs)

    def __len__(self) -> int:
        return len(self.codes)

    def _take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows].copy(), ranks=self.ranks[rows].copy())

    def leaf_moments(self, rows: slice) -> Floats:
        """Shape (2, n_trees, n_rows): each leaf's mean and mean square, in the target's scale."""
        leaves, sums = self._leaves(rows), self.forest.running_moments
        starts, stops, trees = (
            leaves[..., START],
            leaves[..., STOP],
            np.arange(len(leaves))[:, None],
        )
        return np.asarray(
            (sums[:, trees, stops] - sums[:, trees, starts]) / (stops - starts).clip(1)
        )

    def _quantile(self, levels: Floats) -> Floats:
        return self._answer(QUANTILE, levels)

    def _cdf(self, values: Floats) -> Floats:
        return self._answer(CDF, values)

    def for_leaf_blocks(self, work: Callable[[slice, Nodes], None]) -> None:
        """Call `work` with each block of rows and its leaves, of shape (n_trees, n_rows, 3)."""
        n_trees = len(self.forest.members)
        pairs = len(self) * n_trees // count_threads(self.n_jobs)
        size = min(max(pairs, _MIN_BLOCK), _MAX_BLOCK) // n_trees + 1
        for_row_blocks(lambda block: work(block, self._leaves(block)), len(self), size, self.n_jobs)

    def _answer(self, question: int, points: Floats) -> Floats:
        members, rows = self.forest.members, self.forest.rows
        answers = np.empty((len(self), points.shape[1]))

        def answer_block(block: slice, leaves: Nodes) -> None:
            asked = for_kernel(points[block] if len(points) > 1 else points)
            pool = allocate_pool(len(rows.y))
            self._kernel(
                question, asked, leaves, members, rows.y, rows.weights, pool, answers[block]
            )

        self.for_leaf_blocks(answer_block)
        return answers

    def _leaves(self, block: slice) -> Nodes:
        forest, columns = self.forest, self.codes[block].T.copy()
        leaves = np.zeros((len(forest.members), columns.shape[1], 3), np.int32)
        route(
            columns,
            self.ranks[block],
            forest.nodes,
            forest.roots,
            forest.in_bag,
            forest.rows.bins.n_categories,
            forest.category_codes,
            columns.copy(),
            allocate_travel(columns.shape[1]),
            leaves,
        )
        return leaves
