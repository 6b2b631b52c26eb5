"""Quantile levels and coverages: checking them, and the grids that the library shares."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from fractile.core.arrays import Flags, Floats, Indices

# What a whole distribution is scored on: 0.05, 0.10, ..., 0.95.
SCORING_LEVELS = np.arange(1, 20) / 20


def check_levels(quantiles: ArrayLike, name: str = "quantiles") -> Floats:
    """Return the levels as a one-dimensional array, in the order given."""
    try:
        levels = np.array(quantiles, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers between 0 and 1, not {quantiles!r}.") from None
    if levels.ndim != 1 or len(levels) == 0:
        raise ValueError(f"{name} must be one level or a flat list, not shape {levels.shape}.")
    for level in levels[~((levels > 0) & (levels < 1))]:
        hint = f" For {level:g}%, pass {level / 100:g}." if 1 < level < 100 else ""
        raise ValueError(f"{name} must lie strictly between 0 and 1, but got {level:g}.{hint}")
    return levels


def check_level(level: float, name: str) -> float:
    if np.ndim(level) != 0:
        raise ValueError(f"{name} must be one number between 0 and 1, not {level!r}.")
    return float(check_levels(level, name)[0])


def find_levels(known: Floats, levels: Floats) -> tuple[Indices, Flags]:
    """Each level's position among the increasing `known` ones, and whether it is there."""
    positions = np.searchsorted(known, levels - 1e-12).clip(max=len(known) - 1)
    return positions, np.abs(known[positions] - levels) <= 1e-12


def level_names(levels: Floats) -> list[str]:
    return [f"q{level}" for level in levels]


def answer_names(levels: Floats) -> list[str]:
    """The columns that a prediction adds to a table."""
    return [*level_names(levels), "lower", "upper"]


def tail_levels(coverage: float) -> Floats:
    """The ends of the equal-tailed interval, rounded so that 0.9 gives exactly 0.05 and 0.95."""
    tail = (1 - check_level(coverage, "coverage")) / 2
    return np.array([round(tail, 15), round(1 - tail, 15)])


def warn_if_extreme(levels: Floats, n_rows: float) -> None:
    for level in levels[n_rows * np.minimum(levels, 1 - levels) < 1 - 1e-9][:1]:
        warnings.warn(
            f"At level {level}, under one of the {n_rows:,.0f} rows is expected "
            f"{'below' if level < 0.5 else 'above'} the fit, so it traces the data's edge.",
            stacklevel=4,
        )


def graded_levels(n_cells: int) -> Floats:
    """Edges of cells from 0 to 1 that narrow towards the ends, where quantiles change fastest."""
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, n_cells + 1))) / 2)


def weighted_quantiles(values: Floats, levels: Floats, weights: Floats | None) -> Floats:
    """The smallest values with at least these shares of the weight at or below them."""
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))


def mid_levels(values: Floats) -> Floats:
    """The quantile level of each value among them all. Ties share one."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(((2 * np.cumsum(counts) - counts) / (2 * len(values)))[positions])
