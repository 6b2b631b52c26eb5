"""`compare`: judge several models on the same folds."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fractile.calibration.folds import Split
from fractile.calibration.splitting import make_folds
from fractile.core.arrays import Floats, Indices
from fractile.core.columns import Table
from fractile.core.estimator import QuantileModel
from fractile.core.intake import read_target, read_weights
from fractile.core.levels import SCORING_LEVELS, tail_levels
from fractile.core.loss import pinball
from fractile.core.progress import show_progress
from fractile.core.wrappers import (
    final_model,
    fit_keywords,
    predict_distribution,
    prepared,
    takes_groups,
)
from fractile.evaluation.comparison import Comparison, Standing
from fractile.names import MODELS, model_named

_USUAL_MODELS = ("boosted", "forest", "residual", "linear", "least-squares")


def compare(
    models: Mapping[str, Any] | Sequence[Any] | None,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = "auto",
    coverage: float = 0.9,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> Comparison:
    """Cross-validate several models on the same folds.

    Parameters
    ----------
    models : list, {label: model} or None
        Unfitted models, Pipelines that end in one, or names such as "boosted". None compares
        boosted, forest, residual, linear and least-squares.
    cv : as for `ResidualQuantileRegressor`
    coverage : of the intervals to judge
    groups : rows that share a value are held out together, and count as one in standard errors
    sample_weight : the rows' weights, for fitting and for scoring
    random_state : seed for the folds, and for models that have none
    """
    named, rows = _named(models), Table(X)
    weights = read_weights(sample_weight, rows.n_rows)
    y = read_target(y, rows.n_rows, weights)
    is_kept = np.ones(len(y), bool) if weights is None else weights > 0
    kept = np.flatnonzero(is_kept)
    if len(kept) < 2:
        raise ValueError("compare needs at least 2 rows, to hold some out.")
    random = check_random_state(random_state)
    folds = make_folds(cv, y[kept], is_kept, groups, random, n_jobs=1, with_pairs=False)
    levels, ends = _shared_levels(named), tail_levels(coverage)
    for name, model in named.items():
        _check_answers(name, final_model(model), np.append(levels, ends))

    def judge(model: Any, split: Split) -> tuple[Floats, float, float]:
        train, test, model = kept[split.train], kept[split.test], prepared(model, split.seed, None)
        extras = fit_keywords(
            model,
            sample_weight=None if weights is None else weights[train],
            groups=np.asarray(groups)[train]
            if groups is not None and takes_groups(model)
            else None,
        )
        start = time.perf_counter()
        model.fit(rows.take_rows(train).to_native(), y[train], **extras)
        fitted = time.perf_counter()
        predicted = predict_distribution(model, rows.take_rows(test).to_native())
        quantiles = predicted.quantile(np.append(levels, ends))
        seconds = fitted - start, time.perf_counter() - fitted
        return _row_scores(y[test], quantiles, levels, ends), *seconds

    tasks = [joblib.delayed(judge)(m, split) for m in named.values() for split in folds.splits]
    found = show_progress(joblib.Parallel(return_as="generator")(tasks), len(tasks), "Comparing")
    parts, *seconds = zip(*found, strict=True)
    tested = np.concatenate([split.test for split in folds.splits])
    scores = np.concatenate(parts).reshape(len(named), len(tested), -1)
    times = np.reshape(seconds, (2, len(named), -1)).mean(axis=2).T
    shares = np.ones(len(tested)) if weights is None else weights[kept[tested]] / weights.max()
    standings = _standings(list(named), scores, times, shares / shares.sum(), folds.units[tested])
    return Comparison(standings, float(coverage), len(folds.tested), len(folds.splits))


def _named(models: Any) -> dict[str, Any]:
    names = {kind: name for name, kind in MODELS.items()}
    if isinstance(models, str) or hasattr(models, "fit") or (models is not None and not models):
        raise TypeError("models must be a list or dict of one or more models, as in ['forest'].")
    if not isinstance(models, Mapping):
        models, given = {}, models or _USUAL_MODELS
        for model in given:
            label = (
                model if isinstance(model, str) else names.get(type(final_model(model)), "model")
            )
            models[f"{label} {len(models) + 1}" if label in models else label] = model
    return {str(k): model_named(m) if isinstance(m, str) else m for k, m in models.items()}


def _shared_levels(models: dict[str, Any]) -> Floats:
    """The levels that models were given, if any were."""
    given = [own for m in models.values() if (own := final_model(m)._own_levels()) is not None]
    return np.unique(np.concatenate(given)) if given else SCORING_LEVELS


def _check_answers(name: str, model: QuantileModel, levels: Floats) -> None:
    own = model._own_levels()
    if own is not None and model._fits_each_level and not np.isin(levels, own).all():
        raise ValueError(
            f"{name!r} answers only its own quantiles, and the comparison needs "
            f"{np.unique(levels).tolist()}. Give it those, or change coverage."
        )


def _row_scores(y: Floats, quantiles: Floats, levels: Floats, ends: Floats) -> Floats:
    """For each row: pinball loss, interval score, whether covered, and width."""
    losses = pinball(y[:, None] - quantiles, np.append(levels, ends))
    lower, upper = quantiles[:, -2:].T
    interval_scores = losses[:, -2:].sum(axis=1) / ends[0]
    is_covered = (lower <= y) & (y <= upper)
    return np.column_stack(
        [losses[:, :-2].mean(axis=1), interval_scores, is_covered, upper - lower]
    )


def _standings(
    names: list[str], scores: Floats, times: Floats, shares: Floats, units: Indices
) -> dict[str, Standing]:
    n_units = len(np.unique(units))

    def mean_and_error(values: Floats) -> tuple[float, float]:
        mean = shares @ values
        totals = np.bincount(units, shares * (values - mean))
        return float(mean), float(np.hypot.reduce(totals) * np.sqrt(n_units / max(n_units - 1, 1)))

    means = np.einsum("r,mrs->ms", shares, scores)
    order = np.argsort(means[:, 0], kind="stable")
    gaps = scores - scores[order[0]]
    return {
        names[k]: Standing(
            float(means[k, 0]),
            *mean_and_error(gaps[k, :, 0]),
            float(means[k, 1]),
            *mean_and_error(gaps[k, :, 1]),
            *mean_and_error(scores[k, :, 2]),
            float(means[k, 3]),
            *times[k].tolist(),
        )
        for k in order
    }
