"""Fit a mixed model at each level, with standard errors. Linear and nonlinear ones share this."""

from typing import Any, NamedTuple

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.columns import as_labels
from fractile.regression.bootstrap import bootstrap
from fractile.regression.covariance import between_clusters, term_variances
from fractile.regression.mixed.effects import LevelEffects, RandomEffects
from fractile.regression.mixed.likelihood import Maximum, MixedModel
from fractile.regression.reading import Options
from fractile.regression.sample import Sample
from fractile.solver.problem import Problem, SolverError

METHODS = ("sandwich", "boot", "weighted-boot")


class MixedEstimates(NamedTuple):
    fixed: Floats  # (n_levels, p)
    fields: dict[str, Any]  # of a `MixedFit`
    faults: list[str]
    cautions: list[str]


def fit_mixed(
    model: MixedModel,
    sample: Sample,
    pooled: Floats,
    groups: str,
    names: tuple[str, ...],
    to_terms: Floats,
    options: Options,
) -> MixedEstimates:
    """`pooled` has each level's fixed effects from a fit that ignores the clusters."""
    levels, firsts = options.levels, np.unique(model.clusters, return_index=True)[1]
    if len(model.y) <= len(firsts) * len(names):
        raise ValueError(
            f"The model is not identified: {len(model.y):,} rows cannot tell "
            f"{len(firsts) * len(names):,} random effects from noise. Use fewer for each cluster, "
            "or larger clusters."
        )
    found = [_maximise(model, fixed, level) for fixed, level in zip(pooled, levels, strict=True)]
    converged = np.array([maximum.converged for maximum in found])

    def refit(problem: Problem) -> Floats:
        assert problem.weights is not None
        refits = np.array([maximum.state.fixed for maximum in found])
        for k in np.flatnonzero(converged):
            again = model.maximise(found[k].state, levels[k], problem.weights[firsts])
            refits[k] = again.state.fixed if again and again.converged else np.nan
        return refits

    if options.is_bootstrap:
        covariance, faults = bootstrap(sample, refit, options)
    else:
        influences = [own.posterior.scores @ own.posterior.covariance for own in found]
        covariance, faults = between_clusters(influences), []
    if not converged.all():
        faults.append(
            f"At {options.listed(~converged)} the fit did not converge, so it has no standard "
            "errors. The data may be too few for these random effects: use fewer, or "
            "correlated=False."
        )
    positions, labels = as_labels(sample.column(groups, "groups"))
    effects = (LevelEffects.of(model, *pair) for pair in zip(found, levels, strict=True))
    fields = {
        "random": RandomEffects(
            groups, tuple(labels[j] for j in positions[firsts]), names, tuple(effects)
        ),
        "whitened_covariance": covariance,
        "has_error": (term_variances(to_terms, covariance) > 0) & converged[:, None],
        "converged": converged,
    }
    cautions = []
    size = len(model.y) / len(firsts)
    if (
        is_sparse := (size * np.minimum(levels, 1 - levels) < 2) & (np.abs(levels - 0.5) > 0.1)
    ).any():
        cautions.append(
            f"At {options.listed(is_sparse)}, a cluster has under two rows beyond its quantile. "
            "The coefficients then lean towards the median's, and their intervals cover too little."
        )
    if (is_singular := np.array([_is_singular(maximum) for maximum in found])).any():
        cautions.append(
            f"At {options.listed(is_singular)}, a random effect has no variance or is a mix of the "
            "others. Fewer would fit as well."
        )
    return MixedEstimates(np.array([m.state.fixed for m in found]), fields, faults, cautions)


def check_groups(groups: object) -> str:
    if not isinstance(groups, str):
        raise TypeError("groups must be the name of the column that has each row's cluster.")
    return groups


def _maximise(model: MixedModel, pooled: Floats, level: float) -> Maximum:
    start = model.start(pooled, level)
    if start is None or (found := model.maximise(start, level)) is None:
        raise SolverError(
            f"At level {level:g} the model is not identified: the rows lie exactly on the fit, or "
            "a random effect changes no fitted value. Use fewer random effects."
        )
    return found


def _is_singular(found: Maximum) -> bool:
    return bool(np.linalg.eigvalsh(found.posterior.information.mean(axis=0))[0] < 5e-3)
