"""Check a forest read from a file. Kernels trust every index, so none may reach them unchecked."""

import numpy as np

from fractile.core.arrays import Indices, are_offsets, is_sorted, require
from fractile.trees.binning import MAX_BINS
from fractile.trees.categories import table_size
from fractile.trees.forest import Forest, TrainingRows
from fractile.trees.layout import CHILD, MAX_CODE, RULE, THINNED_LEAF, Nodes


def validate_forest(forest: Forest, n_columns: int) -> None:
    _validate_rows(forest.rows, n_columns)
    n_rows = len(forest.rows.y)
    require(forest.members.ndim == 2 and forest.members.size > 0, "leaf members")
    require(forest.members.max() < n_rows, "leaf members")
    n_trees, bag_size = forest.members.shape
    require(forest.in_bag.shape == (n_trees, (n_rows + 7) // 8), "bags")
    n_codes = table_size(forest.rows.bins.n_categories)
    require(forest.category_codes.shape == (n_trees, n_codes), "category codes")
    validate_splits(forest.nodes, forest.roots, n_columns)
    require(len(forest.roots) == n_trees + 1, "roots")
    rule, start, stop = forest.nodes.T
    is_good = (rule >= THINNED_LEAF) & (start >= 0) & (start < stop) & (stop <= bag_size)
    require((is_good | (rule >= 0)).all(), "leaves")


def validate_splits(nodes: Nodes, roots: Indices, n_columns: int) -> None:
    require(nodes.ndim == 2 and nodes.shape[1] == 3, "nodes")
    require(roots.ndim == 1 and are_offsets(roots, len(roots) - 1, len(nodes)), "roots")
    for tree in np.split(nodes, roots[1:-1]):
        rule, child = tree[:, RULE], tree[:, CHILD]
        # Children come after their parent, so every descent ends.
        is_good = (rule < 2 * n_columns) & (child > np.arange(len(tree))) & (child < len(tree) - 1)
        require(len(tree) > 0 and (is_good | (rule < 0)).all(), "tree")


def _validate_rows(rows: TrainingRows, n_columns: int) -> None:
    bins, n_categories = rows.bins, rows.bins.n_categories
    require(rows.y.ndim == 1 and is_sorted(rows.y), "targets")
    require(rows.codes.shape == (len(rows.y), n_columns), "training rows")
    require(rows.weights.shape in ((0,), rows.y.shape), "weights")
    require(((rows.weights > 0) & np.isfinite(rows.weights)).all(), "weights")
    require(bins.edges.ndim == 1 and are_offsets(bins.offsets, n_columns, len(bins.edges)), "bins")
    require((np.diff(bins.offsets) < MAX_BINS).all(), "bins")
    require(n_categories.shape == (n_columns,), "categories")
    require(((n_categories >= 0) & (n_categories <= MAX_CODE)).all(), "categories")
    require((rows.codes <= np.where(n_categories, n_categories, MAX_BINS)).all(), "feature codes")
