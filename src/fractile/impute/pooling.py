"""Rubin's rules, for analyses of several imputed copies of a table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fractile.core.levels import check_level


def pool(
    estimates: Any,
    std_errors: Any = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Combine one analysis of each imputed table into estimates whose errors allow for the gaps.

    Give the results of `quantreg`; or estimates and their standard errors, with a row for each
    imputation. Returns a table like `QuantileFit.tidy`, with Rubin's degrees of freedom `df` and
    `missing_share`, the share of each variance that the gaps cause.
    """
    labels, confidence = pd.DataFrame(), check_level(confidence, "confidence")
    if std_errors is None:
        labels, estimates, std_errors = _from_fits(estimates)
    elif _has_terms(estimates):
        estimates = pd.DataFrame(estimates)  # which lines them up by name
        labels = pd.DataFrame({"term": estimates.columns})
        if _has_terms(std_errors):
            std_errors = pd.DataFrame(std_errors).reindex(columns=estimates.columns)
    values, errors = (np.asarray(part, np.float64) for part in (estimates, std_errors))
    if values.shape != errors.shape or values.ndim not in (1, 2) or len(values) < 2:
        raise ValueError(
            f"estimates has shape {values.shape} and std_errors {errors.shape}. Each needs a "
            "row for each of two or more imputations."
        )
    m = len(values)
    values, errors = values.reshape(m, -1), errors.reshape(m, -1)
    mean, between = values.mean(axis=0), (1 + 1 / m) * values.var(axis=0, ddof=1)
    error = np.sqrt(np.mean(errors**2, axis=0) + between)
    with np.errstate(all="ignore"):  # without gaps the degrees of freedom are infinite
        share, statistic = between / error**2, mean / error
        freedom = (m - 1) / share**2
    margin = stdtrit(freedom, (1 + confidence) / 2) * error
    return labels.assign(
        estimate=mean,
        std_error=error,
        statistic=statistic,
        p_value=2 * stdtr(freedom, -np.abs(statistic)),
        conf_low=mean - margin,
        conf_high=mean + margin,
        df=freedom,
        missing_share=share,
    )


def _has_terms(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) or isinstance(
        next(iter(values), None), pd.Series | dict
    )


def _from_fits(fits: Any) -> tuple[pd.DataFrame, Any, Any]:
    if len(fits) == 0 or not all(hasattr(fit, "tidy") for fit in fits):
        raise TypeError("pool takes results of quantreg, or else estimates and their std_errors.")
    tables = [fit.tidy() for fit in fits]
    labels = tables[0][["quantile", "term"]]
    if not all(labels.equals(table[["quantile", "term"]]) for table in tables):
        raise ValueError("The fits differ in their terms or levels. Use one formula for all.")
    return labels, [table.estimate for table in tables], [table.std_error for table in tables]
