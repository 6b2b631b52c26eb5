"""Solve the linear mixed model that Gaussian sites make of the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.regression.covariance import sum_by_cluster
from fractile.regression.mixed.sites import Sites

# From `Posterior.spreads` to half the gradient of each row's variance, in the columns of [Z, X].
Bend = Callable[[Floats], Floats]


class Posterior(NamedTuple):
    """Random effects are in units in which their prior is standard normal."""

    step: Floats  # (p,): of the fixed effects
    covariance: Floats  # (p, p): of those
    effects: Floats  # (n_clusters, q)
    spreads: Floats  # (n_clusters, q, q): their covariances, given the fixed effects
    couplings: Floats  # (n_clusters, q, p): how far they fall as the fixed effects rise
    information: Floats  # (n_clusters, q, q): the share of their prior variance that is explained
    scores: Floats  # (n_clusters, p): each cluster's pull on the fixed effects
    residuals: Floats
    variances: Floats  # of the residuals

    def log_volume(self) -> float:
        """What integrating over all the effects adds to the log-likelihood."""
        determinants = np.linalg.slogdet(self.spreads)[1].sum()
        determinants += np.linalg.slogdet(2 * np.pi * self.covariance)[1]
        return float(determinants - np.sum(self.effects**2)) / 2


def solve_posterior(
    targets: Floats,
    X: Floats,
    Z: Floats,
    clusters: Indices,
    copies: Floats,
    sites: Sites,
    bend: Bend | None,
) -> Posterior:
    """The residuals are `targets - X @ step - Z @ effects`. A cluster counts `copies` times."""
    (_, p), q, precision = X.shape, Z.shape[1], sites.precision
    pulls = precision * targets - sites.shift
    both = np.hstack([Z, X])
    sums = np.stack([sum_by_cluster(clusters, precision * z, both) for z in Z.T], axis=1)
    spreads: Any = np.linalg.inv(sums[..., :q] + np.eye(q))
    couplings = spreads @ sums[..., q:]
    totals = sum_by_cluster(clusters, pulls, both)
    drag = sum_by_cluster(clusters, precision, bend(spreads)) if bend else np.zeros(totals.shape)
    totals -= drag
    alone = np.einsum("gij,gj->gi", spreads, totals[:, :q])

    counted = (sums[..., q:] * copies[:, None, None]).reshape(-1, p).T
    weighted = X.T * (copies[clusters] * precision)
    covariance: Any = np.linalg.inv(weighted @ X - counted @ couplings.reshape(-1, p))
    step = covariance @ (copies @ totals[:, q:] - counted @ alone.ravel())
    effects = alone - couplings @ step

    net, variances = within_clusters(X, Z, clusters, couplings, spreads)
    variances += np.einsum("ij,ij->i", net @ covariance, net)
    residuals = targets - X @ step - np.einsum("ij,ij->i", Z, effects[clusters])
    scores = sum_by_cluster(clusters, precision * residuals - sites.shift, X) - drag[:, q:]
    information = np.eye(q) - spreads - couplings @ covariance @ couplings.mT
    return Posterior(
        step, covariance, effects, spreads, couplings, information, scores, residuals, variances
    )


def within_clusters(
    X: Floats, Z: Floats, clusters: Indices, couplings: Floats, spreads: Floats
) -> tuple[Floats, Floats]:
    """How a fitted value moves with the fixed effects once its cluster's effects have followed,
    and the variance that those effects add."""
    net, variances = X.copy(), np.zeros(len(X))
    for k, z in enumerate(Z.T):
        net -= z[:, None] * couplings[clusters, k]
        variances += z * np.einsum("ij,ij->i", spreads[clusters, k], Z)
    return net, variances
