"""Train one LightGBM model, and stop it early."""

from typing import Any, NamedTuple

import numpy as np

from fractile.core.arrays import Flags, Floats, evenly_spaced
from fractile.core.deadlines import is_out_of_time
from fractile.core.levels import weighted_quantiles
from fractile.learners.lightgbm_text import read_lightgbm
from fractile.trees.boosted import BoostedTrees, constant

_DEFAULTS = {
    "num_threads": 1,  # folds side by side on our own threads are faster, but for huge tables
    "deterministic": True,
    "force_col_wise": True,
    "bin_construct_sample_cnt": 50_000,
    "max_bin": 255,
    "min_data_in_bin": 1,
    "verbosity": -1,
}
_FINE_COLUMNS, _FEW_BINS, _RANKING_ROWS = 128, 31, 2_000
_CHECK_EVERY = 5
_PATIENCE = 25
_LEAST_GAIN = 2e-4  # a share of the loss


class Examples(NamedTuple):
    X: Floats
    y: Floats
    weights: Floats | None


def boost(settings: dict[str, Any], train: Examples, stop: Examples, rounds: int) -> BoostedTrees:
    """Grow at most `rounds` trees, and keep those that help on the `stop` rows, if any."""
    import lightgbm

    settings = _DEFAULTS | settings
    if train.X.shape[1] > _FINE_COLUMNS:
        is_fine = _deserve_fine_bins(train)
        settings["max_bin_by_feature"] = np.where(is_fine, settings["max_bin"], _FEW_BINS).tolist()
    rows = lightgbm.Dataset(train.X, train.y, weight=train.weights, params=settings).construct()
    if np.ptp(train.y) == 0 or not any(map(rows.feature_num_bin, range(train.X.shape[1]))):
        level = settings["alpha"] if settings["objective"] == "quantile" else 0.5
        return constant(weighted_quantiles(train.y, np.array([level]), train.weights)[0])
    booster = lightgbm.Booster(settings, rows)
    if len(stop.y):
        booster.add_valid(rows.create_valid(stop.X, stop.y, stop.weights, params=settings), "stop")

    best_loss, best_round = np.inf, 1
    for n_trees in range(1, rounds + 1):
        is_last = booster.update() or n_trees == rounds or is_out_of_time()
        if not len(stop.y):
            best_round = n_trees
        elif is_last or n_trees % _CHECK_EVERY == 1:
            loss = booster.eval_valid()[0][2]
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_round = loss, n_trees
        if is_last or n_trees - best_round >= _PATIENCE:
            break
    return read_lightgbm(booster.model_to_string(num_iteration=best_round))


def _deserve_fine_bins(train: Examples) -> Flags:
    """The columns of many values that go most with the target.

    On a wide table most of the time goes into scanning bins, of columns that mostly tell nothing.
    """
    rows = evenly_spaced(len(train.y), _RANKING_ROWS)
    X, y = np.nan_to_num(train.X[rows]), train.y[rows]  # in standard units
    has_many = np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0) >= _FEW_BINS
    strengths = has_many * np.abs((y - y.mean()) @ X)
    return np.asarray(strengths >= np.sort(strengths)[-_FINE_COLUMNS])
