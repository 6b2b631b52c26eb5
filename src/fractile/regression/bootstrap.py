"""The bootstrap that every fit shares: refit under random weights on rows or whole clusters."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.progress import show_progress
from fractile.core.threads import run_anywhere
from fractile.regression.reading import Options
from fractile.regression.sample import Sample
from fractile.solver.fitting import for_variants
from fractile.solver.problem import Problem

# A row left out of a replicate keeps a trace of weight. That decides nothing, unless no drawn row
# speaks for some coefficient, such as that of a rare category.
_TRACE = 1e-7


def bootstrap(
    sample: Sample, refit: Callable[[Problem], Floats], options: Options
) -> tuple[Floats, list[str]]:
    """The covariance of `refit(the sample's problem, reweighted)`, and any fault.

    The weights are counts of draws with replacement, or exponential for "weighted-boot". A refit
    that fails returns NaN, and is left out.
    """
    clusters = sample.clusters
    units = sample.counts if clusters is None else np.ones(clusters.max() + 1)
    weights = sample.sizes if clusters is None else sample.weights
    are_single = bool((units == 1).all())

    def replicate(problem: Problem, rng: np.random.Generator) -> Floats:
        draws: Any
        if options.se == "weighted-boot":
            draws = rng.standard_gamma(units)
        elif are_single:
            draws = np.bincount(rng.integers(len(units), size=len(units)), minlength=len(units))
        else:
            draws = rng.multinomial(int(units.sum()), units / units.sum())
        draws = draws + _TRACE * rng.random(len(units))
        drawn = weights * (draws if clusters is None else draws[clusters])
        return refit(replace(problem, weights=drawn)).ravel()

    generators = np.random.default_rng(options.random_state).spawn(options.n_boot)
    refits = run_anywhere(
        functools.partial(replicate, replace(sample.problem, n_jobs=1)),
        generators,
        lambda: for_variants(sample.problem, replicate, generators),
    )
    replicates = np.array(list(show_progress(refits, options.n_boot, "Bootstrap")))
    kept = replicates[np.isfinite(replicates).all(axis=1)]
    fault = (
        f"{len(replicates) - len(kept):,} of {len(replicates):,} bootstrap refits did not converge "
        "or were not identified, so the standard errors may be too small."
    )
    if len(kept) < 2:
        return np.zeros((replicates.shape[1],) * 2), [fault]
    return np.atleast_2d(np.cov(kept, rowvar=False)), [fault] * (len(kept) < len(replicates))
