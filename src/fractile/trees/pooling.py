"""Pool a row's leaves into its distribution (Meinshausen 2006), and answer questions about it.

Each tree has one unit of mass to share among its leaf's rows. The masses are summed by rank and
marked in a bitmap, so reading the bitmap back gives the atoms in order without a sort.

Calibration may need more than a row's atoms can give, so levels go on below 0 and above 1: each
further unit of level moves one mean absolute deviation beyond the outermost atom.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from fractile.core.arrays import Floats
from fractile.core.jit import kernel, signed, subroutine
from fractile.trees.layout import RULE, START, STOP, WHOLE_LEAF, Nodes, Ranks

QUANTILE, CDF = range(2)

ROUNDING = 1e-12  # nine masses of 0.1 must reach level 0.9
_ONE = np.uint64(1)


class Pool(NamedTuple):
    masses: Floats  # by rank; all zero between rows, like the two bitmaps
    used_ranks: NDArray[np.uint64]  # a bit for each rank
    used_words: NDArray[np.uint64]  # a bit for each word of `used_ranks`
    values: Floats  # the atoms, in increasing order
    cumulative: Floats


def allocate_pool(n_rows: int) -> Pool:
    bitmaps = np.zeros(n_rows // 64 + 1, np.uint64), np.zeros(n_rows // 4096 + 1, np.uint64)
    return Pool(np.zeros(n_rows), *bitmaps, np.empty(n_rows), np.empty(n_rows))


@kernel
def answer(
    question: int,
    points: Floats,
    leaves: Nodes,
    members: Ranks,
    y: Floats,
    weights: Floats,
    pool: Pool,
    answers: Floats,
) -> None:
    """Fill `answers[row]` for `points[row]`, or `points[0]` if all rows share their points.

    Empty `weights` are equal weights. A row that no tree has a leaf for gets NaN.
    """
    for row in range(len(answers)):
        n_trees = add_masses(leaves[:, row], members, weights, pool)
        n_atoms = collect_atoms(y, n_trees, pool)
        values, cumulative = pool.values[:n_atoms], pool.cumulative[:n_atoms]
        row_points = points[row if len(points) > 1 else 0]
        tail_scale = np.nan  # most questions do not reach a tail
        for k in range(len(row_points)):
            if n_atoms == 0:
                answers[row, k] = np.nan
                continue
            low, high = (0.0, 1.0) if question == QUANTILE else (values[0], values[-1])
            if np.isnan(tail_scale) and not low <= row_points[k] <= high:
                tail_scale = _tail_scale(values, cumulative, y)
            if question == QUANTILE:
                answers[row, k] = _quantile(row_points[k], values, cumulative, tail_scale)
            else:
                answers[row, k] = _cdf(row_points[k], values, cumulative, tail_scale)


@subroutine
def add_masses(leaves: Nodes, members: Ranks, weights: Floats, pool: Pool) -> int:
    n_trees = 0
    for tree in range(len(leaves)):
        ranks = members[tree, leaves[tree, START] : leaves[tree, STOP]]
        n_trees += len(ranks) > 0
        weighted = len(weights) > 0 and leaves[tree, RULE] == WHOLE_LEAF
        total = float(len(ranks))
        if weighted:
            total = 0.0
            for rank in ranks:
                total += weights[rank]
        share = 1 / total
        for rank in ranks:
            pool.masses[rank] += weights[rank] * share if weighted else share
            word = np.uint64(rank >> 6)
            pool.used_ranks[word] |= _ONE << np.uint64(rank & 63)
            pool.used_words[word >> np.uint64(6)] |= _ONE << (word & np.uint64(63))
    return n_trees


@subroutine
def collect_atoms(y: Floats, n_trees: int, pool: Pool) -> int:
    n_atoms, running, share = np.uint64(0), 0.0, 1.0 / n_trees
    for group in range(len(pool.used_words)):
        words, pool.used_words[group] = pool.used_words[group], 0
        while words:
            word = np.uint64(group * 64) + trailing_zeros(words)
            words &= words - _ONE
            bits, pool.used_ranks[word] = pool.used_ranks[word], 0
            while bits:
                rank = word * np.uint64(64) + trailing_zeros(bits)
                bits &= bits - _ONE
                running += pool.masses[rank]
                pool.masses[rank] = 0.0
                pool.values[n_atoms], pool.cumulative[n_atoms] = y[rank], running * share
                n_atoms += _ONE
    if n_atoms:
        pool.cumulative[n_atoms - _ONE] = 1.0
    return signed(n_atoms)


@subroutine
def _tail_scale(values: Floats, cumulative: Floats, y: Floats) -> float:
    if values[0] == values[-1]:  # no spread of its own to go by
        return float(max((y[-1] - y[0]) / len(y), 1e-300))
    deviation = 0.0
    for i in range(len(values) - 1):
        deviation += (values[i + 1] - values[i]) * min(cumulative[i], 1 - cumulative[i])
    return max(deviation, 1e-300)


@subroutine
def _quantile(level: float, values: Floats, cumulative: Floats, tail_scale: float) -> float:
    if level < 0:
        return float(values[0] + level * tail_scale)
    if level > 1:
        return float(values[-1] + (level - 1) * tail_scale)
    return float(values[count_up_to(cumulative, level - ROUNDING)])


@subroutine
def _cdf(value: float, values: Floats, cumulative: Floats, tail_scale: float) -> float:
    if value < values[0]:
        return float((value - values[0]) / tail_scale)
    if value > values[-1]:
        return float(1 + (value - values[-1]) / tail_scale)
    return float(cumulative[count_up_to(values, value) - 1])


@subroutine
def count_up_to(increasing: Floats, bound: float) -> int:
    count, n_left = 0, len(increasing)
    while n_left:
        step = (n_left + 1) >> 1
        count += step & -int(increasing[np.uint64(count + step - 1)] <= bound)
        n_left -= step
    return count
