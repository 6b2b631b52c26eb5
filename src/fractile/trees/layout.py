"""How a forest is laid out in arrays. Every kernel of the tree engine shares these conventions.

Training rows are sorted by their target, so a row's index is also its *rank*. Partitions are
stable, so the rows of any node are sorted by target too, and no kernel ever sorts.

Features are *codes*: 0 for a missing value, else 1, 2, ... in increasing order of the feature.

A tree is an (n_nodes, 3) array of int32 whose first row is the root. A node is one of

    split:  (2 * column + missing_goes_right, threshold, index of the left child)
    leaf:   (WHOLE_LEAF or THINNED_LEAF, start, stop)

Codes up to the threshold go left, and the right child follows the left one. A leaf holds the ranks
`members[start:stop]`. Those of a whole leaf count by their sample weights. Those of a thinned leaf
were drawn in proportion to their weights, and count equally.

A censored time is a *key*: twice its rank among the distinct times, plus one if it is censored.
So at tied times, events sort first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import subroutine

Codes = NDArray[np.uint16]
Nodes = NDArray[np.int32]
Ranks = NDArray[np.uint32]

MISSING = 0
MAX_CODE = 65_535

RULE, THRESHOLD, CHILD = 0, 1, 2
START, STOP = 1, 2
WHOLE_LEAF, THINNED_LEAF = -1, -2


class TreeSettings(NamedTuple):
    rule: int  # one of criteria.CRITERIA
    min_leaf: int
    max_features: int
    max_depth: int


@subroutine
def is_event(key: float) -> bool:
    return int(key) & 1 == 0


@subroutine
def goes_right(code: int, threshold: int, missing_goes_right: int) -> bool:
    # Subtracting one wraps the missing code round to the largest, which saves a branch.
    return bool(np.uint16(code - missing_goes_right) > np.uint16(threshold - missing_goes_right))
