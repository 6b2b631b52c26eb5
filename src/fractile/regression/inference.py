"""Choose and run the method for standard errors, and say where it does not apply."""

from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Flags, Floats
from fractile.regression.bootstrap import bootstrap
from fractile.regression.covariance import sandwich, term_variances
from fractile.regression.densities import bandwidth, estimate_densities
from fractile.regression.ranks import rank_intervals
from fractile.regression.reading import Options
from fractile.regression.sample import Sample
from fractile.solver.exact import solve
from fractile.solver.problem import Problem

METHODS = ("nid", "ker", "iid", "boot", "weighted-boot", "rank")


class Inference(NamedTuple):
    covariance: Floats  # in whitened coordinates
    has_error: Flags  # (n_levels, n_terms)
    rank_intervals: Floats | None
    faults: list[str]  # why some errors are missing


def infer(sample: Sample, fits: list[Floats], options: Options) -> Inference:
    levels, se, is_bootstrap = options.levels, options.se, options.is_bootstrap
    residuals = [sample.residuals(fit) for fit in fits]
    obstacles = [
        find_obstacle(sample, *at, is_bootstrap) for at in zip(levels, residuals, strict=True)
    ]
    faults = [obstacle for obstacle in obstacles if obstacle]

    if is_bootstrap:

        def refit(problem: Problem) -> Floats:
            pairs = zip(levels, fits, strict=True)
            return sample.whiten([solve(problem.at_level(t), fit).coefficients for t, fit in pairs])

        covariance = bootstrap(sample, refit, options)[0]
        is_unknown = np.zeros((len(levels), len(sample.to_terms)), bool)
    else:
        densities = [
            np.zeros(len(residual))
            if obstacle
            else estimate_densities(se, sample, level, fit, residual)
            for level, fit, residual, obstacle in zip(
                levels, fits, residuals, obstacles, strict=True
            )
        ]
        covariance, is_unknown = sandwich(sample, levels, densities, residuals)

    if se not in ("nid", "iid", "rank"):  # "nid" finds no density there, and "iid" borrows one
        is_unknown |= _rests_on_one_row(sample, residuals[0])
    spreads = term_variances(sample.to_terms, covariance)
    rounding = 1e-12 * sample.problem.typical_target * np.linalg.norm(sample.to_terms, axis=1)
    is_unknown |= np.sqrt(spreads.clip(0)) <= rounding
    could_have = np.outer([not obstacle for obstacle in obstacles], sample.is_estimable)
    has_error = could_have & ~is_unknown
    if (could_have & is_unknown).any():
        faults.append(
            "Some terms have no standard error, because too few rows vary near the fit, as with a "
            "very rare category or heavy ties. Merge rare categories, or try another se."
        )

    intervals = None
    if se == "rank":
        pairs = zip(levels, fits, strict=True)
        intervals = np.array([rank_intervals(sample, *pair, options.confidence) for pair in pairs])
    return Inference(covariance, has_error, intervals, faults)


def _rests_on_one_row(sample: Sample, residuals: Floats) -> Flags:
    """Every fit passes through a row that alone speaks for a term, so nothing shows its noise."""
    tied = np.flatnonzero(residuals == 0)
    rows = sample.whitened(tied[: 20 * sample.rank + 1000])
    directions = np.linalg.solve(sample.gram(sample.counts), rows.T)
    directions = directions[:, np.einsum("ij,ji->i", rows, directions) > 1 - 1e-9]
    return sample.terms_moved_by(directions / np.linalg.norm(directions, axis=0))


def find_obstacle(
    sample: Sample, level: float, residuals: Floats, is_bootstrap: bool
) -> str | None:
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
