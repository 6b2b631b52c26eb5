"""Scores for predictions of censored times. A NaN prediction means "beyond follow-up"."""

import numpy as np
from numpy.typing import ArrayLike

from fractile.core import loss
from fractile.core.arrays import Flags, Floats, Indices
from fractile.core.distribution import Distribution
from fractile.core.jit import kernel
from fractile.core.levels import check_levels
from fractile.survival.outcomes import common_follow_up, read_outcomes

_RISK_LEVELS = (np.arange(50) + 0.5) / 50


def concordance(
    time: ArrayLike, predicted: ArrayLike | Distribution, *, event: ArrayLike | None = None
) -> float:
    """Harrell's C: the share of comparable pairs that are in the right order; 0.5 is chance.

    `predicted` is a time for each row, or anything else that grows with survival. A `Distribution`
    is ranked by its mean survival over the observed times. Tied predictions count a half.

    >>> concordance([1, 2, 3], [5, 7, 6], event=[1, 1, 0])
    0.6666666666666666
    """
    if isinstance(predicted, Distribution):
        outcomes = read_outcomes(time, event, None, len(predicted))
        risks = predicted.cdf(np.quantile(outcomes.time, _RISK_LEVELS)[None])
        # Beyond a row's follow-up its risk is unknown, but at least what it last was.
        scores = -np.nan_to_num(np.fmax.accumulate(risks, axis=1)).sum(axis=1)
    elif (scores := np.asarray(predicted, np.float64)).ndim == 1:
        outcomes = read_outcomes(time, event, None, len(scores))
    else:
        raise ValueError(f"predicted must have one value for each row, not shape {scores.shape}.")
    keys, ranks = outcomes.keys()[1], np.unique(scores, return_inverse=True)[1]
    order = np.argsort(-keys, kind="stable")
    tally = np.zeros(len(ranks) + 1, np.int64)
    n_halves, n_pairs = _count_pairs(keys[order], outcomes.event[order], ranks[order], tally)
    if n_pairs == 0:
        raise ValueError("No pair of rows can be compared: none outlasts another's event.")
    return n_halves / (2 * n_pairs)


def pinball(
    time: ArrayLike,
    predicted: ArrayLike,
    quantiles: ArrayLike,
    *,
    event: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean pinball loss, with rows weighted to stand in for the censored; lower is better.

    Times and predictions are cut off at the end of follow-up. It assumes that censoring does not
    depend on the features.
    """
    return loss.mean_pinball(*as_uncensored(time, predicted, quantiles, event, sample_weight))


def as_uncensored(
    time: object, predicted: ArrayLike, quantiles: ArrayLike, event: object, sample_weight: object
) -> tuple[Floats, Floats, Floats, Floats]:
    """The arguments of a plain loss."""
    levels, table = check_levels(quantiles), np.array(predicted, np.float64, ndmin=1)
    if table.size != len(table) * len(levels):
        raise ValueError(f"predicted has shape {table.shape} for {len(levels)} levels.")
    outcomes = read_outcomes(time, event, sample_weight, len(table))
    follow_up = common_follow_up(outcomes)
    table, horizon = table.reshape(len(table), -1), follow_up.horizons[0]
    if np.isinf(horizon):
        table = np.where(np.isnan(table), outcomes.time.max(), table)
    capped = np.minimum(outcomes.time, horizon)
    return capped, np.fmin(table, horizon), levels, follow_up.weights(outcomes)


@kernel
def _count_pairs(keys: Floats, event: Flags, ranks: Indices, tally: Indices) -> tuple[int, int]:
    """Rows come latest first. `tally` is a Fenwick tree of the ranks of those that outlast this."""
    n_halves = n_pairs = n_later = 0
    for row in range(len(keys)):
        while keys[n_later] > keys[row]:
            position = ranks[n_later] + 1
            while position < len(tally):
                tally[position] += 1
                position += position & -position
            n_later += 1
        if event[row]:
            n_pairs += n_later
            for bound in range(ranks[row], ranks[row] + 2):  # a tie is above one of the two
                n_halves += n_later
                while bound:
                    n_halves -= tally[bound]
                    bound &= bound - 1
    return n_halves, n_pairs
