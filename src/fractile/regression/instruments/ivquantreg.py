"""`ivquantreg`: quantile regression with instruments."""

import re
from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike
from scipy.special import chdtri

from fractile.core.arrays import Flags, Floats
from fractile.core.levels import warn_if_extreme
from fractile.core.schema import list_some
from fractile.core.threads import serial_blas
from fractile.regression.bootstrap import bootstrap
from fractile.regression.covariance import from_loadings, term_variances
from fractile.regression.inference import find_obstacle
from fractile.regression.instruments.inverse import InverseEstimator
from fractile.regression.instruments.result import InstrumentedFit
from fractile.regression.instruments.robust import profile
from fractile.regression.instruments.system import System
from fractile.regression.instruments.two_stage import TwoStageEstimator
from fractile.regression.reading import Options, read_samples
from fractile.solver.problem import Problem

_ERRORS = {"inverse": ("ker", "boot", "weighted-boot"), "two-stage": ("boot", "weighted-boot")}
_WEAK = 10
# A bracket that holds a ~. It may hold other brackets, such as a list of levels.
_INSIDE = r"((?:[^\[\]~]|\[[^\[\]~]*\])*)"
_BRACKET = re.compile(rf"\[{_INSIDE}~{_INSIDE}\]")


def ivquantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    method: Literal["inverse", "two-stage"] = "inverse",
    weights: str | ArrayLike | None = None,
    se: Literal["ker", "boot", "weighted-boot"] | None = None,
    cluster: str | ArrayLike | None = None,
    confidence: float = 0.95,
    n_boot: int = 500,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> InstrumentedFit:
    """Estimate the effects of endogenous terms on each quantile.

    Parameters
    ----------
    formula : such as "wage ~ experience + [education ~ near_college]"
        The brackets hold the endogenous terms, and after the ~ their instruments.
    method : {"inverse", "two-stage"}
        "inverse" allows the effects to differ between levels. "two-stage" is right only if they
        do not.
    se : {"ker", "boot", "weighted-boot"} or None
        By default "ker" for the inverse method, and "boot", of both stages, for the other.
    data, quantiles, weights, cluster, confidence, n_boot, random_state, n_jobs
        As for `quantreg`. The weights are sampling weights.
    """
    if method not in _ERRORS:
        raise ValueError(f"method must be 'inverse' or 'two-stage', not {method!r}.")
    methods = _ERRORS[method]
    options = Options.check(quantiles, se or methods[0], methods, confidence, n_boot, random_state)
    with serial_blas():
        structural, reduced = read_samples(
            _split(formula), data, capture_context(1), n_jobs, weights, cluster=cluster
        )
        if not (structural.formula.has_intercept and reduced.formula.has_intercept):
            raise ValueError("ivquantreg needs an intercept. Take the 0 or -1 out of the formula.")
        system, sample = System.of(structural, reduced), structural.sample
        warn_if_extreme(options.levels, sample.n)
        estimator = InverseEstimator(system) if method == "inverse" else TwoStageEstimator(system)
        fits, is_solved = _estimate(estimator, options.levels, sample.data.weights)
        covariance, has_error, faults = _infer(estimator, fits, is_solved, options)

        names = np.array(structural.formula.terms[1:])[system.is_endogenous].tolist()
        strength, parts = system.first_stage(), structural.linear_part(list(fits))
        faults += structural.redundancy() + _diagnose(names, strength, is_solved, options)
        effects = parts["estimates"][:, 1:][:, system.is_endogenous]
        parts["estimates"][~is_solved] = np.nan
        result = InstrumentedFit(
            **structural.report(options, faults),
            **parts,
            **_robust_sets(system, effects, options),
            text=formula,
            whitened_covariance=covariance,
            has_error=has_error,
            converged=is_solved,
            method=method,
            endogenous=tuple(names),
            n_instruments=system.instruments.shape[1],
            strength=strength,
        )
    result.system = system
    return result


def _split(formula: str) -> list[str]:
    """The structural formula, and the one with instruments in place of endogenous terms."""
    if not isinstance(formula, str) or len(_BRACKET.findall(formula)) != 1:
        raise ValueError(
            "The formula needs one bracket with the endogenous terms and their instruments, as in "
            f"'y ~ x + [d ~ z]', but is {formula!r}."
        )
    return [_BRACKET.sub(side, formula) for side in (r"(\1)", r"(\2)")]


def _estimate(
    estimator: InverseEstimator | TwoStageEstimator, levels: Floats, weights: Floats | None
) -> tuple[Floats, Flags]:
    """Each level's standard coefficients, and whether they solve its equations."""
    found, is_solved = zip(*(estimator.estimate(level, weights) for level in levels), strict=True)
    problem = estimator.system.structural.problem
    return np.array([problem.standard(row[None]) for row in found]), np.array(is_solved)


def _infer(
    estimator: InverseEstimator | TwoStageEstimator,
    fits: Floats,
    is_solved: Flags,
    options: Options,
) -> tuple[Floats, Flags, list[str]]:
    sample, levels = estimator.system.structural, options.levels

    def refit(problem: Problem) -> Floats:
        refits, is_found = _estimate(estimator, levels, problem.weights)
        return sample.whiten(np.where((is_found | ~is_solved)[:, None], refits, np.nan))

    residuals = [sample.residuals(fit) for fit in fits]
    pairs = list(zip(levels, residuals, strict=True))
    obstacles = [find_obstacle(sample, *pair, options.is_bootstrap) for pair in pairs]
    is_known = is_solved & [not obstacle for obstacle in obstacles]
    if options.is_bootstrap:
        covariance, faults = bootstrap(sample, refit, options)
    else:
        assert isinstance(estimator, InverseEstimator)
        loadings, nothing = [], np.zeros((len(sample.rows), sample.rank))
        for pair, is_usable in zip(pairs, is_known, strict=True):
            found = estimator.loadings(*pair) if is_usable else None
            loadings.append(nothing if found is None else found)
        covariance, faults = from_loadings(sample, levels, loadings, residuals), []
    has_error = (term_variances(sample.to_terms, covariance) > 0) & is_known[:, None]
    if (is_bare := is_known & ~has_error.any(axis=1)).any():
        faults.append(
            f"At {options.listed(is_bare)} there are no standard errors: the instruments do not "
            "move the endogenous terms among the rows near the fit."
        )
    return covariance, has_error, [*filter(None, obstacles), *faults]


def _diagnose(names: list[str], strength: Floats, is_solved: Flags, options: Options) -> list[str]:
    faults = []
    if weak := [name for name, f in zip(names, strength[:, 0], strict=True) if f < _WEAK]:
        faults.append(
            f"The instruments for {list_some(weak)} are weak (F = {strength[:, 0].min():.1f}), so "
            "estimates and standard errors can mislead. Rely on robust_sets() or robust_test()."
        )
    if not is_solved.all():
        faults.append(
            f"At {options.listed(~is_solved)} the effects are not identified: none was found that "
            "fits the instruments, which may not move the endogenous terms at that level."
        )
    return faults


def _robust_sets(system: System, effects: Floats, options: Options) -> dict[str, Any]:
    if effects.shape[1] > 1:
        return {"profiles": np.empty((len(effects), 2, 0)), "pieces": np.empty((0, 3))}
    critical = float(chdtri(system.instruments.shape[1], 1 - options.confidence))
    error, profiles, pieces = system.two_stage_least_squares()[1][0], [], []
    for level, effect in zip(options.levels, effects[:, 0], strict=True):
        found = profile(system, level, effect, error, critical)
        profiles.append([found.effects, found.statistics])
        pieces += [[level, *ends] for ends in found.pieces] or [[level, np.nan, np.nan]]
    return {"profiles": np.array(profiles), "pieces": np.array(pieces)}
