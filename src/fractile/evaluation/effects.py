"""`compare_distributions`: how the outcome's distribution differs between two settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution
from fractile.core.intake import read_target, read_weights
from fractile.core.levels import check_level, check_levels
from fractile.core.progress import show_progress
from fractile.core.text import number, table
from fractile.core.wrappers import final_model, fit_keywords, predict_distribution, prepared
from fractile.evaluation.scenarios import Rows
from fractile.models.linear import LinearQuantileRegressor

_DECILES = tuple(k / 10 for k in range(1, 10))
_FINE_LEVELS = (np.arange(500) + 0.5) / 500


@dataclass(frozen=True, repr=False)
class DistributionComparison:
    """Setting `a` less setting `b`."""

    effects: (
        pd.DataFrame
    )  # quantile, effect, std_error, and a band that holds at all levels at once
    p_value: float  # of no difference at any level
    shift_p_value: float  # of the same difference at every level
    ks_distance: float  # the largest gap between the two distribution functions
    ks_location: float  # the outcome at which it lies
    distributions: Distribution  # two rows: a and b

    def __repr__(self) -> str:
        header = ["Quantile", "a less b", "Std. error", "Band low", "Band high"]
        rows = [[f"{level:g}", *map(number, rest)] for level, *rest in self.effects.to_numpy()]
        return (
            f"{table([header, *rows])}\n\n"
            f"No difference: p = {self.p_value:.3f}. A pure shift: p = {self.shift_p_value:.3f}.\n"
            f"KS distance {self.ks_distance:.3f}, at {number(self.ks_location)}."
        )


def compare_distributions(
    model: Any,
    X: Any,
    y: ArrayLike,
    a: Mapping[Any, Any],
    b: Mapping[Any, Any],
    quantiles: ArrayLike = _DECILES,
    *,
    confidence: float = 0.95,
    n_boot: int = 500,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> DistributionComparison:
    """The difference in each quantile between two settings of the features, with a bootstrap test.

    Parameters
    ----------
    model : a fractile model, a Pipeline that ends in one, or None
        Copies are fitted to `X` and `y`, once and then `n_boot` times with random weights. None is
        `LinearQuantileRegressor`. The test is justified for linear fits, and rough for others.
    a, b : {column: value}
        Columns that are not named take their median or commonest category.
    confidence : of the band
    """
    rows, levels = Rows(X), np.unique(check_levels(quantiles))
    if not (isinstance(a, Mapping) and isinstance(b, Mapping)):
        raise TypeError("a and b must give some columns' values, as in {'treated': 1}.")
    if n_boot < 20:
        raise ValueError(f"n_boot must be at least 20, but is {n_boot}.")
    confidence, rng = check_level(confidence, "confidence"), np.random.default_rng(random_state)
    settings = rows.native(pd.concat([rows.typical(a), rows.typical(b)], ignore_index=True))
    weights = read_weights(sample_weight, rows.n_given)
    y, model = (
        read_target(y, rows.n_given, weights),
        LinearQuantileRegressor() if model is None else model,
    )

    def fit(weights: Floats | None, only: Floats | None) -> Distribution:
        copy = prepared(model, int(rng.integers(2**31 - 1)), None)
        if final_model(copy)._fits_each_level:
            final_model(copy).set_params(quantiles=only)
        copy.fit(X, y, **fit_keywords(copy, sample_weight=weights))
        return predict_distribution(copy, settings)

    def effect(factors: Floats) -> Floats:
        first, second = fit(factors * (1 if weights is None else weights), levels).quantile(levels)
        return np.asarray(first - second)

    observed = effect(np.ones(len(y)))
    # Random weights do a resample's job without copying rows, which would spoil calibration.
    refits = (effect(rng.exponential(size=len(y))) for _ in range(n_boot))
    replicates = np.array(list(show_progress(refits, n_boot, "Bootstrap")))
    p_value, errors, maxima = _sup_test(observed, replicates)
    centered = (d - d.mean(axis=-1, keepdims=True) for d in (observed, replicates))
    margins = np.quantile(maxima, confidence) * errors
    effects = {"quantile": levels, "effect": observed, "std_error": errors}
    band = {"conf_low": observed - margins, "conf_high": observed + margins}
    both = fit(weights, None)
    return DistributionComparison(
        pd.DataFrame(effects | band), p_value, _sup_test(*centered)[0], *largest_gap(both), both
    )


def largest_gap(both: Distribution) -> tuple[float, float]:
    """The Kolmogorov-Smirnov distance between the first two rows, and where it lies."""
    values = np.unique(both[:2]._finite().quantile(_FINE_LEVELS))
    first, second = both[:2].cdf(values[None])
    return float(np.abs(first - second).max()), float(values[np.abs(first - second).argmax()])


def _sup_test(observed: Floats, replicates: Floats) -> tuple[float, Floats, Floats]:
    """The p-value of the largest standardised effect, the errors, and each replicate's largest."""
    errors = replicates.std(axis=0, ddof=1)
    units = np.maximum(errors, 1e-9 * np.abs(replicates).max() + 1e-300)  # ties may leave none
    maxima = (np.abs(replicates - observed) / units).max(axis=1)
    n_as_large = np.sum(maxima >= (np.abs(observed) / units).max())
    return float((1 + n_as_large) / (1 + len(maxima))), errors, maxima
