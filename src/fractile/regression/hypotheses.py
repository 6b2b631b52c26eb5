"""Tests of hypotheses about a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import chdtrc, fdtrc, kolmogorov

from fractile.core.arrays import Flags, Floats
from fractile.regression.sample import Sample
from fractile.solver.exact import solve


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


def independent_restrictions(rows: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Leave out those that follow from the others."""
    scales = np.abs(rows).max(axis=0, initial=0)
    scaled = rows / np.where(scales > 0, scales, 1)
    rank = np.linalg.matrix_rank(scaled) if scales.any() else 0
    if rank == 0:
        raise ValueError("There is nothing to test: the hypothesis names no term.")
    if (
        np.linalg.matrix_rank(np.column_stack([scaled, targets / (np.abs(targets).max() or 1)]))
        > rank
    ):
        raise ValueError("The restrictions contradict each other.")
    kept = np.sort(scipy.linalg.qr(scaled.T, mode="r", pivoting=True)[1][:rank])
    return rows[kept], targets[kept]


def wald(
    hypothesis: str, departures: Floats, rows: Floats, covariance: Floats, df_residual: float
) -> HypothesisTest:
    """`rows` restrict coefficients that have this covariance. Referred to F, as t is for one."""
    basis, triangle = np.linalg.qr(rows.T)
    spread = basis.T @ covariance @ basis
    departures = scipy.linalg.solve_triangular(triangle, departures, trans="T")
    statistic, rank = _quadratic_form(departures, spread, np.sqrt(spread.diagonal()))
    p_value = float(fdtrc(rank, df_residual, statistic / rank))
    law = f"F({rank}, {df_residual:.0f})"
    return HypothesisTest(hypothesis, statistic / rank, law, rank, p_value)


def fluctuation(sample: Sample, level: float, fit: Floats, keys: Any) -> HypothesisTest:
    """Qu (2008): under a stable equation, the running sums of scores are Brownian bridges."""
    largest = fluctuation_path(sample, level, fit, keys)[1].max()
    p_value = -np.expm1(sample.rank * np.log1p(-min(kolmogorov(largest), 1 - 1e-16)))
    hypothesis = f"The equation at level {level:g} is stable along the rows"
    return HypothesisTest(
        hypothesis, float(largest), "Brownian bridge", sample.rank, float(p_value)
    )


def fluctuation_path(sample: Sample, level: float, fit: Floats, keys: Any) -> tuple[Any, Floats]:
    """The distinct keys in order, and the largest of the bridges at each."""
    scores, variances = _scores(sample, level, fit)
    # Whitening is triangular, so these are the coordinates of the Cholesky factor of X'X.
    standardise = np.linalg.inv(np.linalg.cholesky(sample.gram(variances))).T
    total = sum(scores[rows] @ sample.whitened(rows) for rows in sample.blocks)
    order = np.argsort(keys, kind="stable")
    ends_a_run = np.append(keys[order][1:] != keys[order][:-1], True)  # ties have no order
    progress = np.cumsum(sample.counts[order]) / sample.n
    running, sizes = np.zeros(sample.rank), np.empty(len(order))
    for block in sample.blocks:
        sums = running + np.cumsum(
            scores[order[block], None] * sample.whitened(order[block]), axis=0
        )
        bridge = (sums - np.outer(progress[block], total)) @ standardise
        running, sizes[block] = sums[-1], np.abs(bridge).max(axis=1)
    return keys[order][ends_a_run], sizes[ends_a_run]


def subset(sample: Sample, level: float, fit: Floats, chosen: Flags) -> HypothesisTest:
    """Compare the subset's sum of scores with its share of the whole."""
    scores, variances = _scores(sample, level, fit)
    weights = sample.weights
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
    weights, residuals = sample.weights, sample.residuals(fit)
    scores = weights * (level - (residuals <= 0))
    if np.count_nonzero(residuals == 0) > sample.rank:  # the duals share ties out between the sides
        problem = sample.problem.at_level(level)
        scores = solve(problem, fit).duals(problem)[0]
    return scores, level * (1 - level) * weights * sample.sizes


def _quadratic_form(vector: Floats, covariance: Floats, scales: Floats) -> tuple[float, int]:
    """With a pseudo-inverse, since some directions may not vary; also the covariance's rank."""
    scales = np.where(scales > 0, scales, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    is_real = values > 1e-11
    if not is_real.any():
        raise ValueError("There is nothing to test: the hypothesis holds by construction.")
    return float((vector / scales @ vectors[:, is_real]) ** 2 @ (1 / values[is_real])), int(
        is_real.sum()
    )
