"""A sum of trees whose leaves are constants or planes, such as boosting learns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fractile.core.arrays import Floats, Indices, for_kernel, require
from fractile.core.jit import kernel
from fractile.core.threads import row_blocks
from fractile.trees.binning import Bins
from fractile.trees.layout import RULE, START, STOP, THRESHOLD, WHOLE_LEAF, Codes, Nodes
from fractile.trees.routing import Travel, allocate_travel, find_leaves
from fractile.trees.validation import validate_splits

_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Nodes are as in `layout`, but a leaf's start and stop are those of its linear terms.

    All the leaves of one tree have the same number of terms.
    """

    nodes: Nodes
    roots: Indices
    values: Floats  # a split's threshold, or a leaf's constant
    at_gaps: Floats  # a leaf's whole value, for a row with a gap in one of its terms
    term_columns: Indices
    term_slopes: Floats

    def __len__(self) -> int:
        return len(self.roots) - 1

    def predict(self, X: Floats) -> Floats:
        totals, (bins, nodes) = np.zeros(len(X)), self._coded
        leaves = self.values, self.at_gaps, self.term_columns, self.term_slopes
        for rows in row_blocks(len(X), _BLOCK_ROWS):
            block = for_kernel(X[rows])
            columns = bins.encode(block[:, : len(bins.n_categories)], 1).T.copy()
            travel = allocate_travel(len(block))
            _add_trees(block, columns, nodes, self.roots, *leaves, travel, totals[rows])
        return totals

    def scaled(self, factor: float) -> "BoostedTrees":
        values = np.where(self.nodes[:, RULE] < 0, factor * self.values, self.values)
        return replace(
            self,
            values=values,
            at_gaps=factor * self.at_gaps,
            term_slopes=factor * self.term_slopes,
        )

    def validate(self, n_columns: int) -> None:
        validate_splits(self.nodes, self.roots, n_columns)
        is_leaf, n_terms = self.nodes[:, RULE] < 0, len(self.term_columns)
        require(self.values.shape == self.at_gaps.shape == is_leaf.shape, "trees")
        require(self.term_slopes.shape == self.term_columns.shape == (n_terms,), "leaves")
        terms = self.nodes[is_leaf, START:]
        require(((terms >= 0) & (terms <= n_terms)).all(), "leaves")
        require(((self.term_columns >= 0) & (self.term_columns < n_columns)).all(), "leaves")
        for numbers in (self.values[is_leaf], self.at_gaps, self.term_slopes):
            require(np.isfinite(numbers).all(), "leaves")

    @functools.cached_property
    def _coded(self) -> tuple[Bins, Nodes]:
        """The thresholds as the edges of bins, and the nodes in terms of their codes."""
        splits = np.flatnonzero(self.nodes[:, RULE] >= 0)
        columns, thresholds = self.nodes[splits, RULE] >> 1, self.values[splits]
        distinct, ranks = np.unique(thresholds, return_inverse=True)
        edges, positions = np.unique(columns * np.int64(len(distinct)) + ranks, return_inverse=True)
        offsets = edges.searchsorted(np.arange(columns.max(initial=0) + 2) * len(distinct))
        nodes = self.nodes.copy()
        nodes[splits, THRESHOLD] = 1 + positions - offsets[columns]
        return Bins(distinct[edges % len(distinct)], offsets, np.zeros_like(offsets[1:])), nodes


def constant(value: float) -> BoostedTrees:
    leaf, values = np.array([[WHOLE_LEAF, 0, 0]], np.int32), np.full(1, float(value))
    return BoostedTrees(leaf, np.arange(2), values, values, np.empty(0, np.int64), np.empty(0))


def add_up(parts: Sequence[BoostedTrees]) -> BoostedTrees:
    def joined(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    nodes, n_terms = joined("nodes"), np.array([len(part.term_slopes) for part in parts])
    terms_before = (n_terms.cumsum() - n_terms).repeat([len(part.nodes) for part in parts])
    nodes[:, START:] += (terms_before * (nodes[:, RULE] < 0))[:, None]
    roots = np.concatenate([[0], *(np.diff(part.roots) for part in parts)]).cumsum()
    return BoostedTrees(
        nodes, roots, *map(joined, ("values", "at_gaps", "term_columns", "term_slopes"))
    )


@kernel
def _add_trees(
    X: Floats,
    columns: Codes,
    nodes: Nodes,
    roots: Indices,
    values: Floats,
    at_gaps: Floats,
    term_columns: Indices,
    term_slopes: Floats,
    travel: Travel,
    totals: Floats,
) -> None:
    for tree in range(len(roots) - 1):
        own, root = nodes[roots[tree] : roots[tree + 1]], np.uint64(roots[tree])
        find_leaves(columns, own, travel.rows, travel)
        if own[-1, START] == own[-1, STOP]:  # then no leaf of this tree has terms
            for row in range(len(totals)):
                totals[row] += values[root + travel.positions[row]]
            continue
        for row in range(len(totals)):
            leaf = root + travel.positions[row]
            value = values[leaf]
            for term in range(np.uint64(nodes[leaf, START]), np.uint64(nodes[leaf, STOP])):
                value += term_slopes[term] * X[row, np.uint64(term_columns[term])]
            totals[row] += at_gaps[leaf] if np.isnan(value) else value
