"""`BoostedQuantileRegressor` on partitions.

Workers each boost a centre on a shard, and the model is their mean. The spread and the calibration
come from the held-out rows. LightGBM's own distributed mode is not used, since its workers talk to
each other and the loss of one ends the fit.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from fractile.calibration.acquaintance import Acquaintance
from fractile.calibration.folds import Folds
from fractile.calibration.splitting import make_folds
from fractile.core.columns import Table
from fractile.core.intake import TrainingData
from fractile.core.scaling import Compression
from fractile.core.schema import Features, Schema
from fractile.distributed.partitions import compute
from fractile.distributed.shards import Deal, Shard, relative
from fractile.learners.boosted_center import BoostedCenter, BoostSettings, learn_center
from fractile.models.boosted import BoostedQuantileRegressor
from fractile.models.centered import PredictHeldOut

_SMALL_SHARD, _LARGEST_SHARD, _SHARD_CELLS, _MOST_SHARDS = 400_000, 1_000_000, 25_000_000, 8
_STOPPING_ROWS = 20_000


def fit_boosted(model: BoostedQuantileRegressor, client: Any, frame: Any, deal: Deal) -> None:
    held = deal.held_out(client, frame)
    largest = min(_LARGEST_SHARD, _SHARD_CELLS // len(held.schema.features))
    n_shards = int(
        np.clip(max(deal.n_left // _SMALL_SHARD, math.ceil(deal.n_left / largest)), 1, _MOST_SHARDS)
    )
    shards = deal.shards(
        frame, n_shards, min(deal.n_left / n_shards, largest), np.ascontiguousarray
    )

    class Outsourced(BoostedQuantileRegressor):
        def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut:
            boost = functools.partial(
                _boost, held.schema, self._settings(), self.compression_, held.y.min()
            )
            tasks = [dask.delayed(boost)(shard, deal.seed + k) for k, shard in enumerate(shards)]
            self.center_ = BoostedCenter.join(list(compute(client, tasks, "Boosting")))
            self.acquaintance_ = Acquaintance.with_everything(n_shards)
            return lambda _, rows: self._center_of(data.features.take(rows))

    random = np.random.RandomState(deal.seed)
    stand_in = Outsourced(**model.get_params(deep=False))
    stand_in._fit_folds(
        held, make_folds("auto", held.y, held.is_kept, None, random, model.n_jobs, with_pairs=False)
    )
    model.__dict__.update(vars(stand_in))


def _boost(
    schema: Schema,
    settings: BoostSettings,
    compression: Compression | None,
    lowest: float,
    shard: Shard,
    seed: int,
) -> BoostedCenter:
    matrix, y, weights = shard
    y = compression.apply(y.clip(lowest)) if compression else y
    features = Features(matrix, matrix.sum(axis=0), lambda: Table(matrix))
    data = TrainingData(schema, features, y, relative(weights), 1, np.ones(len(y), bool))
    order = np.random.default_rng(seed).permutation(len(y))
    stop, train = map(np.sort, np.split(order, [min(_STOPPING_ROWS, len(y) // 8)]))
    folds = make_folds([(train, stop)], y, data.is_kept, None, np.random.RandomState(seed), 1)
    return learn_center(data, replace(folds, needs_refit=False), settings)[0]
