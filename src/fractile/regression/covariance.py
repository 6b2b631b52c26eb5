"""The joint covariance of the coefficients at all levels, by sandwich or by bootstrap.

Both work in whitened coordinates, where a year and its square do not cancel each other's digits,
and return a square matrix ordered by level.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from fractile.core.arrays import Flags, Floats
from fractile.core.progress import show_progress
from fractile.core.threads import row_blocks
from fractile.regression.sample import Sample
from fractile.solver.exact import solve
from fractile.solver.fitting import for_variants
from fractile.solver.problem import Problem

# A row left out of a replicate keeps a trace of weight. That decides nothing, unless no drawn row
# speaks for some coefficient, such as that of a rare category.
_TRACE = 1e-7


def sandwich(
    sample: Sample, levels: Floats, densities: list[Floats], residuals: list[Floats]
) -> tuple[Floats, Flags]:
    """H^-1 J H^-1, where H weighs rows by their density and J is the covariance of their scores.

    Also returns, for each level and term, whether it leans on a direction with no density.
    """
    weights = sample.weights
    breads, gaps = zip(*(_invert(sample.gram(weights * f)) for f in densities), strict=True)
    is_unknown = np.array([sample.terms_moved_by(directions) for directions in gaps])
    if sample.clusters is None:
        overlap = np.minimum.outer(levels, levels) - np.outer(levels, levels)
        stacked, meat = np.vstack(breads), sample.gram(weights * sample.sizes)
        return stacked @ meat @ stacked.T * np.kron(overlap, np.ones_like(meat)), is_unknown

    # Parente and Santos Silva (2016): clusters, not rows, are the independent units.
    n_clusters, influences = sample.clusters.max() + 1, []
    for level, bread, residual in zip(levels, breads, residuals, strict=True):
        scores, totals = weights * (level - (residual <= 0)), np.zeros((n_clusters, sample.rank))
        for rows in sample.blocks:
            own, positions = np.unique(sample.clusters[rows], return_inverse=True)
            members = scipy.sparse.csr_array((scores[rows], (positions, np.arange(len(positions)))))
            totals[own] += members @ sample.whitened(rows)
        influences.append(totals @ bread.T)
    influence = np.hstack(influences)
    return np.asarray(influence.T @ influence * n_clusters / (n_clusters - 1)), is_unknown


def bootstrap(
    sample: Sample, levels: Floats, fits: list[Floats], is_weighted: bool, n_draws: int, seed: Any
) -> Floats:
    """Refit under random weights: counts of draws with replacement, or exponential ones."""
    clusters = sample.clusters
    units = sample.counts if clusters is None else np.ones(clusters.max() + 1)
    weights = sample.sizes if clusters is None else sample.weights
    are_single = bool((units == 1).all())

    def replicate(problem: Problem, rng: np.random.Generator) -> Floats:
        draws: Any
        if is_weighted:
            draws = rng.standard_gamma(units)
        elif are_single:
            draws = np.bincount(rng.integers(len(units), size=len(units)), minlength=len(units))
        else:
            draws = rng.multinomial(int(units.sum()), units / units.sum())
        draws = draws + _TRACE * rng.random(len(units))
        problem = replace(
            problem, weights=weights * (draws if clusters is None else draws[clusters])
        )
        refits = [
            solve(problem.at_level(t), fit).coefficients
            for t, fit in zip(levels, fits, strict=True)
        ]
        return np.array(refits)

    generators = np.random.default_rng(seed).spawn(n_draws)
    replicates = show_progress(
        for_variants(sample.problem, replicate, generators), n_draws, "Bootstrap"
    )
    shifts = (np.array(list(replicates)) - fits) @ np.linalg.inv(sample.problem.whitening).T
    return np.atleast_2d(np.cov(shifts.reshape(n_draws, -1), rowvar=False))


def term_variances(to_terms: Floats, covariance: Floats) -> Floats:
    """(n_levels, n_terms), from a covariance in whitened coordinates."""
    own = [covariance[level, level] for level in row_blocks(len(covariance), to_terms.shape[1])]
    return np.array([np.einsum("ij,ij->i", to_terms @ block, to_terms) for block in own])


def _invert(curvature: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse, and as columns the directions that it leaves out."""
    values, vectors = np.linalg.eigh(curvature)
    is_known = values > 1e-11 * values[-1]
    return vectors[:, is_known] / values[is_known] @ vectors[:, is_known].T, vectors[:, ~is_known]
