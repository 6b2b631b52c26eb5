"""Pool leaves by their distribution functions on one coarse grid.

Exact pooling visits every member of every leaf. This adds one short vector for each tree, whatever
the leaf size. It suits targets that are mostly noise, where no row's distribution is much narrower
than that of all rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Floats, Indices, for_kernel
from fractile.core.jit import kernel, signed, subroutine
from fractile.core.levels import graded_levels
from fractile.trees.distribution import ForestDistribution
from fractile.trees.forest import Forest
from fractile.trees.layout import RULE, START, STOP, WHOLE_LEAF, Nodes, Ranks

Shares = NDArray[np.uint16]  # of a whole that is small enough for all trees' to be added up

_N_EDGES = 128
_MOST_UNITS = 2**16 - 1


@dataclass(frozen=True, eq=False)
class Sketch:
    forest: Forest  # whose leaves start at their row of `shares`
    edges: Floats  # of bins of the target, narrow in the tails
    shares: Shares  # (1 + n_leaves, n_edges): below each edge. The first row is for no leaf.

    @classmethod
    def of(cls, forest: Forest) -> "Sketch":
        y, n_trees = forest.rows.y, len(forest.members)
        ranks = np.ceil(graded_levels(_N_EDGES - 1) * len(y)).astype(np.int64)
        edges = y[np.maximum(ranks - 1, 0)] / 2 + y[np.minimum(ranks, len(y) - 1)] / 2
        first_above = ranks.searchsorted(np.arange(len(y)), "right")

        leaves, nodes = np.flatnonzero(forest.nodes[:, RULE] < 0), forest.nodes.copy()
        trees = forest.roots.searchsorted(leaves, "right") - 1
        shares = np.zeros((1 + len(leaves), _N_EDGES), np.uint16)
        rows = forest.members, forest.rows.weights, first_above
        _fill(nodes[leaves], trees, *rows, _MOST_UNITS // n_trees, np.zeros(_N_EDGES), shares[1:])
        nodes[leaves, START] = 1 + np.arange(len(leaves))
        return cls(replace(forest, nodes=nodes), edges, shares)

    def quantiles(self, rows: ForestDistribution, levels: Floats) -> Floats:
        """For rows that were coded for the forest that this is a sketch of."""
        rows, table = replace(rows, forest=self.forest), np.empty((len(rows), len(levels)))

        def fill(block: slice, leaves: Nodes) -> None:
            sums = np.zeros((leaves.shape[1], _N_EDGES), np.uint16)
            _pool(leaves, self.shares, self.edges, for_kernel(levels), sums, table[block])

        rows.for_leaf_blocks(fill)
        return table


@kernel
def _fill(
    leaves: Nodes,
    trees: Indices,
    members: Ranks,
    weights: Floats,
    first_above: Indices,
    whole: int,
    masses: Floats,
    shares: Shares,
) -> None:
    for leaf in range(len(leaves)):
        is_weighted, total = len(weights) > 0 and leaves[leaf, RULE] == WHOLE_LEAF, 0.0
        for rank in members[trees[leaf], leaves[leaf, START] : leaves[leaf, STOP]]:
            weight = weights[rank] if is_weighted else 1.0
            masses[first_above[rank]] += weight
            total += weight
        below, unit = 0.0, whole / total
        for edge in range(_N_EDGES):
            below += masses[edge]
            shares[leaf, edge], masses[edge] = below * unit + 0.5, 0.0


@kernel
def _pool(
    leaves: Nodes, shares: Shares, edges: Floats, levels: Floats, sums: Shares, table: Floats
) -> None:
    for tree in range(len(leaves)):
        for row in range(len(table)):
            leaf = np.uint64(leaves[tree, row, START])
            for edge in range(sums.shape[1]):
                sums[row, edge] += shares[leaf, edge]
    for row in range(len(table)):
        for k in range(len(levels)):
            table[row, k] = _quantile(levels[k], edges, sums[row])


@subroutine
def _quantile(level: float, edges: Floats, below: Shares) -> float:
    wanted, n_passed = level * below[-1], np.uint16(0)
    for edge in range(len(below)):  # in vector code, counting is faster than searching
        n_passed = np.uint16(n_passed + (below[edge] <= np.uint16(wanted)))
    high = min(max(signed(n_passed), 1), len(below) - 1)
    share = (wanted - below[high - 1]) / (signed(below[high]) - signed(below[high - 1]))
    return float(min(edges[high - 1] + share * (edges[high] - edges[high - 1]), edges[high]))
