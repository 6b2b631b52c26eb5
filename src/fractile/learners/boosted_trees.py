"""A sum of LightGBM's trees, as arrays.

A loaded model then has its indices checked and never reaches a foreign parser, and predicting is
several times faster, since a block of rows goes down each tree together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Floats, Indices, are_offsets, for_kernel, require
from fractile.core.jit import kernel, subroutine

COLUMN, GAP_GOES_RIGHT, LEFT, RIGHT = range(4)
_BLOCK_ROWS = 512
_DEFAULT_LEFT, _NAN_IS_MISSING = 2, 8  # bits of LightGBM's decision_type


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A node is a row of `splits`, or else ~leaf. A leaf is a constant plus a few linear terms."""

    roots: Indices
    splits: NDArray[np.int32]  # (n_splits, 4); children come after their parent
    thresholds: Floats  # values up to it go left
    leaves: Floats  # (n_leaves, 2): the constant, and the whole value if a term has a gap
    term_offsets: Indices  # leaf i has terms term_offsets[i] : term_offsets[i + 1]
    term_columns: Indices
    term_slopes: Floats

    def predict(self, X: Floats) -> Floats:
        totals, scratch = np.zeros(len(X)), np.empty((2, _BLOCK_ROWS), np.int32)
        nodes = self.roots, self.splits, self.thresholds, self.leaves
        terms = self.term_offsets, self.term_columns, self.term_slopes
        _add_trees(for_kernel(X), *nodes, *terms, scratch, totals)
        return totals

    def scaled(self, factor: float) -> "BoostedTrees":
        return replace(self, leaves=factor * self.leaves, term_slopes=factor * self.term_slopes)

    def validate(self, n_columns: int) -> None:
        n_splits, n_leaves, n_terms = len(self.splits), len(self.leaves), len(self.term_columns)
        require(
            self.splits.shape == (n_splits, 4) and self.thresholds.shape == (n_splits,), "trees"
        )
        require(self.leaves.shape == (n_leaves, 2) and self.roots.ndim == 1, "trees")
        require(self.term_slopes.shape == self.term_columns.shape == (n_terms,), "leaves")
        require(are_offsets(self.term_offsets, n_leaves, n_terms), "leaves")
        require(np.isfinite(self.leaves).all() and np.isfinite(self.term_slopes).all(), "leaves")
        children = self.splits[:, LEFT:]
        require(((children < 0) | (children > np.arange(n_splits)[:, None])).all(), "trees")
        for indices, low, high in (
            (children, -n_leaves, n_splits),
            (self.roots, -n_leaves, n_splits),
            (self.splits[:, COLUMN], 0, n_columns),
            (self.splits[:, GAP_GOES_RIGHT], 0, 2),
            (self.term_columns, 0, n_columns),
        ):
            require(((low <= indices) & (indices < high)).all(), "trees")


def constant(value: float) -> BoostedTrees:
    none = np.empty(0, np.int64)
    splits, leaves = np.empty((0, 4), np.int32), np.full((1, 2), float(value))
    offsets = np.zeros(2, np.int64)
    return BoostedTrees(np.array([~0]), splits, np.empty(0), leaves, offsets, none, np.empty(0))


def add_up(parts: Sequence[BoostedTrees]) -> BoostedTrees:
    def joined(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    n_splits = [len(part.splits) for part in parts]
    starts = _starts(n_splits), _starts([len(part.leaves) for part in parts])
    splits = joined("splits")
    splits[:, LEFT:] = _renumber(splits[:, LEFT:].T, n_splits, *starts).T
    return BoostedTrees(
        _renumber(joined("roots"), [len(part.roots) for part in parts], *starts),
        splits,
        joined("thresholds"),
        joined("leaves"),
        np.concatenate([[0], *(np.diff(part.term_offsets) for part in parts)]).cumsum(),
        joined("term_columns"),
        joined("term_slopes"),
    )


def read_lightgbm(text: str) -> BoostedTrees:
    """From LightGBM's text form of a regression model without categorical splits."""

    def field(name: str, dtype: type) -> Any:
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", text)).split(), dtype)

    n_leaves = field("num_leaves", np.int64)
    starts = _starts(n_leaves - 1), _starts(n_leaves)
    decisions, thresholds = field("decision_type", np.int64), field("threshold", float)
    # Where training had no gaps, LightGBM reads one as zero.
    gap_goes_right = np.where(
        decisions & _NAN_IS_MISSING, ~decisions & _DEFAULT_LEFT, thresholds < 0
    )
    children = np.array([field(f"{side}_child", np.int64) for side in ("left", "right")])
    splits = np.vstack(
        [
            field("split_feature", np.int64),
            gap_goes_right > 0,
            _renumber(children, n_leaves - 1, *starts),
        ]
    )
    values, is_linear = field("leaf_value", float), "\nis_linear=1" in text
    n_terms = field("num_features", np.int64) if is_linear else np.zeros(len(values), np.int64)
    return BoostedTrees(
        np.where(n_leaves > 1, starts[0], ~starts[1]),
        np.ascontiguousarray(splits.T, np.int32),
        thresholds,
        np.column_stack([field("leaf_const", float) if is_linear else values, values]),
        np.append(0, n_terms.cumsum()),
        field("leaf_features", np.int64),
        field("leaf_coeff", float),
    )


def _starts(sizes: Any) -> Indices:
    return np.asarray(np.cumsum(sizes) - sizes, np.int64)


def _renumber(nodes: Any, counts: Any, split_starts: Indices, leaf_starts: Indices) -> Any:
    """Nodes numbered within their parts, `counts` from each part, as numbered within the whole."""
    return nodes + np.where(nodes >= 0, split_starts.repeat(counts), -leaf_starts.repeat(counts))


@kernel
def _add_trees(
    X: Floats,
    roots: Indices,
    splits: NDArray[np.int32],
    thresholds: Floats,
    leaves: Floats,
    term_offsets: Indices,
    term_columns: Indices,
    term_slopes: Floats,
    scratch: NDArray[np.int32],
    totals: Floats,
) -> None:
    for start in range(0, len(X), _BLOCK_ROWS):
        block, nodes = X[start : start + _BLOCK_ROWS], scratch[0]
        for root in roots:
            _descend(block, root, splits, thresholds, scratch[1], nodes)
            for row in range(np.uint64(len(block))):
                leaf = np.uint64(~nodes[row])
                value = leaves[leaf, 0]
                for term in range(np.uint64(term_offsets[leaf]), np.uint64(term_offsets[1:][leaf])):
                    value += term_slopes[term] * block[row, np.uint64(term_columns[term])]
                totals[start:][row] += leaves[leaf, 1] if np.isnan(value) else value


@subroutine
def _descend(
    X: Floats,
    root: int,
    splits: NDArray[np.int32],
    thresholds: Floats,
    moving: NDArray[np.int32],
    nodes: NDArray[np.int32],
) -> None:
    for row in range(len(X)):
        moving[row], nodes[row] = row, root
    n_moving = np.uint64(len(X) if root >= 0 else 0)
    while n_moving:
        n_still_moving = np.uint64(0)
        for i in range(n_moving):
            at = np.uint64(moving[i])
            node = np.uint64(nodes[at])
            value = X[at, np.uint64(splits[node, COLUMN])]
            right = (value > thresholds[node]) | (np.isnan(value) & splits[node, GAP_GOES_RIGHT])
            nodes[at] = child = splits[node, np.uint64(LEFT + right)]
            moving[n_still_moving] = at
            n_still_moving += np.uint64(child >= 0)
        n_moving = n_still_moving
