"""Learn which level to ask a model for in order to get the level wanted.

An outcome's *score* is the level at which it falls in its predicted distribution. A calibrated
model's scores are uniform. Otherwise, the level to ask for in place of tau is the tau-quantile of
the scores of rows that the model did not train on.
"""

from dataclasses import dataclass

import numpy as np

from fractile.calibration.ranks import expected_quantiles
from fractile.core.arrays import Floats, is_sorted, require
from fractile.core.distribution import Distribution
from fractile.core.levels import graded_levels

MOST_JUDGED = 20_000  # with these many rows, sampling error in a 90% coverage is 0.2 points

_KNOTS = graded_levels(256)
_GOLDEN_RATIO = (1 + 5**0.5) / 2

# Intervals include their ends, so with finely rounded targets (ages, percentages) they cover too
# much. Scoring a tie near its inner side picks the innermost valid quantile; a score on the very
# side would let noise tip it into the next atom. For a coarse target (small counts, mostly zeros)
# or many rows that are mostly one tie, that would distort the distribution, so they are left to
# over-cover, as their true quantiles do.
COARSE = 0.1  # the share of all rows at the commonest value
_INNER_SIDE = 0.97
_HEAVY_TIE = 0.5
_TAIL = 0.2  # levels further in than this pass smoothly from one tail's rule to the other's


@dataclass(frozen=True, eq=False)
class LevelMap:
    """An increasing, piecewise linear map from levels wanted to levels to ask for."""

    wanted: Floats
    asked: Floats

    def __call__(self, levels: Floats) -> Floats:
        return np.interp(levels, self.wanted, self.asked)

    def inverse(self, scores: Floats) -> Floats:
        return np.interp(scores, self.asked, self.wanted)

    def extrapolate(self, origin: "LevelMap", step: float) -> "LevelMap":
        """Carry on the change from `origin` to this map, for `step` times as far again."""
        scores = np.union1d(self.asked, origin.asked)
        levels = (1 + step) * self.inverse(scores) - step * origin.inverse(scores)
        # Where scores cluster, `levels` overshoots and turns back. Measuring the length of scores
        # that lie below each level inverts it all the same.
        lows, rises = np.minimum(levels[:-1], levels[1:]), np.abs(np.diff(levels)) + 1e-12
        asked = scores[0] + np.clip((_KNOTS[:, None] - lows) / rises, 0, 1) @ np.diff(scores)
        asked[0], asked[-1] = self.asked[0], self.asked[-1]
        return LevelMap(_KNOTS, np.sort(asked))

    def validate(self) -> None:
        require(self.wanted.ndim == 1 and self.wanted.shape == self.asked.shape, "level map size")
        require(len(self.wanted) > 1 and (self.wanted[0], self.wanted[-1]) == (0, 1), "level range")
        require(is_sorted(self.wanted) and is_sorted(self.asked), "level map order")


def score_outcomes(predicted: Distribution, outcomes: Floats) -> Floats:
    below, mass, even = _atoms_at(predicted, outcomes)
    return below + mass * even


def learn_level_map(predicted: Distribution, outcomes: Floats, weights: Floats) -> LevelMap:
    below, mass, even = _atoms_at(predicted, outcomes)
    is_fine = np.unique(outcomes, return_counts=True)[1].max() < COARSE * len(outcomes)
    is_light = is_fine & ((mass < _HEAVY_TIE) | (np.mean(mass >= _HEAVY_TIE) < COARSE))
    lower, upper = (
        expected_quantiles(below + mass * np.where(is_light, side, even), weights, _KNOTS)
        for side in (_INNER_SIDE, 1 - _INNER_SIDE)
    )

    asked = lower + (upper - lower) * np.interp(_KNOTS, [_TAIL, 1 - _TAIL], [0, 1])
    asked[0], asked[-1] = min(asked[0], 0), max(asked[-1], 1)
    return LevelMap(_KNOTS, np.sort(asked))


def _atoms_at(predicted: Distribution, outcomes: Floats) -> tuple[Floats, Floats, Floats]:
    """The probability below each outcome and at it, and evenly spread places within the latter."""
    values = np.column_stack([np.nextafter(outcomes, -np.inf), outcomes])
    below, at_or_below = predicted._cdf(values).T
    return below, at_or_below - below, (np.arange(len(outcomes)) * _GOLDEN_RATIO + 0.5) % 1
