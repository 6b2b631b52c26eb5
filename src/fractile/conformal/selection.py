"""Find an order statistic of scores that each new row shifts fold by fold, without forming them."""

import numpy as np

from fractile.core.arrays import Floats, Indices, for_kernel
from fractile.core.jit import kernel, subroutine


def select_from_shifted(scores: Floats, folds: Indices, shifts: Floats, rank: int) -> Floats:
    """For each row, `np.sort(scores + shifts[row, folds])[rank]`, or infinity beyond the last."""
    answers, n_folds = np.full(len(shifts), np.inf), shifts.shape[1]
    if rank < len(scores):
        order = np.argsort(scores)
        order = order[np.argsort(folds[order], kind="stable")]
        starts = np.searchsorted(folds[order], np.arange(n_folds + 1))
        scratch = np.empty((4, n_folds), np.int64)
        _select(scores[order], starts, for_kernel(shifts), rank, scratch, answers)
    return answers


@kernel
def _select(
    scores: Floats, starts: Indices, shifts: Floats, rank: int, scratch: Indices, answers: Floats
) -> None:
    """Quickselect over sorted runs: what is still in question is `scores[lows[k] : highs[k]]`."""
    lows, highs, below, through = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(shifts)):
        shift = shifts[row]
        for k in range(len(shift)):
            lows[k], highs[k] = starts[k], starts[k + 1]
        while True:
            pivot = _pivot(scores, shift, lows, highs)
            n_below = n_through = 0
            for k in range(len(shift)):
                below[k] = _first_past(scores, lows[k], highs[k], shift[k], pivot, False)
                through[k] = _first_past(scores, below[k], highs[k], shift[k], pivot, True)
                n_below += below[k] - starts[k]
                n_through += through[k] - starts[k]
            if n_below <= rank < n_through or not np.isfinite(pivot):
                answers[row] = pivot
                break
            for k in range(len(shift)):
                if rank < n_below:
                    highs[k] = below[k]
                else:
                    lows[k] = through[k]


@subroutine
def _pivot(scores: Floats, shift: Floats, lows: Indices, highs: Indices) -> float:
    """The middle of the longest run."""
    best = 0
    for k in range(len(shift)):
        if highs[k] - lows[k] > highs[best] - lows[best]:
            best = k
    return float(scores[(lows[best] + highs[best]) // 2] + shift[best])


@subroutine
def _first_past(
    scores: Floats, low: int, high: int, shift: float, pivot: float, skip_ties: bool
) -> int:
    while low < high:
        middle = (low + high) // 2
        value = scores[middle] + shift
        if value < pivot or (skip_ties and value == pivot):
            low = middle + 1
        else:
            high = middle
    return low
