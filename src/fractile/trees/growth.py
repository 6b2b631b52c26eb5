"""Grow one tree, depth first, by partitioning an array of its rows in place."""

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import kernel, signed, subroutine
from fractile.trees.criteria import Labels, allocate_labels
from fractile.trees.histograms import Histograms, allocate_histograms
from fractile.trees.layout import (
    MAX_CODE,
    MISSING,
    START,
    STOP,
    WHOLE_LEAF,
    Codes,
    Nodes,
    Ranks,
    TreeSettings,
    goes_right,
)
from fractile.trees.randomness import RandomState, draw_uniform
from fractile.trees.splitting import NO_SPLIT, choose_split


def grow_tree(
    codes: Codes,
    y: NDArray[np.float64],
    weights: NDArray[np.float64],
    settings: TreeSettings,
    state: RandomState,
) -> tuple[Nodes, Ranks]:
    """Return the nodes and members of a tree on all the rows given, which are sorted by `y`.

    `codes` must come from `sampling.take_rows`, which pads it for the vector reads.
    """
    n_rows, n_columns = codes.shape
    max_leaves = n_rows // settings.min_leaf + 1
    nodes = np.empty((2 * max_leaves, 3), np.int32)
    members = np.arange(n_rows, dtype=np.uint32)
    labels = allocate_labels(n_rows)
    histograms = allocate_histograms(n_columns, settings.max_features, settings.rule)
    stack = np.empty((max_leaves + 1, 2), np.int32)
    spare = np.empty(n_rows, np.uint32)
    n_nodes = _grow(
        codes, y, weights, settings, state, labels, histograms, stack, spare, nodes, members
    )
    return nodes[:n_nodes].copy(), members


@kernel
def _grow(
    codes: Codes,
    y: NDArray[np.float64],
    weights: NDArray[np.float64],
    settings: TreeSettings,
    state: RandomState,
    labels: Labels,
    histograms: Histograms,
    stack: NDArray[np.int32],
    spare: Ranks,
    nodes: Nodes,
    members: Ranks,
) -> int:
    """Every node starts as a leaf, and waits on the stack with its depth until it is examined."""
    _set_node(nodes, 0, WHOLE_LEAF, 0, len(members))
    stack[0, 0] = stack[0, 1] = 0
    n_nodes = n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        node, depth = stack[n_waiting, 0], stack[n_waiting, 1]
        start, stop = nodes[node, START], nodes[node, STOP]
        rows = members[start:stop]
        too_small = len(rows) < 2 * settings.min_leaf
        if too_small or depth == settings.max_depth or y[rows[0]] == y[rows[-1]]:
            continue
        column, threshold, missing_goes_right = choose_split(
            codes, y, weights, rows, settings, state, labels, histograms
        )
        if column == NO_SPLIT:
            continue

        n_left, threshold = _partition(codes, column, threshold, missing_goes_right, rows, spare)
        if histograms.lowest[column] != MISSING:
            # No row here shows where a gap belongs. Sending it the way of a random row makes the
            # forest average over the values it might hide.
            missing_goes_right = int(draw_uniform(state) * len(rows) >= n_left)
        _set_node(nodes, node, 2 * column + missing_goes_right, threshold, n_nodes)
        _set_node(nodes, n_nodes, WHOLE_LEAF, start, start + n_left)
        _set_node(nodes, n_nodes + 1, WHOLE_LEAF, start + n_left, stop)
        for _ in range(2):
            stack[n_waiting, 0], stack[n_waiting, 1] = n_nodes, depth + 1
            n_waiting += 1
            n_nodes += 1
    return n_nodes


@subroutine
def _partition(
    codes: Codes, column: int, threshold: int, missing_goes_right: int, rows: Ranks, spare: Ranks
) -> tuple[int, int]:
    """Put the left child's rows first, in order. Returns their number and a centred threshold."""
    n_left = n_right = np.uint64(0)
    # Counted round a circle from just above the threshold, the first code met is the right child's
    # lowest and the last is the left child's highest.
    first_met, last_met = MAX_CODE, 0
    for row in rows:
        code = signed(codes[row, np.uint64(column)])
        right = goes_right(code, threshold, missing_goes_right)
        rows[n_left] = spare[n_right] = row
        n_left += np.uint64(not right)
        n_right += np.uint64(right)
        position = (code - threshold - 1) & MAX_CODE
        first_met, last_met = min(first_met, position), max(last_met, position)
    for i in range(n_right):
        rows[n_left + np.uint64(i)] = spare[i]
    if threshold != MISSING:
        threshold += (first_met + last_met - MAX_CODE) // 2
    return signed(n_left), threshold


@subroutine
def _set_node(nodes: Nodes, node: int, first: int, second: int, third: int) -> None:
    nodes[node, 0], nodes[node, 1], nodes[node, 2] = first, second, third
