"""`mixed_quantreg`: linear quantile regression with random effects."""

from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.levels import warn_if_extreme
from fractile.core.schema import list_some
from fractile.core.threads import serial_blas
from fractile.regression.formula import left_side, with_intercept
from fractile.regression.mixed.fitting import METHODS, check_groups, fit_mixed
from fractile.regression.mixed.likelihood import MixedModel
from fractile.regression.mixed.result import LinearMixedFit, plane
from fractile.regression.reading import Options, read_samples
from fractile.solver.design import dense_rows
from fractile.solver.fitting import solve_levels


def mixed_quantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    groups: str,
    random: str = "1",
    correlated: bool = True,
    se: Literal["sandwich", "boot", "weighted-boot"] = "sandwich",
    confidence: float = 0.95,
    n_boot: int = 200,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> LinearMixedFit:
    """Fit the quantiles within clusters, each of which has its own normal random effects.

    Parameters
    ----------
    formula : the fixed effects, such as "distance ~ age + sex"
    groups : the name of the column that has each row's cluster
    random : the terms that differ between clusters
        "1" is an intercept, "age" an intercept and a slope, and "0 + age" a slope alone.
    correlated : bool
        False holds the random effects independent of each other.
    se : {"sandwich", "boot", "weighted-boot"}
        All take whole clusters as the independent units.
    data, quantiles, confidence, n_boot, random_state, n_jobs
        As for `quantreg`.
    """
    options = Options.check(quantiles, se, METHODS, confidence, n_boot, random_state)
    if not isinstance(random, str) or "|" in random:
        raise ValueError("Give the random terms as text without a |, as in random='age'.")
    with serial_blas():
        texts = [formula, f"{left_side(formula)} ~ {random.strip().removeprefix('~')}"]
        reading, varying = read_samples(
            texts, data, capture_context(1), n_jobs, cluster=check_groups(groups)
        )
        sample, problem, names = reading.sample, reading.sample.problem, varying.formula.terms
        if varying.sample.rank < len(names):
            raise ValueError(
                f"The random terms {list_some(names)} are not identified: one is constant, or made "
                "up of the others. Drop it."
            )
        warn_if_extreme(options.levels, sample.n)
        Z = with_intercept(
            dense_rows(varying.sample.data.X, slice(None)), varying.formula.has_intercept
        )
        assert sample.clusters is not None
        surface = plane(sample.whitened(slice(None)), Z)
        model = MixedModel(
            problem.y, sample.clusters, surface, len(names), correlated, is_linear=True
        )
        pooled = sample.whiten([fit.coefficients for fit in solve_levels(problem, options.levels)])
        found = fit_mixed(model, sample, pooled, groups, names, sample.to_terms, options)
        return LinearMixedFit(
            **reading.report(options, found.faults + reading.redundancy(), found.cautions),
            **reading.linear_part(found.fixed @ problem.whitening.T),
            **found.fields,
            text=formula,
            random_formula=varying.formula,
        )
