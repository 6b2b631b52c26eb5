"""Read LightGBM's trees into arrays.

A loaded model then has its indices checked and never reaches a foreign parser, and predicting is
many times faster, since a block of rows goes down each tree together.
"""

import re
from typing import Any

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.trees.boosted import BoostedTrees
from fractile.trees.layout import CHILD, RULE, START, STOP, WHOLE_LEAF

_DEFAULT_LEFT, _NAN_IS_MISSING = 2, 8  # bits of LightGBM's decision_type


def read_lightgbm(text: str) -> BoostedTrees:
    """From the text form of a regression model without categorical splits."""

    def field(name: str, dtype: type = np.int64) -> Any:
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", text)).split(), dtype)

    n_leaves = field("num_leaves")
    roots = np.append(0, np.cumsum(2 * n_leaves - 1))
    sides = field("left_child"), field("right_child")
    splits, leaves, children = _place_nodes(roots[:-1], n_leaves, sides)
    nodes = np.zeros((roots[-1], 3), np.int32)
    values, at_gaps = np.zeros(roots[-1]), np.zeros(roots[-1])

    decisions, values[splits] = field("decision_type"), field("threshold", float)
    # Where training had no gaps, LightGBM reads one as zero.
    gap_goes_right = np.where(
        decisions & _NAN_IS_MISSING, ~decisions & _DEFAULT_LEFT, values[splits] < 0
    )
    nodes[splits, RULE] = 2 * field("split_feature") + (gap_goes_right > 0)
    nodes[splits, CHILD] = children
    nodes[leaves, RULE] = WHOLE_LEAF
    values[leaves] = at_gaps[leaves] = field("leaf_value", float)

    columns, slopes = field("leaf_features"), field("leaf_coeff", float)
    if "\nis_linear=1" in text:
        n_terms, values[leaves] = field("num_features"), field("leaf_const", float)
        at_gaps[leaves[n_terms == 0]] = values[leaves[n_terms == 0]]
        widths = np.maximum.reduceat(n_terms, _starts(n_leaves)).repeat(n_leaves)
        nodes[leaves, START], nodes[leaves, STOP] = _starts(widths), widths.cumsum()
        columns, slopes = _padded(columns, slopes, n_terms, widths)
    return BoostedTrees(nodes, roots, values, at_gaps, columns, slopes)


def _place_nodes(
    roots: Indices, n_leaves: Indices, sides: tuple[Indices, Indices]
) -> tuple[Indices, ...]:
    """Where each split and each leaf goes among all nodes, and each split's left child in its tree.

    LightGBM numbers a tree's splits as it makes them, and calls leaf i the child ~i.
    """
    n_splits = n_leaves - 1
    trees, first_children = np.arange(len(roots)).repeat(n_splits), 1 + 2 * _counters(n_splits)
    splits, leaves = roots.repeat(n_splits), roots.repeat(n_leaves)
    for side, children in enumerate(sides):
        for places, counts, numbers in (splits, n_splits, children), (leaves, n_leaves, ~children):
            places[(_starts(counts)[trees] + numbers)[numbers >= 0]] += (
                first_children[numbers >= 0] + side
            )
    return splits, leaves, first_children


def _padded(
    columns: Indices, slopes: Floats, n_terms: Indices, widths: Indices
) -> tuple[Indices, Floats]:
    """All of a tree's leaves get as many terms, so that the loop over them is never mispredicted.

    The extra terms have no slope, and repeat a column of the leaf, so that they meet no new gap.
    """
    counters = _counters(widths)
    is_real = counters < n_terms.repeat(widths)
    terms = (_starts(n_terms).repeat(widths) + counters * is_real).clip(max=len(columns) - 1)
    return columns[terms], slopes[terms] * is_real


def _starts(sizes: Indices) -> Indices:
    return np.cumsum(sizes) - sizes


def _counters(sizes: Indices) -> Indices:
    """0, 1, ... up to each size in turn."""
    return np.arange(sizes.sum()) - _starts(sizes).repeat(sizes)
