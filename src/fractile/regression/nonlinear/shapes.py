"""The curves that a formula can name, each of which can find its own starting values."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fractile.core.arrays import Floats, evenly_spaced

_MOST_ROWS = 500


def logistic(x: Floats, asymptote: Floats, midpoint: Floats, scale: Floats) -> Floats:
    return np.asarray(asymptote * expit((x - midpoint) / scale))


def biexponential(
    x: Floats, amount1: Floats, log_rate1: Floats, amount2: Floats, log_rate2: Floats
) -> Floats:
    """The first part is the faster."""
    return amount1 * np.exp(-np.exp(log_rate1) * x) + amount2 * np.exp(-np.exp(log_rate2) * x)


def _start_logistic(x: Floats, y: Floats) -> list[float]:
    span = np.ptp(x) or 1.0
    midpoints, scales = x.min() + span * np.linspace(-0.25, 1.25, 13), span / 2.0 ** np.arange(1, 7)
    grid = itertools.product(midpoints, [*scales, *-scales])
    (midpoint, scale), (asymptote,) = _search(x, y, grid, lambda x, m, c: [expit((x - m) / c)])
    return [asymptote, midpoint, scale]


def _start_biexponential(x: Floats, y: Floats) -> list[float]:
    log_rates = np.linspace(5, -2, 15) - np.log(np.abs(x).max() or 1.0)
    (fast, slow), (first, second) = _search(
        x,
        y,
        itertools.combinations(log_rates, 2),
        lambda x, *logs: np.exp(-np.outer(np.exp(logs), x)),
    )
    return [first, fast, second, slow]


def _search(
    x: Floats, y: Floats, grid: Iterable[tuple[float, ...]], parts: Callable[..., object]
) -> tuple[tuple[float, ...], Floats]:
    """The best point of a grid, and there the amounts of the parts that the curve adds up."""
    rows, points = np.argsort(x)[evenly_spaced(len(x), _MOST_ROWS)], list(grid)
    x, y = x[rows], y[rows]
    columns, weights = (
        np.array([parts(x, *point) for point in points]),
        np.ones((len(points), len(x))),
    )
    for _ in range(4):  # reweighted towards least absolute errors, against outliers
        weighted = columns * weights[:, None]
        amounts = (np.linalg.pinv(weighted @ columns.mT) @ (weighted @ y)[..., None])[..., 0]
        errors = np.abs(y - np.einsum("gk,gki->gi", amounts, columns))
        weights = 1 / (errors + np.median(errors, axis=1, keepdims=True) + 1e-100)
    best = errors.sum(axis=1).argmin()
    return points[best], amounts[best]


class Shape(NamedTuple):
    function: Callable[..., Floats]
    start: Callable[[Floats, Floats], list[float]]


SHAPES = {
    "logistic": Shape(logistic, _start_logistic),
    "biexponential": Shape(biexponential, _start_biexponential),
}
