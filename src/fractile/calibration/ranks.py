"""Quantiles of held-out scores. A new score is equally likely in each of the m + 1 gaps."""

import math

import numpy as np

from fractile.core.arrays import Floats

_ROUNDING = 1e-12  # 0.9 of 10 gaps must be 9, not 10


def expected_quantiles(scores: Floats, weights: Floats, levels: Floats) -> Floats:
    """What a new score stays below with these probabilities: the k-th is at k / (m + 1)."""
    order = np.argsort(scores, kind="stable")
    weights, typical = weights[order], typical_weight(weights)
    positions = (np.cumsum(weights) + (typical - weights) / 2) / (weights.sum() + typical)
    return np.interp(levels, positions, scores[order])


def guaranteed_quantile(scores: Floats, weights: Floats, share: float, own: Floats) -> Floats:
    """What a new score stays at or below with at least this probability; infinite if none will do.

    There is an answer for each new row's `own` weight (Tibshirani et al. 2019).
    """
    order = np.argsort(scores)
    needed = share * (weights.sum() + own) * (1 - _ROUNDING)
    positions = np.searchsorted(np.cumsum(weights[order]), needed)
    return np.asarray(np.append(scores[order], np.inf)[positions])


def guaranteed_rank(share: float, n_scores: int) -> int:
    """The same for equal weights, as a position from 0. It is `n_scores` if none will do."""
    return max(math.ceil(share * (n_scores + 1) * (1 - _ROUNDING)) - 1, 0)


def scores_needed(share: float) -> int:
    return math.ceil(share / (1 - share) - 1e-6)


def typical_weight(weights: Floats) -> float:
    """What a new row is taken to weigh when nothing says."""
    return float(np.average(weights, weights=weights)) if weights.any() else 1.0
