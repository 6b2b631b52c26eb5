"""Scores for quantiles, intervals and distributions. Each takes the outcomes first.

`predicted` has shape (n,) for one level or (n, n_levels). `intervals` has shape (n, 2), as from
`predict_interval`; `coverage` and `width` also take the pieces from `Distribution.region`.
"""

import numpy as np
from numpy.typing import ArrayLike

from fractile.core import loss, regions
from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution
from fractile.core.intake import read_target, read_weights
from fractile.core.levels import check_level, check_levels

__all__ = ["coverage", "crps", "d2", "hit_rate", "interval_score", "pinball", "width"]


def pinball(
    y: ArrayLike,
    predicted: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean pinball loss over rows and levels; lower is better.

    At level t, each unit that the outcome lies above the prediction costs t, and below it 1 - t.

    >>> round(pinball([40], [30], 0.8), 9), round(pinball([40], [50], 0.8), 9)
    (8.0, 2.0)
    """
    return loss.mean_pinball(*_read_quantiles(y, predicted, quantiles, sample_weight))


def d2(
    y: ArrayLike,
    predicted: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of pinball loss saved over the best constant: 1 is perfect, 0 is no gain."""
    return loss.d2(*_read_quantiles(y, predicted, quantiles, sample_weight))


def hit_rate(
    y: ArrayLike, predicted: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Floats:
    """The share of outcomes at or below the prediction, for each level. It should equal the level.

    >>> hit_rate([1, 2, 3, 4], [[1, 9]] * 4)
    array([0.25, 1.  ])
    """
    predicted = _read_predictions(predicted, "predicted", (1, 2))
    hits = read_target(y, len(predicted)) <= predicted.T
    return np.asarray(np.average(hits, -1, read_weights(sample_weight, len(predicted))))[()]


def coverage(
    y: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of outcomes inside their interval, ends included."""
    pieces = _read_pieces(intervals)
    return _mean(regions.contains(pieces, read_target(y, len(pieces))), sample_weight)


def width(intervals: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean length of the intervals."""
    return _mean(np.nansum(np.diff(_read_pieces(intervals)), axis=(1, 2)), sample_weight)


def interval_score(
    y: ArrayLike, intervals: ArrayLike, coverage: float, *, sample_weight: ArrayLike | None = None
) -> float:
    """Width, plus 2 / (1 - coverage) times any miss (Gneiting and Raftery 2007); lower is better.

    >>> round(interval_score([12], [[0, 10]], coverage=0.9), 9)
    50.0
    """
    lower, upper = _read_pieces(_read_predictions(intervals, "intervals", (2,)))[:, 0].T
    y = read_target(y, len(lower))
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return _mean(upper - lower + 2 / (1 - check_level(coverage, "coverage")) * miss, sample_weight)


def crps(y: ArrayLike, predicted: Distribution, *, sample_weight: ArrayLike | None = None) -> float:
    """The continuous ranked probability score: twice the pinball loss, averaged over all levels."""
    if not isinstance(predicted, Distribution):
        raise TypeError("crps needs a Distribution, from the model's predict_distribution(X).")
    outcomes = read_target(y, len(predicted))[:, None]
    halves = predicted._integrate(lambda rows, levels, q: loss.pinball(outcomes[rows] - q, levels))
    return 2 * _mean(halves, sample_weight)


def _mean(scores: ArrayLike, sample_weight: ArrayLike | None) -> float:
    scores = np.asarray(scores)
    return float(np.average(scores, weights=read_weights(sample_weight, len(scores))))


def _read_predictions(values: ArrayLike, name: str, dimensions: tuple[int, ...]) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim not in dimensions or array.size == 0:
        raise ValueError(f"{name} must have a row for each outcome, but has shape {array.shape}.")
    if np.isnan(array[:, 0] if array.ndim == 3 else array).any():
        raise ValueError(f"{name} holds NaN. Drop those rows first.")
    return array


def _read_quantiles(
    y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, Floats, Floats | None]:
    levels, table = check_levels(quantiles), _read_predictions(predicted, "predicted", (1, 2))
    table = table.reshape(len(table), -1)
    if table.shape[1] != len(levels):
        raise ValueError(f"predicted has {table.shape[1]} columns for {len(levels)} levels.")
    return read_target(y, len(table)), table, levels, read_weights(sample_weight, len(table))


def _read_pieces(intervals: ArrayLike) -> Floats:
    ends = _read_predictions(intervals, "intervals", (2, 3))
    if ends.shape[-1] != 2:
        raise ValueError(f"intervals must have shape (n, 2), but has shape {ends.shape}.")
    if (ends[..., 0] > ends[..., 1]).any():
        raise ValueError("Some intervals have their lower end above the upper. Sort each row.")
    return ends.reshape(len(ends), -1, 2)
