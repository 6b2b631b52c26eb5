"""The split rules: what a node records about each row, and how a histogram of that is scored.

A histogram has one row for each bucket of a feature. The *moment* rules sum two labels for each
row. The two *class* rules round each target to the nearest of a few of the node's quantiles and
sum the weight at each, which gives both children's distribution functions. A node with no more
rows than classes is scored exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractile.core.jit import kernel, subroutine
from fractile.trees.lanes import aligned_ones
from fractile.trees.layout import Ranks, is_event

MEAN_AND_SPREAD, SQUARED_ERROR, LOG_RANK, L1, SHORTEST = range(5)
CRITERIA = {
    "mean_and_spread": MEAN_AND_SPREAD,
    "squared_error": SQUARED_ERROR,
    "l1": L1,
    "shortest": SHORTEST,
}

COUNT, WEIGHT, LOCATION, SPREAD = range(4)
N_MOMENTS = 4
N_CLASSES = 32
LEFT, RIGHT, NODE = range(3)
SHORTEST_COVERAGE = 0.9


class Labels(NamedTuple):
    """What the rules know about the node being split. Rows are indexed by position in the node."""

    moments: NDArray[np.float64]  # (n_rows, N_MOMENTS): each row's addition to its bucket
    classes: NDArray[np.uint8]  # (n_rows,)
    class_values: NDArray[np.float64]  # (N_CLASSES,): evenly spaced quantiles of the targets
    class_weights: NDArray[np.float64]  # (3, N_CLASSES): in the left child, right child and node


def allocate_labels(n_rows: int) -> Labels:
    return Labels(
        aligned_ones(n_rows, N_MOMENTS),
        np.empty(n_rows, np.uint8),
        np.empty(N_CLASSES),
        np.empty((3, N_CLASSES)),
    )


@subroutine
def label_moments(
    rows: Ranks, y: NDArray[np.float64], weights: NDArray[np.float64], rule: int, labels: Labels
) -> float:
    """Label rows by their target and its distance from the median. Returns the total weight."""
    median = y[rows[len(rows) // 2]]
    spread_counts = 1.0 if rule == MEAN_AND_SPREAD else 0.0
    total = location = spread = 0.0
    for row in rows:
        total += weights[row]
        location += weights[row] * (y[row] - median)
        spread += weights[row] * abs(y[row] - median)
    location /= total
    spread /= total
    for i in range(len(rows)):
        weight, offset = weights[rows[i]], y[rows[i]] - median
        labels.moments[i, WEIGHT] = weight
        labels.moments[i, LOCATION] = weight * (offset - location)
        labels.moments[i, SPREAD] = weight * (abs(offset) - spread) * spread_counts
    return total


@subroutine
def label_hazards(
    rows: Ranks, keys: NDArray[np.float64], weights: NDArray[np.float64], labels: Labels
) -> float:
    """Label rows by their expected events, and their events less those. Returns the total expected.

    `moment_gain` is then the log-rank statistic in its (observed - expected)² / expected form.
    """
    at_risk = total = hazard = 0.0
    for row in rows:
        at_risk += weights[row]
    first = 0
    while first < len(rows):
        stop, tied = first, 0.0
        while stop < len(rows) and keys[rows[stop]] == keys[rows[first]]:
            tied += weights[rows[stop]]
            stop += 1
        event = 1.0 if is_event(keys[rows[first]]) else 0.0
        hazard += event * tied / max(at_risk, tied)
        for i in range(first, stop):
            weight = weights[rows[i]]
            labels.moments[i, WEIGHT] = weight * hazard
            labels.moments[i, LOCATION] = weight * (event - hazard)
            labels.moments[i, SPREAD] = 0.0
        total, at_risk, first = total + tied * hazard, at_risk - tied, stop
    return total


def excess_events(keys: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's events less those expected: high for those who fail early."""
    labels = allocate_labels(len(keys))
    _label_all(np.arange(len(keys), dtype=np.uint32), keys, weights, labels)
    return labels.moments[:, LOCATION] / weights


@kernel
def _label_all(
    rows: Ranks, keys: NDArray[np.float64], weights: NDArray[np.float64], labels: Labels
) -> None:
    label_hazards(rows, keys, weights, labels)


@subroutine
def label_classes(rows: Ranks, y: NDArray[np.float64], labels: Labels) -> None:
    """Label rows by the nearest class value. Call after `label_moments`, for their weights."""
    for label in range(N_CLASSES):
        labels.class_values[label] = y[rows[label * (len(rows) - 1) // (N_CLASSES - 1)]]
        labels.class_weights[NODE, label] = 0.0
    label = 0
    for i in range(len(rows)):
        while label < N_CLASSES - 1 and (
            2 * y[rows[i]] > labels.class_values[label] + labels.class_values[label + 1]
        ):
            label += 1
        labels.classes[i] = label
        labels.class_weights[NODE, label] += labels.moments[i, WEIGHT]


@subroutine
def moment_gain(location: float, spread: float, weight: float, total: float) -> float:
    """The fall in the labels' squared error, up to a factor, from the left child's sums."""
    return (location * location + spread * spread) / (weight * (total - weight) + 1e-12 * total**2)


@subroutine
def class_gain(rule: int, weight: float, total: float, labels: Labels) -> float:
    """Score the split whose left child has `labels.class_weights[LEFT]`, summing to `weight`."""
    left, right = labels.class_weights[LEFT], labels.class_weights[RIGHT]
    node, values = labels.class_weights[NODE], labels.class_values
    if rule == L1:
        # W_L W_R |F_L - F_R| equals W |left's cumulative weight - its share of the node's|.
        excess = distance = 0.0
        for label in range(N_CLASSES - 1):
            excess += left[label] - node[label] * weight / total
            distance += abs(excess) * (values[label + 1] - values[label])
        return distance
    for label in range(N_CLASSES):
        right[label] = node[label] - left[label]
    full_range = float(values[N_CLASSES - 1] - values[0])
    return weight * (full_range - _shortest_length(left, weight, values)) + (total - weight) * (
        full_range - _shortest_length(right, total - weight, values)
    )


@subroutine
def _shortest_length(
    weights: NDArray[np.float64], total: float, values: NDArray[np.float64]
) -> float:
    needed = SHORTEST_COVERAGE * total * (1 - 1e-9)  # 9 rows of 10 must count as 90%
    shortest = float(values[N_CLASSES - 1] - values[0])
    first, inside = 0, 0.0
    for last in range(N_CLASSES):
        inside += weights[last]
        while inside >= needed and first <= last:
            shortest = min(shortest, values[last] - values[first])
            inside -= weights[first]
            first += 1
    return shortest
