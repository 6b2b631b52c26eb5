"""Turn features into 16-bit codes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Floats, Indices, for_kernel
from fractile.core.jit import kernel, subroutine
from fractile.core.threads import for_row_blocks, run_tasks
from fractile.trees.layout import MAX_CODE, MISSING, Codes

MAX_BINS = 8192
_BLOCK_CELLS = 300_000  # enough to repay a thread
_SEARCHED_ROWS = 1024  # enough to repay reading a column's edges into the cache


@dataclass(frozen=True, eq=False)
class Bins:
    """A number's code is one more than the count of its column's edges below it.

    Categories arrive numbered from the commonest, and keep that number plus one. Those beyond
    `n_categories`, which are too rare to learn from, count as missing.
    """

    edges: Floats  # column j has edges[offsets[j] : offsets[j + 1]]
    offsets: Indices
    n_categories: Indices  # 0 for a column of numbers

    def encode(self, features: Floats, n_jobs: int | None) -> Codes:
        codes = np.empty(features.shape, np.uint16)

        def encode_block(block: slice) -> None:
            values = for_kernel(features[block])
            scratch = np.empty(_SEARCHED_ROWS), np.empty(_SEARCHED_ROWS, np.uint32)
            _encode(values, self.edges, self.offsets, self.n_categories, *scratch, codes[block])

        size = max(_BLOCK_CELLS // features.shape[1], _SEARCHED_ROWS)
        for_row_blocks(encode_block, len(codes), size, n_jobs)
        return codes


def learn_bins(features: Floats, is_category: list[bool], n_jobs: int | None) -> Bins:
    def learn(column: int) -> tuple[Floats, int]:
        values = features[:, column].copy()
        values = values[~np.isnan(values)]
        if not is_category[column]:
            return _edges(values), 0
        return np.empty(0), int(min(values.max(initial=0) + 1, MAX_CODE))

    threads = n_jobs if features.size > _BLOCK_CELLS else 1
    edges, n_categories = zip(*run_tasks(learn, range(features.shape[1]), threads), strict=True)
    offsets = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    return Bins(np.concatenate(edges), offsets, np.array(n_categories, np.int64))


def _edges(values: Floats) -> Floats:
    """Midpoints between neighbouring values, thinned evenly when there are too many."""
    values.sort()
    steps = np.flatnonzero(values[1:] > values[:-1])
    if len(steps) >= MAX_BINS:
        steps = steps[np.linspace(0, len(steps) - 1, MAX_BINS - 1).astype(np.int64)]
    below, above = values[steps], values[steps + 1]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)  # adjacent floats have nothing between them


@kernel
def _encode(
    features: Floats,
    edges: Floats,
    offsets: Indices,
    n_categories: Indices,
    values: Floats,
    counts: NDArray[np.uint32],
    codes: Codes,
) -> None:
    """`values` and `counts` are scratch space, for one column of a few rows."""
    for start in range(0, len(features), len(values)):
        block, block_codes = features[start : start + len(values)], codes[start:]
        for column in range(features.shape[1]):
            limit = n_categories[column]
            if limit:
                for i in range(len(block)):
                    value = block[i, column]
                    block_codes[i, column] = value + 1 if value < limit else MISSING
                continue
            for i in range(len(block)):
                values[i], counts[i] = block[i, column], 0
            _count_below(edges[offsets[column] : offsets[column + 1]], values[: len(block)], counts)
            for i in range(len(block)):
                block_codes[i, column] = MISSING if np.isnan(values[i]) else counts[i] + 1


@subroutine
def _count_below(edges: Floats, values: Floats, counts: NDArray[np.uint32]) -> None:
    """All values take each step of a binary search together, which compiles to vector code."""
    n_left = len(edges)
    while n_left:
        step = (n_left + 1) >> 1
        ahead = edges[step - 1 :]
        for i in range(len(values)):
            counts[i] += np.uint32(step) & np.uint32(-int(ahead[counts[i]] < values[i]))
        n_left -= step
