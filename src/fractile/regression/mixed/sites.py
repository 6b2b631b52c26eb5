"""Stand a Gaussian in for each row's asymmetric Laplace density (expectation propagation).

A row's *site* is exp(shift * r - precision * r² / 2) in its residual r. Its *cavity* is what all
the other rows believe of r. The site is right when, times the cavity, it has the same mean and
variance as the true density times the cavity. Both follow in closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from fractile.core.arrays import Floats

_HALF_LOG_TAU = np.log(2 * np.pi) / 2


class Sites(NamedTuple):
    precision: Floats
    shift: Floats

    def towards(self, other: "Sites", share: float) -> "Sites":
        return Sites(*(old + share * (new - old) for old, new in zip(self, other, strict=True)))


class Refined(NamedTuple):
    sites: Sites
    cavity: tuple[Floats, Floats]  # means and variances: each row's residual, had it been left out
    losses: Floats  # each row's expected pinball loss
    log_evidence: Floats  # each row's share of the log-likelihood


def refine(
    sites: Sites, residuals: Floats, variances: Floats, level: float, scale: float
) -> Refined:
    """`residuals` and `variances` are the moments under all the present sites."""
    variances = np.maximum(variances, 1e-10 * scale**2)
    rest = np.maximum(1 - sites.precision * variances, 1e-5)  # near 0 if a row alone fixes a term
    mean, variance = (residuals - sites.shift * variances) / rest, variances / rest
    sd = np.sqrt(variance)

    # The product is two truncated normals, one on each side of zero.
    slopes = np.array([[level], [1 - level]])
    reaches = np.array([mean, -mean]) / sd - slopes * sd / scale
    log_masses = log_ndtr(reaches) + reaches**2 / 2 + _HALF_LOG_TAU
    log_total = np.logaddexp(*log_masses)
    shares, at_zero = np.exp(log_masses - log_total), np.exp(-log_total)

    pull = (level - shares[1]) / scale
    curvature = np.maximum(at_zero / (sd * scale) - shares[0] * shares[1] / scale**2, 0)
    precision = curvature / np.maximum(1 - curvature * variance, 1e-9)
    refined = Sites(precision, precision * (mean - variance * pull) - pull)
    losses = sd * ((slopes * shares * reaches).sum(axis=0) + at_zero)
    log_evidence = np.log(level * (1 - level) / scale) + log_total - _HALF_LOG_TAU
    log_evidence += ((residuals - mean) ** 2 - mean**2) / (2 * variance) - np.log(rest) / 2
    return Refined(refined, (mean, variance), losses, log_evidence)
