"""Draw the rows that one tree learns from."""

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import kernel
from fractile.trees.lanes import CODE_LANES
from fractile.trees.layout import Codes, Ranks
from fractile.trees.randomness import RandomState, draw_uniform


def draw_bag(n_rows: int, bag_size: int, state: RandomState) -> tuple[Ranks, NDArray[np.uint8]]:
    """Draw without replacement. Returns the rows in order, and one bit for each row: 1 if drawn."""
    bag, bits = np.empty(bag_size + 1, np.uint32), np.zeros((n_rows + 7) // 8, np.uint8)
    _draw(n_rows, bag_size, state, bag, bits)
    return bag[:bag_size], bits


def take_rows(codes: Codes, rows: Ranks) -> Codes:
    """`codes[rows]`, followed in memory by enough padding for a vector read from its last cell."""
    size = len(rows) * codes.shape[1]
    taken = np.zeros(size + CODE_LANES, np.uint16)[:size].reshape(len(rows), -1)
    return np.take(codes, rows, axis=0, out=taken, mode="clip")  # "raise" would buffer the output


@kernel
def _draw(
    n_rows: int, bag_size: int, state: RandomState, bag: Ranks, bits: NDArray[np.uint8]
) -> None:
    """Selection sampling (Knuth's algorithm S), without branches; `bag` needs one spare cell."""
    n_drawn = 0
    for row in range(n_rows):
        drawn = int(draw_uniform(state) * (n_rows - row) < bag_size - n_drawn)
        bag[n_drawn] = row
        bits[row >> 3] |= drawn << (row & 7)
        n_drawn += drawn
