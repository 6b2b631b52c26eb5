"""`nonlinear_quantreg`: the quantiles of a curve, with or without random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.arrays import Flags, Floats, evenly_spaced
from fractile.core.levels import warn_if_extreme
from fractile.core.schema import list_some
from fractile.core.threads import serial_blas
from fractile.regression.bootstrap import bootstrap
from fractile.regression.covariance import from_loadings, invert, term_variances
from fractile.regression.densities import estimate_densities
from fractile.regression.formula import left_side
from fractile.regression.frames import as_frame
from fractile.regression.inference import find_obstacle
from fractile.regression.mixed import fitting
from fractile.regression.mixed.likelihood import MixedModel
from fractile.regression.nonlinear.curve import Curve, Values
from fractile.regression.nonlinear.descent import CurveProblem, Minimum, identified
from fractile.regression.nonlinear.result import NonlinearFit, NonlinearMixedFit, curved
from fractile.regression.reading import Options, Reading, read_samples
from fractile.regression.sample import Sample
from fractile.solver.exact import solve
from fractile.solver.problem import Problem

_METHODS = ("nid", "ker", "boot", "weighted-boot")
_APPROACH_ROWS = 1000


def nonlinear_quantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    start: Mapping[str, float] | None = None,
    groups: str | None = None,
    random: str | Sequence[str] = (),
    correlated: bool = True,
    se: Literal["nid", "ker", "sandwich", "boot", "weighted-boot"] | None = None,
    confidence: float = 0.95,
    n_boot: int = 200,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> NonlinearFit | NonlinearMixedFit:
    """Fit a curve to each quantile.

    Parameters
    ----------
    formula : such as "y ~ a * exp(-b * x)", "weight ~ logistic(time)" or "y ~ biexponential(time)"
        The right side is a Python expression, and may call your own functions.
    start : {parameter: value}
        It also says which names are parameters. `logistic` and `biexponential` need none.
    groups : the name of the column that has each row's cluster, or None
        Standard errors then allow for the clusters.
    random : the parameters that differ between clusters, by a normal random effect
    correlated : bool
        False holds the random effects independent of each other.
    se : {"nid", "ker", "sandwich", "boot", "weighted-boot"} or None
        By default "nid", or with random effects "sandwich".
    data, quantiles, confidence, n_boot, random_state, n_jobs
        As for `quantreg`.
    """
    random = tuple(dict.fromkeys([random] if isinstance(random, str) else random))
    methods, scope = fitting.METHODS if random else _METHODS, capture_context(1) or {}
    options = Options.check(quantiles, se or methods[0], methods, confidence, n_boot, random_state)
    if random or groups is not None:
        groups = fitting.check_groups(groups)
    if not isinstance(start or {}, Mapping):
        raise TypeError("start must name each parameter, as in start={'a': 1, 'b': 0.5}.")
    left, table = left_side(formula), as_frame(data)
    curve = Curve.read(formula.partition("~")[2], list(start or {}), table, scope)
    if unknown := [name for name in random if name not in curve.parameters]:
        raise ValueError(
            f"random has {list_some(unknown)}, not among {list_some(curve.parameters)}."
        )

    with serial_blas():
        values, complete, _ = curve.encode(table)
        is_incomplete = ~np.isin(np.arange(len(table)), complete)
        (reading,) = read_samples(
            [f"{left} ~ 1"], table, scope, n_jobs, cluster=groups, is_incomplete=is_incomplete
        )
        sample, levels = reading.sample, options.levels
        warn_if_extreme(levels, sample.n)
        used = np.searchsorted(complete, sample.rows)
        values = {name: column[used] for name, column in values.items()}
        problem, near = _pose(curve, values, sample, start or {})
        fields: dict[str, Any] = {
            "text": f"{left} ~ {curve.expression}",
            "terms": curve.parameters,
            "to_terms": np.eye(len(near)),
            "curve": curve,
            "sizes": problem.sizes,
        }
        if not random:
            minima = [problem.minimise(near, level) for level in levels]
            return _plain_fit(reading, problem, minima, options, fields)

        if not (is_identified := identified(problem.gradient(near))).all():
            raise ValueError(_unidentified(curve.parameters, is_identified))
        assert groups is not None
        assert sample.clusters is not None
        surface = curved(problem.evaluate, list(map(curve.parameters.index, random)), problem.sizes)
        model = MixedModel(
            problem.y, sample.clusters, surface, len(random), correlated, is_linear=False
        )
        # A tail's fit to all clusters is no cluster's curve, so every level starts from the middle.
        pooled = np.tile(near, (len(levels), 1))
        found = fitting.fit_mixed(model, sample, pooled, groups, random, np.eye(len(near)), options)
        report = reading.report(options, found.faults, found.cautions, len(near))
        return NonlinearMixedFit(**report, **found.fields, **fields, estimates=found.fixed)


def _pose(
    curve: Curve, values: Values, sample: Sample, start: Mapping[str, float]
) -> tuple[CurveProblem, Floats]:
    """The problem, and parameters near the middle of the data."""
    y, known = sample.data.y, {**curve.self_start(values, sample.data.y), **start}
    if missing := [name for name in curve.parameters if name not in known]:
        raise ValueError(f"start needs a value for {list_some(missing)}.")
    if len(y) < len(curve.parameters):
        raise ValueError(f"{len(y)} rows cannot identify {len(curve.parameters)} parameters.")
    first = np.array([known[name] for name in curve.parameters], np.float64)
    problem = CurveProblem(
        curve.bind(values, len(y)), y, np.where(first, abs(first), 1), sample.data.n_jobs
    )
    if not np.isfinite(problem.evaluate(list(first))).all():
        raise ValueError(
            "At the starting values, the curve is not finite in every row. Change start."
        )

    rows = evenly_spaced(len(y), _APPROACH_ROWS)
    some = curve.bind({name: column[rows] for name, column in values.items()}, len(rows))
    near = replace(problem, evaluate=some, y=y[rows]).approach(first)
    if not identified(problem.gradient(near)).all():  # it ran off to where the curve is flat
        near = first
    return replace(problem, sizes=problem.sizes_at(near)), near


def _plain_fit(
    reading: Reading,
    problem: CurveProblem,
    minima: list[Minimum],
    options: Options,
    fields: dict[str, Any],
) -> NonlinearFit:
    sample, levels, names = reading.sample, options.levels, fields["terms"]
    converged = np.array([found.converged for found in minima])
    is_sound = converged & [found.is_identified.all() for found in minima]

    def refit(drawn: Problem) -> Floats:
        refits = np.array([found.parameters for found in minima])
        for k in np.flatnonzero(is_sound):
            again = problem.minimise(refits[k], levels[k], drawn.weights)
            refits[k] = again.parameters if again.converged else np.nan
        return refits

    if options.is_bootstrap:
        covariance, faults = bootstrap(sample, refit, options)
    else:
        covariance, faults = _sandwich(sample, problem, minima, is_sound, options)
    for level, found in zip(levels, minima, strict=True):
        if not found.is_identified.all():
            faults.append(f"At {level:g}: {_unidentified(names, found.is_identified)}")
    if not converged.all():
        faults.append(
            f"At {options.listed(~converged)} the fit did not converge: the loss was still "
            "falling. Try other starting values. If a parameter is running off, the data do not "
            "reach the part of the curve that it describes."
        )
    return NonlinearFit(
        **reading.report(options, faults, (), len(names)),
        **fields,
        estimates=np.array([found.parameters for found in minima]),
        whitened_covariance=covariance,
        has_error=(term_variances(fields["to_terms"], covariance) > 0) & is_sound[:, None],
        converged=is_sound,
        loss=np.array([found.loss for found in minima]),
    )


def _sandwich(
    sample: Sample, problem: CurveProblem, minima: list[Minimum], is_sound: Flags, options: Options
) -> tuple[Floats, list[str]]:
    """That of the linear regression which the curve resembles near each minimum."""
    loadings = np.zeros((len(minima), len(problem.y), len(problem.sizes)))
    residuals, faults = np.zeros(loadings.shape[:2]), []
    for k in np.flatnonzero(is_sound):
        level, at = options.levels[k], minima[k].parameters
        line = sample.with_columns(
            problem.gradient(at), problem.y - problem.evaluate(list(at)), False
        )
        fit = solve(line.problem.at_level(level), np.zeros(line.rank)).coefficients
        residuals[k] = np.where(abs(line.data.y) > 1e-9 * abs(problem.y), line.residuals(fit), 0)
        if obstacle := find_obstacle(line, level, residuals[k], False):
            faults.append(obstacle)
            continue
        bread, gaps = invert(
            line.gram(estimate_densities(options.se, line, level, fit, residuals[k]))
        )
        loadings[k] = (
            line.whitened(slice(None)) @ bread @ line.to_terms.T * ~line.terms_moved_by(gaps)
        )
        if gaps.size:
            faults.append(
                f"At {level:g}, too few rows are near the fit for some errors. Try se='boot'."
            )
    return from_loadings(sample, options.levels, list(loadings), list(residuals)), faults


def _unidentified(names: Sequence[str], is_identified: Flags) -> str:
    return (
        f"The curve is not identified: {list_some(np.array(names)[~is_identified].tolist())} can "
        "do nothing that the other parameters cannot. Drop a parameter, or start where the curve "
        "is not flat."
    )
