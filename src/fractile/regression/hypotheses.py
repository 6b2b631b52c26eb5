"""Tests of hypotheses about a fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc, kolmogorov

from fractile.core.arrays import Flags, Floats, Indices
from fractile.regression.sample import Sample


@dataclass(frozen=True)
class HypothesisTest:
    """`statistic` follows `law` if `hypothesis` holds; a small `p_value` speaks against it."""

    hypothesis: str
    statistic: float
    law: str
    degrees_of_freedom: int
    p_value: float

    def __str__(self) -> str:
        return (
            f"{self.hypothesis}: {self.law} statistic {self.statistic:.4g}, p = {self.p_value:.3g}"
        )


def wald(
    hypothesis: str, departures: Floats, covariance: Floats, df_residual: float
) -> HypothesisTest:
    """Referred to F, so that one restriction agrees with its t test."""
    if not (np.isfinite(covariance).all() and np.isfinite(departures).all()):
        raise ValueError(f"Cannot test {hypothesis!r}: a term in it has no standard error.")
    statistic, rank = _quadratic_form(departures, covariance, np.sqrt(covariance.diagonal()))
    p_value = fdtrc(rank, df_residual, statistic / rank)
    return HypothesisTest(
        hypothesis, statistic / rank, f"F({rank}, {df_residual:.0f})", rank, float(p_value)
    )


def fluctuation(sample: Sample, level: float, fit: Floats, order: Indices) -> HypothesisTest:
    """Qu (2008): under a stable equation, the running sums of scores are Brownian bridges."""
    scores, variances = _scores(sample, level, fit)
    # Whitening is triangular, so these are the coordinates of the Cholesky factor of X'X.
    standardise = np.linalg.inv(np.linalg.cholesky(sample.gram(variances))).T
    total = sum(scores[rows] @ sample.whitened(rows) for rows in sample.blocks)
    progress = np.cumsum(sample.counts[order]) / sample.n
    running, largest = np.zeros(sample.rank), 0.0
    for block in sample.blocks:
        sums = running + np.cumsum(
            scores[order[block], None] * sample.whitened(order[block]), axis=0
        )
        largest = max(
            largest, np.abs((sums - np.outer(progress[block], total)) @ standardise).max()
        )
        running = sums[-1]
    p_value = -np.expm1(sample.rank * np.log1p(-min(kolmogorov(largest), 1 - 1e-16)))
    hypothesis = f"The equation at level {level:g} is stable along the rows"
    return HypothesisTest(
        hypothesis, float(largest), "Brownian bridge", sample.rank, float(p_value)
    )


def subset(sample: Sample, level: float, fit: Floats, chosen: Flags) -> HypothesisTest:
    """Compare the subset's sum of scores with its share of the whole."""
    scores, variances = _scores(sample, level, fit)
    weights = sample.counts * sample.sizes
    share = sample.gram(weights * chosen) @ np.linalg.inv(sample.gram(weights))
    rest = np.eye(sample.rank) - share
    inside, outside = (
        sum((scores * part)[rows] @ sample.whitened(rows) for rows in sample.blocks)
        for part in (chosen, ~chosen)
    )
    covariance = rest @ sample.gram(variances * chosen) @ rest.T
    covariance += share @ sample.gram(variances * ~chosen) @ share.T
    scales = np.sqrt(sample.gram(variances).diagonal())
    statistic, rank = _quadratic_form(rest @ inside - share @ outside, covariance, scales)
    hypothesis = f"The equation at level {level:g} holds for the subset"
    return HypothesisTest(
        hypothesis, statistic, f"chi-square({rank})", rank, float(chdtrc(rank, statistic))
    )


def _scores(sample: Sample, level: float, fit: Floats) -> tuple[Floats, Floats]:
    if sample.clusters is not None:
        raise ValueError("This test assumes independent rows, so it does not apply with cluster=.")
    weights = sample.counts * sample.sizes
    return weights * (level - (sample.residuals(fit) <= 0)), level * (
        1 - level
    ) * weights * sample.sizes


def _quadratic_form(vector: Floats, covariance: Floats, scales: Floats) -> tuple[float, int]:
    """With a pseudo-inverse, since hypotheses may repeat themselves; also the covariance's rank."""
    scales = np.where(scales > 0, scales, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    is_real = values > 1e-11
    if not is_real.any():
        raise ValueError("There is nothing to test: the hypothesis holds by construction.")
    return float((vector / scales @ vectors[:, is_real]) ** 2 @ (1 / values[is_real])), int(
        is_real.sum()
    )
