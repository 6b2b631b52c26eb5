"""Choose and run the method for standard errors, and say where it does not apply."""

from typing import Any, NamedTuple

import numpy as np

from fractile.core.arrays import Floats
from fractile.regression.covariance import bootstrap, sandwich
from fractile.regression.densities import DENSITIES, bandwidth
from fractile.regression.ranks import rank_intervals
from fractile.regression.sample import Sample

METHODS = (*DENSITIES, "boot", "weighted-boot", "rank")


class Inference(NamedTuple):
    covariance: Floats
    rank_intervals: Floats | None
    faults: list[str]  # why some errors are missing


def infer(
    sample: Sample,
    levels: Floats,
    fits: list[Floats],
    se: str,
    confidence: float,
    n_boot: int,
    random_state: Any,
) -> Inference:
    residuals = [sample.residuals(fit) for fit in fits]
    is_bootstrap = se.endswith("boot")
    obstacles = [_obstacle(sample, *at, is_bootstrap) for at in zip(levels, residuals, strict=True)]
    faults = [obstacle for obstacle in obstacles if obstacle]

    if is_bootstrap:
        covariance = bootstrap(sample, levels, fits, se != "boot", n_boot, random_state)
    else:
        estimate = DENSITIES["nid" if se == "rank" else se]
        densities = [
            np.zeros(len(residual)) if obstacle else estimate(sample, level, fit, residual)
            for level, fit, residual, obstacle in zip(
                levels, fits, residuals, obstacles, strict=True
            )
        ]
        covariance = sandwich(sample, levels, densities, residuals)

    is_void = np.repeat([bool(obstacle) for obstacle in obstacles], len(sample.to_terms))
    variances = covariance.diagonal()
    is_estimable = np.tile(sample.to_terms.any(axis=1), len(levels))
    if (is_unknown := ~(variances > 0) & is_estimable & ~is_void).any():
        faults.append(
            "Every bootstrap replicate gave the same value for some terms, because of ties, so "
            "they have no standard error."
            if is_bootstrap
            else "Too few rows lie near the fit to estimate a density for some terms, such as a "
            "very rare category, so they have no standard error. Try se='ker' or se='boot'."
        )
    covariance[is_void | is_unknown] = covariance[:, is_void | is_unknown] = np.nan

    intervals = None
    if se == "rank":
        pairs = zip(levels, fits, strict=True)
        intervals = np.array([rank_intervals(sample, *pair, confidence) for pair in pairs])
    return Inference(covariance, intervals, faults)


def _obstacle(sample: Sample, level: float, residuals: Floats, is_bootstrap: bool) -> str | None:
    is_tied = residuals == 0
    if is_tied.all():
        return f"The fit at level {level:g} is perfect, so inference is degenerate."
    # Any fit passes through `rank` rows. An atom as wide as the bandwidth leaves it no density.
    n_tied = sample.counts[is_tied].sum()
    surplus = n_tied - np.sort(sample.counts[is_tied])[-sample.rank :].sum()
    if not is_bootstrap and surplus > max(sample.n * bandwidth(level, sample.n), 3):
        return (
            f"At level {level:g}, {n_tied:,.0f} of {sample.n:,.0f} outcomes are tied on the fit. "
            "There is no density there, so density-based errors do not apply. Try se='boot'."
        )
    return None
