"""Calibrate a forest on its own training rows, each judged by the trees that left it out."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fractile.calibration.calibrated import CalibratedDistribution
from fractile.calibration.level_map import LevelMap, learn_level_map
from fractile.core.arrays import Indices
from fractile.core.distribution import Evidence
from fractile.trees.distribution import ForestDistribution
from fractile.trees.forest import Forest

# With these many rows, sampling error in a 90% coverage is 0.2 and 0.4 points.
_MAP_ROWS, _EVIDENCE_ROWS = 20_000, 5_000


@dataclass(frozen=True, eq=False)
class OutOfBagCalibration:
    level_map: LevelMap
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def apply(self, raw: ForestDistribution) -> CalibratedDistribution:
        y = raw.forest.rows.y
        evidence = functools.partial(self._evidence, raw.forest, raw.n_jobs)
        return CalibratedDistribution(raw, self.level_map, (y[0], y[-1]), len(y), evidence)

    def _evidence(self, forest: Forest, n_jobs: int | None) -> Evidence:
        ranks = _judgeable_ranks(forest, _EVIDENCE_ROWS)
        predicted = self.apply(ForestDistribution.out_of_bag(forest, ranks, n_jobs))
        weights = forest.rows.full_weights()[ranks]
        return Evidence(predicted, forest.rows.y[ranks], weights, self.memo)


def calibrate_out_of_bag(forest: Forest, n_jobs: int | None) -> OutOfBagCalibration | None:
    """Returns None if every tree saw every row."""
    ranks = _judgeable_ranks(forest, _MAP_ROWS)
    if len(ranks) == 0:
        return None

    def learn(trees: Forest, ranks: Indices) -> tuple[LevelMap, float]:
        predicted = ForestDistribution.out_of_bag(trees, ranks, n_jobs)
        level_map = learn_level_map(
            predicted, trees.rows.y[ranks], trees.rows.full_weights()[ranks]
        )
        return level_map, float(np.mean(1 / trees.count_out_of_bag(ranks)))

    # A training row is judged by a third of the trees and a new row by all, so the map allows for
    # more noise than new rows have: 100 trees would cover one or two points too much. That noise
    # goes as 1 / trees, so a second map from half the trees shows how far to carry on.
    level_map, noise = learn(forest, ranks)
    n_trees = len(forest.members)
    half = forest.first_trees(n_trees // 2)
    half_ranks = ranks[half.count_out_of_bag(ranks) > 0]
    if len(half_ranks):
        half_map, half_noise = learn(half, half_ranks)
        if half_noise > noise:
            step = min((noise - 1 / n_trees) / (half_noise - noise), 1)
            level_map = level_map.extrapolate(half_map, step)
    return OutOfBagCalibration(level_map)


def _judgeable_ranks(forest: Forest, at_most: int) -> Indices:
    ranks = forest.rows.spread_ranks(at_most)
    return ranks[forest.count_out_of_bag(ranks) > 0]
