"""A forest as plain arrays, and how one is grown."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Floats, Indices, effective_size, evenly_spaced
from fractile.core.levels import mid_levels
from fractile.core.threads import row_blocks, run_tasks
from fractile.trees.binning import Bins, learn_bins
from fractile.trees.categories import order_categories, table_size
from fractile.trees.criteria import LOG_RANK, excess_events
from fractile.trees.growth import grow_tree
from fractile.trees.layout import Codes, Nodes, Ranks, TreeSettings
from fractile.trees.sampling import draw_bag, take_rows
from fractile.trees.thinning import thin_leaves


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The binned training set, sorted by target."""

    bins: Bins
    codes: Codes
    y: Floats
    weights: Floats  # they average one; empty if all are equal

    def full_weights(self) -> Floats:
        return self.weights if len(self.weights) else np.ones(len(self.y))

    @functools.cached_property
    def effective_size(self) -> int:
        return effective_size(self.full_weights())

    def spread_ranks(self, at_most: int) -> Indices:
        """Evenly spaced ranks: a sample stratified by the target."""
        return evenly_spaced(len(self.y), at_most)

    def take(self, ranks: Indices) -> "TrainingRows":
        weights = self.weights[ranks] if len(self.weights) else self.weights
        return TrainingRows(self.bins, self.codes[ranks], self.y[ranks], weights)


@dataclass(frozen=True, eq=False)
class Forest:
    rows: TrainingRows
    nodes: Nodes  # tree t is nodes[roots[t] : roots[t + 1]]; see `layout`
    roots: Indices
    members: Ranks  # (n_trees, bag_size)
    in_bag: NDArray[np.uint8]  # (n_trees, n_rows / 8): a bit for each rank
    category_codes: Codes  # (n_trees, table size); see `categories`

    @functools.cached_property
    def target_scale(self) -> tuple[float, float]:
        """A centre and a unit in which the targets' squares neither overflow nor cancel."""
        y = self.rows.y
        return float(y[len(y) // 2]), float(y[-1] - y[0]) or 1.0

    @functools.cached_property
    def running_moments(self) -> Floats:
        """Shape (2, n_trees, 1 + bag size): running sums of the members' targets and squares."""
        center, unit = self.target_scale
        y = np.pad(((self.rows.y - center) / unit)[self.members], [(0, 0), (1, 0)])
        return np.array([y.cumsum(axis=1), (y * y).cumsum(axis=1)])

    def first_trees(self, n_trees: int) -> "Forest":
        return replace(
            self,
            nodes=self.nodes[: self.roots[n_trees]],
            roots=self.roots[: n_trees + 1],
            members=self.members[:n_trees],
            in_bag=self.in_bag[:n_trees],
            category_codes=self.category_codes[:n_trees],
        )

    def left_out(self, ranks: Indices) -> Indices:
        """Those of these training rows that some tree did not learn from."""
        return ranks[self.count_out_of_bag(ranks) > 0]

    def count_out_of_bag(self, ranks: Indices) -> Indices:
        """How many trees left out each of these training rows."""
        shifts = (ranks & 7).astype(np.uint8)
        counts = np.full(len(ranks), len(self.in_bag), np.int64)
        for trees in row_blocks(len(self.in_bag), 1 + 2**22 // max(len(ranks), 1)):
            bits = (self.in_bag[trees].take(ranks >> 3, axis=1) >> shifts) & 1
            counts -= bits.sum(axis=0, dtype=np.int32)
        return counts


def prepare_rows(
    features: Floats, is_category: list[bool], y: Floats, weights: Floats | None, n_jobs: int | None
) -> tuple[TrainingRows, Indices]:
    """Also returns the rank that each row was given."""
    bins = learn_bins(features, is_category, n_jobs)
    return sort_rows(bins, bins.encode(features, n_jobs), y, weights)


def sort_rows(
    bins: Bins, codes: Codes, y: Floats, weights: Floats | None
) -> tuple[TrainingRows, Indices]:
    order = np.argsort(y, kind="stable")
    ranks = np.empty(len(y), np.int64)
    ranks[order] = np.arange(len(y))
    sorted_weights = np.empty(0) if weights is None else weights[order]
    return TrainingRows(bins, codes.take(order, axis=0), y[order], sorted_weights), ranks


def grow_forest(
    rows: TrainingRows,
    settings: TreeSettings,
    bag_size: int,
    seeds: NDArray[np.uint64],
    n_jobs: int | None,
    watch: Callable[[Iterator[Nodes]], Iterable[Nodes]] = iter,
    n_in_all: int | None = None,
) -> Forest:
    """Grow one tree for each seed. `watch` sees the trees go by, to report progress.

    `n_in_all` is the size of the whole forest, if these trees are only a part.
    """
    n_rows, n_trees = len(rows.y), len(seeds)
    n_categories, weights = rows.bins.n_categories, rows.full_weights()
    members = np.empty((n_trees, bag_size), np.uint32)
    in_bag = np.empty((n_trees, (n_rows + 7) // 8), np.uint8)
    category_codes = np.empty((n_trees, table_size(n_categories)), np.uint16)
    # Dividing by a power of two rounds nothing, and keeps squared targets far from overflow.
    y = (
        rows.y
        if settings.rule == LOG_RANK
        else np.ldexp(rows.y, -np.frexp(np.abs(rows.y).max())[1])
    )
    levels = None
    if n_categories.any():
        levels = mid_levels(excess_events(y, weights) if settings.rule == LOG_RANK else y)

    def grow(tree: int) -> Nodes:
        state = seeds[tree : tree + 1].copy()
        bag, in_bag[tree] = draw_bag(n_rows, bag_size, state)
        codes, bag_y, bag_weights = take_rows(rows.codes, bag), y.take(bag), weights.take(bag)
        if levels is not None:
            category_codes[tree] = order_categories(codes, n_categories, levels[bag], bag_weights)
        nodes, positions = grow_tree(codes, bag_y, bag_weights, settings, state)
        thin_leaves(nodes, positions, bag_y, bag_weights, n_in_all or n_trees, state)
        members[tree] = bag.take(positions)
        return nodes

    trees = list(watch(run_tasks(grow, range(n_trees), n_jobs)))
    roots = np.cumsum([0, *map(len, trees)], dtype=np.int64)
    return Forest(rows, np.concatenate(trees), roots, members, in_bag, category_codes)
