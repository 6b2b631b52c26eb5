"""`ForestQuantileRegressor` on partitions.

Workers grow trees on their shards. A leaf then names each of its targets by the nearest one among
the held-out rows, so the model keeps those rows alone, however many it learned from. No tree has
seen them, so they calibrate it too.
"""

import functools
import math
from numbers import Integral
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from fractile.calibration.out_of_bag import calibrate_out_of_bag
from fractile.core.arrays import Floats
from fractile.core.threads import row_blocks
from fractile.distributed.partitions import compute
from fractile.distributed.shards import Deal, Shard, relative
from fractile.models.forest import ForestQuantileRegressor
from fractile.trees.binning import Bins
from fractile.trees.criteria import CRITERIA
from fractile.trees.forest import Forest, TrainingRows, grow_forest, prepare_rows, sort_rows
from fractile.trees.layout import RULE, THINNED_LEAF, Codes, Nodes, Ranks, TreeSettings
from fractile.trees.leaf_size import out_of_bag_pinball
from fractile.trees.thinning import drop_weights

_LARGEST_BAG, _LARGEST_SHARD, _MOST_SHARDS = 400_000, 1_000_000, 20
_TREES_A_TASK = 10


def fit_forest(model: ForestQuantileRegressor, client: Any, frame: Any, deal: Deal) -> None:
    held = deal.held_out(client, frame)
    rows, ranks = prepare_rows(
        held.features.matrix, held.schema.is_category(), held.y, held.weights, model.n_jobs
    )
    bag_size = model._bag_size(deal.n_left)
    if not isinstance(model.max_samples, Integral):
        bag_size = min(bag_size, _LARGEST_BAG)
    size = min(max(_LARGEST_SHARD, 2 * bag_size), deal.n_left)
    settings, seeds = model._plan(
        rows, size, bag_size, CRITERIA[model.criterion], out_of_bag_pinball
    )

    blocks = row_blocks(len(seeds), _TREES_A_TASK)
    n_shards = min(math.ceil(deal.n_left / size), _MOST_SHARDS, len(blocks))
    size = min(size, max(deal.n_left // n_shards, bag_size))
    shards = deal.shards(
        frame,
        min(n_shards, deal.n_left // size),
        size,
        functools.partial(rows.bins.encode, n_jobs=1),
    )
    bins, grid = dask.delayed(rows.bins, traverse=False), dask.delayed(rows.y)
    ordered = [dask.delayed(_sort)(shard, bins) for shard in shards]
    grow = dask.delayed(functools.partial(_grow, settings, bag_size, len(seeds)))
    tasks = [grow(ordered[k % len(ordered)], grid, seeds[block]) for k, block in enumerate(blocks)]

    members, trees, category_codes = np.zeros((len(seeds), bag_size), np.uint32), [], []
    for block, (own_trees, own_members, codes) in zip(
        blocks, compute(client, tasks, "Growing trees"), strict=True
    ):
        members[block, : own_members.shape[1]] = own_members
        trees += own_trees
        category_codes.append(codes)
    roots = np.cumsum([0, *map(len, trees)], dtype=np.int64)
    in_bag = np.zeros((len(seeds), (len(rows.y) + 7) // 8), np.uint8)
    forest = Forest(rows, np.concatenate(trees), roots, members, in_bag, np.vstack(category_codes))
    model.forest_, model.row_ranks_, model.min_samples_leaf_ = forest, ranks, settings.min_leaf
    model.calibration_ = calibrate_out_of_bag(forest, model.n_jobs) if model.calibrate else None


def _sort(shard: Shard, bins: Bins) -> TrainingRows:
    codes, y, weights = shard
    return sort_rows(bins, codes, y, relative(weights))[0]


def _grow(
    settings: TreeSettings,
    bag_size: int,
    n_in_all: int,
    rows: TrainingRows,
    grid: Floats,
    seeds: NDArray[np.uint64],
) -> tuple[list[Nodes], Ranks, Codes]:
    """Each tree's nodes, its members as positions in `grid`, and its codes for categories."""
    forest = grow_forest(rows, settings, min(bag_size, len(rows.y)), seeds, 1, n_in_all=n_in_all)
    trees = np.split(forest.nodes, forest.roots[1:-1])
    for nodes, members, seed in zip(trees, forest.members, seeds, strict=True):
        if len(rows.weights):
            drop_weights(nodes, members, rows.y, rows.weights, np.array([~seed]))
        nodes[nodes[:, RULE] < 0, RULE] = THINNED_LEAF
    nearest = np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, rows.y).astype(np.uint32)
    return trees, nearest[forest.members], forest.category_codes
