"""Send a block of rows down the trees. Codes come transposed, with a row for each feature."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Indices
from fractile.core.jit import kernel, subroutine
from fractile.trees.layout import CHILD, RULE, START, STOP, THRESHOLD, Codes, Nodes, goes_right

NEW_ROW = -1

# A sweep moves 8 to 32 rows an instruction, but visits every node. It pays for small trees only.
_MOST_SWEPT_NODES = 512


class Travel(NamedTuple):
    """Scratch space, with an entry for each row of a block."""

    rows: NDArray[np.uint32]
    positions: NDArray[np.uint32]
    short_positions: NDArray[np.uint16]


def allocate_travel(n_rows: int) -> Travel:
    rows = np.arange(n_rows, dtype=np.uint32)
    return Travel(rows, np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint16))


@kernel
def route(
    columns: Codes,
    ranks: Indices,
    nodes: Nodes,
    roots: Indices,
    in_bag: NDArray[np.uint8],
    n_categories: Indices,
    category_codes: Codes,
    tree_columns: Codes,
    travel: Travel,
    leaves: Nodes,
) -> None:
    """Copy each row's leaf in each tree to `leaves[tree, row]`, which must start as zeros.

    A training row, given by its rank, skips the trees that learned from it; others are NEW_ROW.
    `tree_columns` starts as a copy of `columns`.
    """
    for tree in range(len(leaves)):
        _recode_categories(columns, n_categories, category_codes[tree], tree_columns)
        tree_nodes = nodes[roots[tree] : roots[tree + 1]]
        n_travelling = np.uint64(0)
        for row in range(len(ranks)):
            rank = ranks[row]
            travel.rows[n_travelling] = row
            n_travelling += np.uint64(
                rank == NEW_ROW or not (in_bag[tree, rank >> 3] >> (rank & 7)) & 1
            )
        rows = travel.rows[:n_travelling]
        find_leaves(tree_columns, tree_nodes, rows, travel)
        for row in rows:
            for field in (RULE, START, STOP):
                leaves[tree, row, field] = tree_nodes[travel.positions[row], field]


@subroutine
def find_leaves(columns: Codes, nodes: Nodes, rows: NDArray[np.uint32], travel: Travel) -> None:
    """Set `travel.positions` to the leaf of one tree for each of `rows`, which it may reorder."""
    if len(nodes) < min(_MOST_SWEPT_NODES, 2 * len(rows)):
        _sweep(columns, nodes, travel.short_positions)
        for row in range(len(travel.positions)):
            travel.positions[row] = travel.short_positions[row]
    else:
        _descend(columns, nodes, rows, travel.positions)


@subroutine
def _sweep(columns: Codes, nodes: Nodes, positions: NDArray[np.uint16]) -> None:
    """Offer each split, parents first, to all the rows: a loop that compiles to vector code."""
    for row in range(len(positions)):
        positions[row] = 0
    for node in range(len(nodes)):
        rule, threshold, child = nodes[node, RULE], nodes[node, THRESHOLD], nodes[node, CHILD]
        if rule >= 0:
            codes = columns[rule >> 1]
            for row in range(len(positions)):
                below = np.uint16(child + goes_right(codes[row], threshold, rule & 1))
                positions[row] = below if positions[row] == np.uint16(node) else positions[row]


@subroutine
def _descend(
    columns: Codes, nodes: Nodes, rows: NDArray[np.uint32], positions: NDArray[np.uint32]
) -> None:
    """All rows step down together, so that their cache misses overlap."""
    for row in rows:
        positions[row] = 0
    n_moving = np.uint64(len(rows) if nodes[0, RULE] >= 0 else 0)
    while n_moving:
        n_still_moving = np.uint64(0)
        for i in range(n_moving):
            row = rows[i]
            node = positions[row]
            rule = nodes[node, RULE]
            code = columns[np.uint64(rule >> 1), row]
            node = np.uint32(
                nodes[node, CHILD] + goes_right(code, nodes[node, THRESHOLD], rule & 1)
            )
            positions[row] = node
            rows[i], rows[n_still_moving] = rows[n_still_moving], row
            n_still_moving += np.uint64(nodes[node, RULE] >= 0)
        n_moving = n_still_moving


@subroutine
def _recode_categories(columns: Codes, n_categories: Indices, table: Codes, recoded: Codes) -> None:
    offset = 0
    for column in range(len(n_categories)):
        if n_categories[column]:
            own_table = table[offset:]
            for row in range(columns.shape[1]):
                recoded[column, row] = own_table[columns[column, row]]
            offset += n_categories[column] + 1
