"""Calibrate a forest on its own training rows, each judged by the trees that left it out."""

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fractile.calibration.calibrated import CalibratedDistribution
from fractile.calibration.copies import warn_of_copies
from fractile.calibration.level_map import MOST_JUDGED, LevelMap, learn_level_map
from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Indices
from fractile.core.distribution import Distribution, Evidence
from fractile.trees.distribution import ForestDistribution
from fractile.trees.forest import Forest

_EVIDENCE_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class OutOfBagCalibration:
    level_map: LevelMap
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def apply(self, raw: ForestDistribution) -> Distribution:
        rows = raw.forest.rows
        evidence = functools.partial(self._evidence, raw.forest, raw.n_jobs)
        calibrated = CalibratedDistribution(raw, self.level_map, rows.effective_size, evidence)
        return BoundedDistribution(calibrated, rows.y[0], rows.y[-1])

    def _evidence(self, forest: Forest, n_jobs: int | None) -> Evidence:
        ranks = forest.left_out(forest.rows.spread_ranks(_EVIDENCE_ROWS))
        predicted = self.apply(ForestDistribution.out_of_bag(forest, ranks, n_jobs))
        weights = forest.rows.full_weights()[ranks]
        return Evidence(predicted, forest.rows.y[ranks], weights, self.memo)


def calibrate_out_of_bag(forest: Forest, n_jobs: int | None) -> OutOfBagCalibration | None:
    """Returns None if every tree saw every row."""
    ranks = forest.left_out(forest.rows.spread_ranks(MOST_JUDGED))
    if len(ranks) == 0:
        return None
    warn_of_copies(forest.rows.codes, forest.rows.y)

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
    n_trees, bag_size = forest.members.shape
    if noise > 0.1 and bag_size > 0.8 * len(forest.rows.y):
        warnings.warn(
            f"Each row is left out by only about {1 / noise:.0f} trees, so intervals will be too "
            "wide. Lower max_samples or raise n_estimators.",
            stacklevel=2,
        )
    half = forest.first_trees(n_trees // 2)
    half_ranks = half.left_out(ranks)
    if len(half_ranks):
        half_map, half_noise = learn(half, half_ranks)
        if half_noise > noise:
            step = min((noise - 1 / n_trees) / (half_noise - noise), 1)
            level_map = level_map.extrapolate(half_map, step)
    return OutOfBagCalibration(level_map)
