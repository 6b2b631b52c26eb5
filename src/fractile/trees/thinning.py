"""Bound the work of reading a leaf.

Tied targets, a few distinct rows or a depth limit leave huge leaves, and a prediction would take
time in proportion to the training set. A leaf of one value keeps one row, which loses nothing.
Another oversized leaf keeps evenly spaced quantiles, from a random offset in each tree, so the
forest still gives every row its due weight on average, in the tails too.
"""

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.jit import kernel
from fractile.trees.layout import RULE, START, STOP, THINNED_LEAF, WHOLE_LEAF, Nodes, Ranks
from fractile.trees.randomness import RandomState, draw_uniform

_ROWS_PER_PREDICTION = 2**15
_ALWAYS_WHOLE = 128


def thin_leaves(
    nodes: Nodes, members: Ranks, y: Floats, weights: Floats, n_trees: int, state: RandomState
) -> None:
    largest = max(_ROWS_PER_PREDICTION // n_trees, _ALWAYS_WHOLE)
    _thin(nodes, members, y, weights, state, np.empty(largest, np.uint32), False)


def drop_weights(
    nodes: Nodes, members: Ranks, y: Floats, weights: Floats, state: RandomState
) -> None:
    """Redraw every leaf by its weights, so that its members count equally."""
    _thin(nodes, members, y, weights, state, np.empty(len(members), np.uint32), True)


@kernel
def _thin(
    nodes: Nodes,
    members: Ranks,
    y: Floats,
    weights: Floats,
    state: RandomState,
    room: Ranks,
    always: bool,
) -> None:
    for node in range(len(nodes)):
        if nodes[node, RULE] != WHOLE_LEAF:
            continue
        rows = members[nodes[node, START] : nodes[node, STOP]]
        if y[rows[0]] == y[rows[-1]]:
            nodes[node, STOP] = nodes[node, START] + 1
        elif always or len(rows) > len(room):
            kept, total = room[: len(rows)], 0.0
            for row in rows:
                total += weights[row]
            offset, position, passed = draw_uniform(state), 0, weights[rows[0]]
            for i in range(len(kept)):
                while passed < (i + offset) * total / len(kept) and position < len(rows) - 1:
                    position += 1
                    passed += weights[rows[position]]
                kept[i] = rows[position]
            for i in range(len(kept)):
                rows[i] = kept[i]
            nodes[node, RULE], nodes[node, STOP] = THINNED_LEAF, nodes[node, START] + len(kept)
