"""Random numbers inside kernels: SplitMix64, with one word of state for each tree."""

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import subroutine

RandomState = NDArray[np.uint64]


@subroutine
def draw_uniform(state: RandomState) -> float:
    """A number in [0, 1). Advances `state[0]`."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)
