"""Short sets that hold a given share of a distribution.

Each works on a *grid*: every row's quantiles at GRID_LEVELS, which cut it into equally likely
cells. Each returns (n_rows, n_pieces, 2) ends, with NaN where a row has fewer pieces.
"""

import math
from collections.abc import Callable

import numpy as np

from fractile.core.arrays import Flags, Floats, for_kernel
from fractile.core.jit import kernel

N_CELLS = 400
GRID_LEVELS = np.clip(np.arange(N_CELLS + 1) / N_CELLS, 1e-9, 1 - 1e-9)

Builder = Callable[[Floats, int], Floats]


def cells_for(coverage: float) -> int:
    return max(1, math.ceil(coverage * N_CELLS - 1e-9))


def shortest(grid: Floats, n_cells: int) -> Floats:
    """The narrowest run of `n_cells` cells."""
    first = np.argmin(grid[:, n_cells:] - grid[:, :-n_cells], axis=1)
    return np.take_along_axis(grid, np.column_stack([first, first + n_cells]), axis=1)[:, None]


def highest_density(grid: Floats, n_cells: int) -> Floats:
    """The `n_cells` densest cells, with those that touch joined into pieces."""
    density = np.empty((len(grid), N_CELLS))
    _smooth_density(for_kernel(grid), density)
    cutoff = np.partition(density, N_CELLS - n_cells, axis=1)[:, [N_CELLS - n_cells]]
    changes = np.diff((density >= cutoff).astype(np.int8), axis=1, prepend=0, append=0)

    rows, starts = np.nonzero(changes == 1)
    stops = np.nonzero(changes == -1)[1]
    piece = np.arange(len(rows)) - np.searchsorted(rows, rows)
    pieces = np.full((len(grid), piece.max(initial=0) + 1, 2), np.nan)
    pieces[rows, piece] = np.column_stack([grid[rows, starts], grid[rows, stops]])
    return pieces


def contains(pieces: Floats, values: Floats) -> Flags:
    inside = (pieces[..., 0] <= values[:, None]) & (values[:, None] <= pieces[..., 1])
    return np.asarray(inside.any(axis=1))


def stack_pieces(blocks: list[Floats]) -> Floats:
    most = max(block.shape[1] for block in blocks)
    padding = [((0, 0), (0, most - block.shape[1]), (0, 0)) for block in blocks]
    return np.concatenate(
        [np.pad(b, pad, constant_values=np.nan) for b, pad in zip(blocks, padding, strict=True)]
    )


@kernel
def _smooth_density(grid: Floats, density: Floats) -> None:
    """A biweight kernel estimate, up to a factor, at the middle of each cell."""
    for row in range(len(grid)):
        edges = grid[row]
        reach = 0.2 * (edges[N_CELLS - N_CELLS // 20] - edges[N_CELLS // 20])
        sharpness = 1 / (reach + 1e-9 * (edges[-1] - edges[0]) + 1e-300)
        row_density = density[row]
        for cell in range(N_CELLS):
            row_density[cell] = 0.0
        for source in range(2, N_CELLS, 4):
            centre = edges[source]
            for cell in range(N_CELLS):
                distance = ((edges[cell] + edges[cell + 1]) / 2 - centre) * sharpness
                closeness = 1 - distance * distance
                row_density[cell] += closeness * closeness if closeness > 0 else 0.0
