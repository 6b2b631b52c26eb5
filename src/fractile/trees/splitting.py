"""Choose a node's split by scanning the histograms of its candidate features."""

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import signed, subroutine
from fractile.trees.criteria import (
    COUNT,
    L1,
    LEFT,
    LOCATION,
    LOG_RANK,
    N_CLASSES,
    SPREAD,
    WEIGHT,
    Labels,
    class_gain,
    label_classes,
    label_hazards,
    label_moments,
    moment_gain,
)
from fractile.trees.histograms import (
    COLUMN,
    N_BUCKETS,
    Histograms,
    draw_candidates,
    last_code_of,
    sum_classes,
    sum_moments,
)
from fractile.trees.layout import Codes, Ranks, TreeSettings
from fractile.trees.randomness import RandomState

NO_SPLIT = -1

# A split's *merit* is the bits of its gain, with the last ones replaced by its bucket. The best is
# then an integer maximum, which needs no branch. Gains that differ by rounding alone compare equal,
# so the units of y do not decide between them. Zero marks a split that is not allowed.
_BUCKET_BITS = (1 << 26) - 1


@subroutine
def choose_split(
    codes: Codes,
    y: NDArray[np.float64],
    weights: NDArray[np.float64],
    rows: Ranks,
    settings: TreeSettings,
    state: RandomState,
    labels: Labels,
    histograms: Histograms,
) -> tuple[int, int, int]:
    """Return (column, threshold, missing_goes_right); the column is NO_SPLIT if there is none."""
    n_candidates = draw_candidates(codes, rows, state, histograms)
    if settings.rule == LOG_RANK:
        total = label_hazards(rows, y, weights, labels)
    else:
        total = label_moments(rows, y, weights, settings.rule, labels)
    if total == 0:  # no events
        return NO_SPLIT, 0, 0
    sum_moments(codes, rows, n_candidates, labels, histograms)
    if settings.rule >= L1:
        label_classes(rows, y, labels)
        sum_classes(codes, rows, n_candidates, labels, histograms)

    fewest, most = float(settings.min_leaf), float(len(rows) - settings.min_leaf)
    best_merit = best_candidate = best_side = 0
    for candidate in range(n_candidates):
        moments = histograms.moments[candidate, : histograms.candidates[candidate, N_BUCKETS]]
        # A scan that starts past bucket 0 leaves the missing values in the right child.
        for side in range(2 if moments[0, COUNT] else 1):
            if settings.rule >= L1:
                classes = histograms.classes[candidate]
                merit = _scan_classes(
                    moments, classes, side, fewest, most, total, settings.rule, labels
                )
            else:
                merit = _scan_moments(moments, side, fewest, most, total)
            if merit > (best_merit | _BUCKET_BITS if best_merit else 0):
                best_merit, best_candidate, best_side = merit, candidate, side
    if best_merit == 0:
        return NO_SPLIT, 0, 0
    bucket = (best_merit | _BUCKET_BITS) - best_merit
    threshold = last_code_of(bucket, histograms.candidates, best_candidate)
    return histograms.candidates[best_candidate, COLUMN], threshold, best_side


@subroutine
def _scan_moments(
    moments: NDArray[np.float64], first: int, fewest: float, most: float, total: float
) -> int:
    best = 0
    count = weight = location = spread = 0.0
    for bucket in range(np.uint64(first), np.uint64(len(moments))):
        count += moments[bucket, COUNT]
        weight += moments[bucket, WEIGHT]
        location += moments[bucket, LOCATION]
        spread += moments[bucket, SPREAD]
        merit = _merit(moment_gain(location, spread, weight, total), signed(bucket))
        best = max(best, merit * ((count >= fewest) & (count <= most)))
    return best


@subroutine
def _scan_classes(
    moments: NDArray[np.float64],
    classes: NDArray[np.float64],
    first: int,
    fewest: float,
    most: float,
    total: float,
    rule: int,
    labels: Labels,
) -> int:
    best = 0
    count = weight = 0.0
    for label in range(N_CLASSES):
        labels.class_weights[LEFT, label] = 0.0
    for bucket in range(first, len(moments)):
        if moments[bucket, COUNT] == 0:
            continue
        count += moments[bucket, COUNT]
        weight += moments[bucket, WEIGHT]
        for label in range(N_CLASSES):
            labels.class_weights[LEFT, label] += classes[bucket, label]
        if fewest <= count <= most:
            best = max(best, _merit(class_gain(rule, weight, total, labels), bucket))
    return best


@subroutine
def _merit(gain: float, bucket: int) -> int:
    # Round gains such as 0.25, common with tied targets, would sit on the edge between two merits.
    bits = np.float64(abs(gain)).view(np.int64) + _BUCKET_BITS // 3
    return int((bits | _BUCKET_BITS) - bucket)
