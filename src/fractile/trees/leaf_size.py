"""Choose the leaf size from the data.

No fixed size suits every table: nearly deterministic targets want single rows and noisy ones want
hundreds, and the wrong choice costs up to a fifth in pinball loss. Small pilot forests, scored on
their out-of-bag rows, find the right one.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Indices
from fractile.core.levels import SCORING_LEVELS
from fractile.core.loss import mean_pinball
from fractile.trees.distribution import ForestDistribution
from fractile.trees.forest import Forest, TrainingRows, grow_forest
from fractile.trees.layout import TreeSettings

N_PILOT_TREES = 32
_PILOT_ROWS, _SCORED_ROWS = 30_000, 3_000
_FIRST_GUESS = 4
_MOST_LEAVES = 150_000  # in one tree; it keeps the forests of very large tables in memory


Judge = Callable[[Forest, Indices, int | None], float]  # the out-of-bag loss of these ranks


def out_of_bag_pinball(forest: Forest, ranks: Indices, n_jobs: int | None) -> float:
    quantiles = ForestDistribution.out_of_bag(forest, ranks, n_jobs).quantile(SCORING_LEVELS)
    weights = forest.rows.full_weights()[ranks]
    return mean_pinball(forest.rows.y[ranks], quantiles, SCORING_LEVELS, weights)


def choose_leaf_size(
    rows: TrainingRows,
    settings: TreeSettings,
    whole_bag: int,
    n_rows: int,
    seeds: NDArray[np.uint64],
    judge: Judge,
    n_jobs: int | None,
) -> int:
    """Halve or double the leaf size for as long as the pilot forest gains by it."""
    smallest = 1 + whole_bag // _MOST_LEAVES
    pilot = rows.take(rows.spread_ranks(_PILOT_ROWS))
    bag_size = round(min(whole_bag / n_rows, 0.8) * len(pilot.y))
    if not 2 <= bag_size < len(pilot.y):
        return smallest
    ranks = pilot.spread_ranks(_SCORED_ROWS)

    @functools.cache
    def loss(leaf_size: int) -> float:
        forest = grow_forest(pilot, settings._replace(min_leaf=leaf_size), bag_size, seeds, n_jobs)
        return judge(forest, forest.left_out(ranks), n_jobs)

    def gains(candidate: int, current: int) -> bool:
        allowed = smallest <= candidate <= bag_size // 4
        # Doubling the leaves doubles the time of every prediction, so it must earn more.
        margin = 2e-3 if candidate > current else 1e-6
        return allowed and loss(candidate) < loss(current) * (1 - margin)

    best = max(smallest, min(_FIRST_GUESS, bag_size // 4))
    while gains(best * 2, best):
        best *= 2
    while gains(best // 2, best):
        best //= 2
    return best
