"""`quantreg`: linear quantile regression from a formula, with inference."""

from typing import Any, Literal, TypeVar

import numpy as np
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats
from fractile.core.levels import warn_if_extreme, weighted_quantiles
from fractile.core.loss import pinball
from fractile.core.threads import serial_blas
from fractile.regression.inference import METHODS, infer
from fractile.regression.linear_fit import LinearFit
from fractile.regression.reading import Options, Reading, read_samples
from fractile.regression.sample import Sample
from fractile.solver.certificate import Certificate
from fractile.solver.fitting import solve_levels

Fit = TypeVar("Fit", bound=LinearFit)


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
) -> LinearFit:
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
    options = Options.check(quantiles, se, METHODS, confidence, n_boot, random_state)
    with serial_blas():
        (reading,) = read_samples(
            [formula], data, capture_context(1), n_jobs, weights, weight_type, cluster
        )
        return fit_linear(LinearFit, reading, options)


def fit_linear(kind: type[Fit], reading: Reading, options: Options, **more: Any) -> Fit:
    sample, levels = reading.sample, options.levels
    if sample.clusters is not None and options.se in ("iid", "rank"):
        raise ValueError(
            f"se={options.se!r} assumes independent rows. With clusters use 'nid' or 'boot'."
        )
    warn_if_extreme(levels, sample.n)
    outcomes = solve_levels(sample.problem, levels)
    fits = [outcome.coefficients for outcome in outcomes]
    inference = infer(sample, fits, options)

    losses = np.array([outcome.loss for outcome in outcomes])
    with np.errstate(all="ignore"):  # a perfect fit has no loss
        r1 = 1 - losses / _null_losses(sample, levels)
        log_likelihood = sample.n * (np.log(levels * (1 - levels) * sample.n / losses) - 1)
    cautions = []
    if (is_flat := ~np.array([outcome.is_unique for outcome in outcomes])).any():
        cautions.append(
            f"At {options.listed(is_flat)}, other coefficients may fit equally well, as any value "
            "between the middle two is a median. Other programs may pick those, at the same loss."
        )
    result = kind(
        **reading.report(options, inference.faults + reading.redundancy(), cautions),
        **reading.linear_part(fits) | more,
        text=reading.formula.text,
        whitened_covariance=inference.covariance,
        has_error=inference.has_error,
        converged=np.ones(len(levels), bool),
        rank_intervals=inference.rank_intervals,
        certificate=Certificate.of(outcomes, reading.weight_unit),
        r1=r1,
        aic=2 * sample.rank - 2 * log_likelihood,
        process=None,
    )
    result.training = sample, fits
    return result


def _null_losses(sample: Sample, levels: Floats) -> Floats:
    y, weights = sample.data.y, sample.weights
    constants = weighted_quantiles(y, levels, sample.data.weights)
    return np.array([weights @ pinball(y - c, t) for c, t in zip(constants, levels, strict=True)])
