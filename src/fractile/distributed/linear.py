"""`LinearQuantileRegressor` on partitions."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats
from fractile.core.dummies import Dummies
from fractile.core.levels import warn_if_extreme
from fractile.distributed.census import Census
from fractile.distributed.exact import pilot_size, solve_partitions
from fractile.distributed.partitions import lottery, scan
from fractile.models.linear import LinearQuantileRegressor
from fractile.regression.covariance import term_variances
from fractile.solver.certificate import Certificate
from fractile.solver.fitting import Data


def fit_linear(model: LinearQuantileRegressor, client: Any, frame: Any, census: Census) -> None:
    schema, levels, intercept = census.schema, model._levels(), bool(model.fit_intercept)
    if model.quantiles is not None:
        warn_if_extreme(levels, census.n_rows)
    width = sum(max(size, 1) for size in schema.n_categories())
    share = pilot_size(census.n_rows, width) / census.n_rows
    draw = functools.partial(_draw, census, share)
    samples, sums, n_present = zip(*scan(client, frame, draw, "Sampling"), strict=True)
    means = np.sum(sums, 0) / np.sum(n_present, 0).clip(1)
    dummies = Dummies.of_tallies(schema, means, census.counts, intercept)

    encode = functools.partial(_encode, census, dummies)
    sample = encode(pd.concat([part for part in samples if len(part)]))._replace(
        n_jobs=model.n_jobs
    )
    found = solve_partitions(client, frame, encode, sample, share, census.n_rows, levels)

    problem = found.pilot.problem
    coefficients = np.vstack([problem.original(outcome.coefficients) for outcome in found.outcomes])
    model._keep(schema, dummies, coefficients, problem.design.kept)
    variances = np.where(
        found.has_error, term_variances(found.pilot.to_terms, found.covariance), np.nan
    )
    model.errors_ = np.pad(np.sqrt(variances), [(0, 0), (1 - intercept, 0)], constant_values=np.nan)
    model.penalties_ = np.zeros(len(levels))
    model.certificate_ = Certificate.of(found.outcomes, census.weight_unit)


def _draw(
    census: Census, share: float, part: pd.DataFrame, number: int
) -> tuple[pd.DataFrame, Floats, Floats]:
    """A sample, and each column's sum and count of values."""
    data, rows = census.read(part)
    sums, n_present = data.features.totals.copy(), np.full(len(census.schema.features), len(rows))
    for j in np.flatnonzero(np.isnan(sums)):
        values = data.features.matrix[:, j]
        sums[j], n_present[j] = np.nansum(values), np.count_nonzero(~np.isnan(values))
    return part.iloc[rows[lottery(0, number, len(rows)) < share]], sums, n_present


def _encode(census: Census, dummies: Dummies, part: pd.DataFrame) -> Data:
    data = census.read(part)[0]
    X = dummies.expand(census.schema, data.features)
    return Data(X, data.y, data.weights, dummies.has_baseline, 1)
