"""Draw a node's candidate features and sum its rows into one histogram for each.

A histogram spans only the codes present in the node, and has fewer buckets in a smaller node. The
many small nodes therefore pay for few buckets, and a deep node still resolves single codes.
Bucket 0 holds the missing values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import signed, subroutine
from fractile.trees.criteria import L1, N_CLASSES, N_MOMENTS, WEIGHT, Labels
from fractile.trees.lanes import CODE_LANES, add_four, aligned_ones, find_ranges
from fractile.trees.layout import MAX_CODE, MISSING, Codes, Ranks
from fractile.trees.randomness import RandomState, draw_uniform

MIN_BUCKETS, MAX_BUCKETS = 32, 128
ROWS_PER_BUCKET = 8
SLOTS = MAX_BUCKETS + 1
CHUNK = 256  # rows that stay in the fastest cache while each candidate reads them

# The fields of a candidate. A code's bucket is 1 + (code - LOWEST) * SCALE / 2**32, rounded down.
COLUMN, LOWEST, SCALE, N_BUCKETS = range(4)


class Histograms(NamedTuple):
    lowest: Codes  # (n_columns + CODE_LANES,): the node's range in each column
    highest: Codes
    columns: NDArray[np.int64]  # (n_columns,): shuffled in place to draw candidates
    candidates: NDArray[np.int64]  # (max_features, 4)
    moments: NDArray[np.float64]  # (max_features, SLOTS, N_MOMENTS)
    classes: NDArray[np.float64]  # (max_features, SLOTS, N_CLASSES), for the class rules only


def allocate_histograms(n_columns: int, max_features: int, rule: int) -> Histograms:
    return Histograms(
        np.empty(n_columns + CODE_LANES, np.uint16),
        np.empty(n_columns + CODE_LANES, np.uint16),
        np.arange(n_columns, dtype=np.int64),
        np.empty((max_features, 4), np.int64),
        aligned_ones(max_features, SLOTS, N_MOMENTS),
        np.empty((max_features if rule >= L1 else 0, SLOTS, N_CLASSES)),
    )


@subroutine
def draw_candidates(codes: Codes, rows: Ranks, state: RandomState, histograms: Histograms) -> int:
    """Draw among the columns that vary in this node, and return how many were drawn."""
    for first in range(0, codes.shape[1], CODE_LANES):  # overruns the last row, into its padding
        find_ranges(codes, rows, first, histograms.lowest, histograms.highest)
    columns, candidates = histograms.columns, histograms.candidates
    most_buckets = min(max(len(rows) // ROWS_PER_BUCKET, MIN_BUCKETS), MAX_BUCKETS)
    n_candidates = 0
    for drawn in range(len(columns)):
        pick = drawn + int(draw_uniform(state) * (len(columns) - drawn))
        column = columns[pick]
        columns[pick], columns[drawn] = columns[drawn], column
        lowest, highest = signed(histograms.lowest[column]), signed(histograms.highest[column])
        if lowest == highest:
            continue
        if lowest == MISSING:
            lowest = _lowest_present(codes, rows, column)
        n_codes = highest - lowest + 1
        n_buckets = min(n_codes, most_buckets)
        candidates[n_candidates, COLUMN] = column
        candidates[n_candidates, LOWEST] = lowest
        candidates[n_candidates, SCALE] = np.uint64(n_buckets << 32) // np.uint64(n_codes)
        candidates[n_candidates, N_BUCKETS] = n_buckets
        n_candidates += 1
        if n_candidates == len(candidates):
            break
    return n_candidates


@subroutine
def sum_moments(
    codes: Codes, rows: Ranks, n_candidates: int, labels: Labels, histograms: Histograms
) -> None:
    _clear(histograms.moments, histograms.candidates, n_candidates)
    for start in range(0, len(rows), CHUNK):
        for candidate in range(n_candidates):
            column, lowest, scale = _bucketing(histograms.candidates, candidate)
            sums = histograms.moments[candidate]
            for i in range(np.uint64(start), np.uint64(min(start + CHUNK, len(rows)))):
                bucket = _bucket(codes[rows[i], column], lowest, scale)
                add_four(sums, bucket * N_MOMENTS, labels.moments, signed(i) * N_MOMENTS)


@subroutine
def sum_classes(
    codes: Codes, rows: Ranks, n_candidates: int, labels: Labels, histograms: Histograms
) -> None:
    _clear(histograms.classes, histograms.candidates, n_candidates)
    for candidate in range(n_candidates):
        column, lowest, scale = _bucketing(histograms.candidates, candidate)
        for i in range(len(rows)):
            bucket = _bucket(codes[rows[i], column], lowest, scale)
            histograms.classes[candidate, bucket, labels.classes[i]] += labels.moments[i, WEIGHT]


@subroutine
def last_code_of(bucket: int, candidates: NDArray[np.int64], candidate: int) -> int:
    if bucket == 0:
        return MISSING
    return int(candidates[candidate, LOWEST] + ((bucket << 32) - 1) // candidates[candidate, SCALE])


@subroutine
def _bucketing(candidates: NDArray[np.int64], candidate: int) -> tuple[np.uint64, int, int]:
    fields = candidates[candidate]
    return np.uint64(fields[COLUMN]), fields[LOWEST], fields[SCALE]


@subroutine
def _bucket(code: int, lowest: int, scale: int) -> int:
    return (code != MISSING) * ((((code - lowest) * scale) >> 32) + 1)


@subroutine
def _lowest_present(codes: Codes, rows: Ranks, column: int) -> int:
    lowest = MAX_CODE
    for row in rows:
        lowest = min(lowest, (codes[row, column] - 1) & MAX_CODE)
    return lowest + 1


@subroutine
def _clear(sums: NDArray[np.float64], candidates: NDArray[np.int64], n_candidates: int) -> None:
    for candidate in range(n_candidates):
        cells = sums[candidate].flat
        for cell in range((candidates[candidate, N_BUCKETS] + 1) * sums.shape[2]):
            cells[cell] = 0.0
