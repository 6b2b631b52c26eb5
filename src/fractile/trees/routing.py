"""Send a block of rows down the trees."""

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Indices
from fractile.core.jit import kernel, subroutine
from fractile.trees.layout import CHILD, RULE, START, STOP, THRESHOLD, Codes, Nodes, goes_right

NEW_ROW = -1


@kernel
def route(
    codes: Codes,
    ranks: Indices,
    nodes: Nodes,
    roots: Indices,
    in_bag: NDArray[np.uint8],
    n_categories: Indices,
    category_codes: Codes,
    tree_codes: Codes,
    travelling: NDArray[np.uint32],
    leaves: Nodes,
) -> None:
    """Copy each row's leaf in each tree to `leaves[tree, row]`, which must start as zeros.

    A training row, given by its rank, skips the trees that learned from it; others are NEW_ROW.
    `tree_codes` starts as a copy of `codes`, and `travelling` is (2, n_rows) of scratch space.
    """
    rows, positions = travelling[0], travelling[1]
    for tree in range(len(leaves)):
        _recode_categories(codes, n_categories, category_codes[tree], tree_codes)
        tree_nodes = nodes[roots[tree] : roots[tree + 1]]
        n_travelling = np.uint64(0)
        for row in range(len(codes)):
            rank = ranks[row]
            rows[n_travelling], positions[row] = row, 0
            n_travelling += np.uint64(
                rank == NEW_ROW or not (in_bag[tree, rank >> 3] >> (rank & 7)) & 1
            )
        if tree_nodes[0, RULE] >= 0:
            _descend(tree_codes, tree_nodes, rows[:n_travelling], positions)
        for row in rows[:n_travelling]:
            for field in (RULE, START, STOP):
                leaves[tree, row, field] = tree_nodes[positions[row], field]


@subroutine
def _descend(
    codes: Codes, nodes: Nodes, rows: NDArray[np.uint32], positions: NDArray[np.uint32]
) -> None:
    """All rows step down together, so that their cache misses overlap. Reorders `rows`."""
    n_moving = np.uint64(len(rows))
    while n_moving:
        n_still_moving = np.uint64(0)
        for i in range(n_moving):
            row = rows[i]
            node = positions[row]
            rule = nodes[node, RULE]
            code = codes[row, np.uint64(rule >> 1)]
            node = np.uint32(
                nodes[node, CHILD] + goes_right(code, nodes[node, THRESHOLD], rule & 1)
            )
            positions[row] = node
            rows[i], rows[n_still_moving] = rows[n_still_moving], row
            n_still_moving += np.uint64(nodes[node, RULE] >= 0)
        n_moving = n_still_moving


@subroutine
def _recode_categories(codes: Codes, n_categories: Indices, table: Codes, recoded: Codes) -> None:
    offset = 0
    for column in range(len(n_categories)):
        if n_categories[column]:
            for row in range(len(codes)):
                recoded[row, column] = table[offset + codes[row, column]]
            offset += n_categories[column] + 1
