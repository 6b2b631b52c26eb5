"""The joint covariance of the coefficients at all levels, by sandwich.

It is kept in whitened coordinates, where a year and its square do not cancel each other's digits,
as a square matrix ordered by level.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from fractile.core.arrays import Flags, Floats, Indices
from fractile.core.threads import row_blocks
from fractile.regression.sample import Sample


def sandwich(
    sample: Sample, levels: Floats, densities: list[Floats], residuals: list[Floats]
) -> tuple[Floats, Flags]:
    """H^-1 J H^-1, where H weighs rows by their density and J is the covariance of their scores.

    Also returns, for each level and term, whether it leans on a direction with no density.
    """
    weights = sample.weights
    breads, gaps = zip(*(invert(sample.gram(weights * f)) for f in densities), strict=True)
    is_unknown = np.array([sample.terms_moved_by(directions) for directions in gaps])
    if sample.clusters is None:
        return between_rows(levels, breads, sample.gram(weights * sample.sizes)), is_unknown

    influences = []
    for level, bread, residual in zip(levels, breads, residuals, strict=True):
        scores = weights * (level - (residual <= 0))
        totals = np.zeros((sample.clusters.max() + 1, sample.rank))
        for rows in sample.blocks:
            own, positions = np.unique(sample.clusters[rows], return_inverse=True)
            totals[own] += sum_by_cluster(positions, scores[rows], sample.whitened(rows))
        influences.append(totals @ bread.T)
    return between_clusters(influences), is_unknown


def from_loadings(
    sample: Sample, levels: Floats, loadings: list[Floats], residuals: list[Floats]
) -> Floats:
    """The sandwich of estimates that each row moves by its loading times its score."""
    if sample.clusters is None:
        stacked = np.hstack(loadings) * np.sqrt(sample.weights * sample.sizes)[:, None]
        return np.asarray(stacked.T @ stacked * _overlap(levels, loadings[0].shape[1]))
    influences = [
        sum_by_cluster(sample.clusters, sample.weights * (level - (residual <= 0)), loading)
        for level, loading, residual in zip(levels, loadings, residuals, strict=True)
    ]
    return between_clusters(influences)


def between_rows(levels: Floats, breads: Sequence[Floats], meat: Floats) -> Floats:
    stacked = np.vstack(breads)
    return np.asarray(stacked @ meat @ stacked.T * _overlap(levels, len(meat)))


def between_clusters(influences: list[Floats]) -> Floats:
    """Parente and Santos Silva (2016): clusters, not rows, are the independent units."""
    influence = np.hstack(influences)
    return np.asarray(influence.T @ influence * len(influence) / (len(influence) - 1))


def sum_by_cluster(clusters: Indices, weights: Floats, rows: Floats) -> Floats:
    shape, starts = (clusters.max() + 1, len(rows)), np.arange(len(rows) + 1)
    return np.asarray(scipy.sparse.csc_array((weights, clusters, starts), shape) @ rows)


def term_variances(to_terms: Floats, covariance: Floats) -> Floats:
    """(n_levels, n_terms), from a covariance in whitened coordinates."""
    own = [covariance[level, level] for level in row_blocks(len(covariance), to_terms.shape[1])]
    return np.array([np.einsum("ij,ij->i", to_terms @ block, to_terms) for block in own])


def _overlap(levels: Floats, width: int) -> Floats:
    """The covariance of a row's scores at two levels, for each pair of coefficients."""
    overlap = np.minimum.outer(levels, levels) - np.outer(levels, levels)
    return np.asarray(np.kron(overlap, np.ones((width, width))))


def invert(curvature: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse, and as columns the directions that it leaves out."""
    values, vectors = np.linalg.eigh(curvature)
    is_known = values > 1e-11 * values[-1]
    return vectors[:, is_known] / values[is_known] @ vectors[:, is_known].T, vectors[:, ~is_known]
