"""`quantreg`: linear quantile regression from a formula, with inference."""

import warnings
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats
from fractile.core.intake import read_weights
from fractile.core.levels import check_level, check_levels, warn_if_extreme, weighted_quantiles
from fractile.core.loss import pinball
from fractile.core.schema import list_some
from fractile.core.threads import serial_blas
from fractile.regression.formula import Formula, apply_formula
from fractile.regression.frames import as_frame
from fractile.regression.inference import METHODS, infer
from fractile.regression.result import QuantileFit
from fractile.regression.sample import Sample, column_of
from fractile.solver.certificate import Certificate, Outcome
from fractile.solver.fitting import Data, pose, solve_levels

_FEW_CLUSTERS = 30


def quantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    weights: str | ArrayLike | None = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    se: Literal["nid", "ker", "iid", "boot", "weighted-boot", "rank"] = "nid",
    cluster: str | ArrayLike | None = None,
    confidence: float = 0.95,
    n_boot: int = 500,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> QuantileFit:
    """Fit an exact linear quantile regression at each level.

    Parameters
    ----------
    formula : such as "wage ~ education + bs(age, df=5) + region * sex"
    data : a pandas, Polars or Arrow table, or a dictionary of columns
        Rows with a gap in any variable used are dropped and counted.
    quantiles : one level or several
    weights : a column's name or values
    weight_type : {"sampling", "frequency"}
        Only the proportions of sampling weights matter. A frequency repeats its row.
    se : {"nid", "ker", "iid", "boot", "weighted-boot", "rank"}
        "iid" and "rank" assume that the errors have the same spread in every row.
    cluster : a column's name or values
        Rows with the same value may depend on each other.
    confidence : of all confidence intervals and bands
    n_boot, random_state : the bootstrap's replicates and seed
    n_jobs : threads; all usable cores by default
    """
    levels, confidence = np.unique(check_levels(quantiles)), check_level(confidence, "confidence")
    _check_options(se, weight_type, n_boot, n_jobs, is_clustered=cluster is not None)
    extras: dict[str, Any] = {"weights": weights, "cluster": cluster}
    for name, values in extras.items():
        is_labelled = isinstance(values, pd.Series) and isinstance(data, pd.DataFrame)
        if is_labelled and len(values) == len(data) and not values.index.equals(data.index):
            raise ValueError(f"{name} has another index than the table. Add it as a column.")
    with serial_blas():
        learned, sample, n_dropped, weight_unit = _read_sample(
            formula, as_frame(data), capture_context(1) or {}, weights, weight_type, cluster, n_jobs
        )
        warn_if_extreme(levels, sample.n)
        outcomes = solve_levels(sample.problem, levels)
        fits = [outcome.coefficients for outcome in outcomes]
        inference = infer(sample, levels, fits, se, confidence, n_boot, random_state)

    is_estimable = sample.is_estimable
    faults = inference.faults
    if redundant := np.array(learned.terms)[~is_estimable].tolist():
        faults.append(
            f"Not estimable, being constant or made up of earlier terms: {list_some(redundant)}."
        )
    for fault in faults:
        warnings.warn(fault, stacklevel=2)

    n_clusters = None if sample.clusters is None else int(sample.clusters.max() + 1)
    losses = np.array([outcome.loss for outcome in outcomes])
    with np.errstate(all="ignore"):  # a perfect fit has no loss
        r1 = 1 - losses / _null_losses(sample, levels)
        log_likelihood = sample.n * (np.log(levels * (1 - levels) * sample.n / losses) - 1)
    result = QuantileFit(
        formula=learned,
        quantiles=levels,
        estimates=np.vstack([sample.problem.original(fit) for fit in fits])[
            :, 1 - learned.has_intercept :
        ],
        aliases=sample.aliases(),
        to_terms=sample.to_terms,
        whitened_covariance=inference.covariance,
        has_error=inference.has_error,
        rank_intervals=inference.rank_intervals,
        se=se,
        confidence=confidence,
        n_rows=round(sample.n),
        n_dropped=n_dropped,
        n_clusters=n_clusters,
        df_residual=float(max(n_clusters - 1 if n_clusters else sample.n - sample.rank, 1)),
        certificate=Certificate.of(outcomes, weight_unit),
        r1=r1,
        aic=2 * sample.rank - 2 * log_likelihood,
        notes=(*faults, *_cautions(sample, levels, outcomes, n_clusters)),
        process=None,
    )
    result.training = sample, fits
    return result


def _check_options(
    se: str, weight_type: str, n_boot: int, n_jobs: int | None, is_clustered: bool
) -> None:
    if se not in METHODS:
        raise ValueError(f"se must be one of {METHODS}, not {se!r}.")
    if is_clustered and se in ("iid", "rank"):
        raise ValueError(f"se={se!r} assumes independent rows. With clusters use 'nid' or 'boot'.")
    if weight_type not in ("sampling", "frequency"):
        raise ValueError(f"weight_type must be 'sampling' or 'frequency', not {weight_type!r}.")
    if not isinstance(n_boot, Integral) or n_boot < 2:
        raise ValueError(f"n_boot must be a whole number of at least 2, not {n_boot!r}.")
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of threads, or None for all cores.")


def _read_sample(
    text: str,
    table: pd.DataFrame,
    scope: Any,
    weights: Any,
    weight_type: str,
    cluster: Any,
    n_jobs: int | None,
) -> tuple[Formula, Sample, int, float]:
    """Also returns the number of rows dropped, and what the user calls a weight of one."""
    if len(table) == 0:
        raise ValueError("The table is empty. At least one row is needed.")
    given = np.ones(len(table)) if weights is None else column_of(table, weights, "weights")
    labels = np.zeros(len(table)) if cluster is None else column_of(table, cluster, "cluster")
    has_gap = pd.isna(given) | pd.isna(labels)
    amounts = read_weights(np.where(has_gap, 0, given), len(table), "weights")
    assert amounts is not None
    usable = np.flatnonzero(amounts)

    # Columns that say how to weigh or group the rows are no part of a formula's `.`.
    aside = [name for name in (weights, cluster) if isinstance(name, str)]
    kept = table if len(usable) == len(table) else table.iloc[usable].reset_index(drop=True)
    formula, (X, complete), y = apply_formula(text, kept, scope, aside)
    rows = usable[complete]
    counts, sizes, unit = np.ones(len(rows)), np.ones(len(rows)), 1.0
    if weight_type == "sampling":
        unit = amounts[rows].mean()
        sizes = amounts[rows] / unit
    elif ((counts := amounts[rows]) % 1).any():
        raise ValueError(
            "Frequencies must be whole numbers. Use weight_type='sampling' for others."
        )

    clusters = None if cluster is None else pd.factorize(labels[rows])[0].astype(np.int64)
    if clusters is not None and clusters.max() == 0:
        raise ValueError("cluster has only one value. At least two clusters are needed.")
    data = Data(X, y, None if weights is None else counts * sizes, formula.has_intercept, n_jobs)
    sample = Sample(table, rows, data, pose(data, may_stay_sparse=False), counts, sizes, clusters)
    return formula, sample, int(has_gap.sum()) + len(usable) - len(rows), float(unit)


def _null_losses(sample: Sample, levels: Floats) -> Floats:
    y, weights = sample.data.y, sample.weights
    constants = weighted_quantiles(y, levels, sample.data.weights)
    return np.array([weights @ pinball(y - c, t) for c, t in zip(constants, levels, strict=True)])


def _cautions(
    sample: Sample, levels: Floats, outcomes: list[Outcome], n_clusters: int | None
) -> list[str]:
    def listed(which: Any) -> str:
        return ", ".join(f"{level:g}" for level in levels[which])

    cautions = []
    if (is_thin := sample.n * np.minimum(levels, 1 - levels) < 5 * sample.rank).any():
        cautions.append(
            f"At {listed(is_thin)}, fewer than five rows for each term lie beyond the fit, so "
            "standard errors are rough."
        )
    if (is_flat := ~np.array([outcome.is_unique for outcome in outcomes])).any():
        cautions.append(
            f"At {listed(is_flat)}, other coefficients may fit equally well, as any value between "
            "the middle two is a median. Other programs may pick those; the loss is the same."
        )
    if n_clusters and n_clusters < _FEW_CLUSTERS:
        cautions.append(f"With only {n_clusters} clusters, standard errors may be too small.")
    return cautions
