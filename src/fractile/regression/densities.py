"""Each row's density at its fitted quantile, on which analytic standard errors rest.

These are the estimators of Koenker (2005, section 3.4), with the Hall-Sheather bandwidth.
"""

import math

import numpy as np
from scipy.special import ndtri

from fractile.core.arrays import Floats
from fractile.regression.sample import Sample
from fractile.solver.exact import solve
from fractile.solver.fitting import Data, pose


def bandwidth(level: float, n: float) -> float:
    z = ndtri(level)
    shape = 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1)
    return float((ndtri(0.975) ** 2 * shape / n) ** (1 / 3))


def estimate_densities(
    method: str, sample: Sample, level: float, fit: Floats, residuals: Floats
) -> Floats:
    if method == "ker":
        return from_kernel(sample, level, residuals)
    if method == "iid":
        return from_pooled_residuals(sample, level, residuals)
    return from_neighbouring_fits(sample, level, fit)


def from_neighbouring_fits(sample: Sample, level: float, fit: Floats) -> Floats:
    """Hendricks and Koenker: the fits at two nearby levels lie closer where the density is high."""
    h = inner_bandwidth(level, sample.n)
    gaps = sample.fitted(sample.refit(level + h, fit) - sample.refit(level - h, fit))
    is_open = gaps > 1e-8 * np.median(np.abs(gaps)) + 1e-14 * np.abs(fit).sum()
    return np.divide(2 * h, gaps, out=np.zeros_like(gaps), where=is_open)


def from_kernel(sample: Sample, level: float, residuals: Floats) -> Floats:
    """Powell: a Gaussian kernel on the residuals."""
    h, scaled = inner_bandwidth(level, sample.n), residuals * sample.sizes
    deviations = scaled - np.average(scaled, weights=sample.counts)
    spread = math.sqrt(sample.counts @ deviations**2 / (sample.n - 1))
    order = np.argsort(scaled)
    positions = np.array([[0.25], [0.75]]) * (sample.n - 1)
    ends = scaled[order][_at_ranks(sample.counts[order], np.floor(positions) + np.arange(2))]
    low, high = ends[:, 0] + positions[:, 0] % 1 * (ends[:, 1] - ends[:, 0])
    width = (ndtri(level + h) - ndtri(level - h)) * min(spread, (high - low) / 1.34 or spread)
    return np.asarray(np.exp(-((scaled / width) ** 2) / 2) / (math.tau**0.5 * width) * sample.sizes)


def from_pooled_residuals(sample: Sample, level: float, residuals: Floats) -> Floats:
    """One density for all rows: from the slope of the ordered residuals nearest to zero."""
    n_zero = sample.counts[residuals == 0].sum()
    n_near = max(sample.rank + 1, math.ceil(sample.n * bandwidth(level, sample.n))) + 1
    ranks = np.arange(n_zero, min(n_zero + n_near, sample.n))
    order = np.argsort(np.abs(residuals), kind="stable")
    nearest = np.sort(residuals[order][_at_ranks(sample.counts[order], ranks)])
    line = pose(Data((ranks[:, None] + 1) / (sample.n - sample.rank), nearest, None, True, 1))
    slope = line.original(solve(line).coefficients)[0, 1]
    return np.full(len(residuals), 1 / slope if slope > 0 else 0.0)


def inner_bandwidth(level: float, n: float) -> float:
    h = bandwidth(level, n)
    while not h < level < 1 - h:
        h /= 2
    return h


def _at_ranks(counts: Floats, ranks: Floats) -> np.ndarray[tuple[int, ...], np.dtype[np.intp]]:
    """Which rows hold these ranks, from 0, once each row is repeated by its count."""
    return np.searchsorted(np.cumsum(counts), ranks, "right").clip(max=len(counts) - 1)
