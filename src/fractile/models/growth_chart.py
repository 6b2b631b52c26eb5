"""Centile charts."""

import itertools
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri
from sklearn.utils._param_validation import Interval, StrOptions

from fractile.core.adapted import FixedLevels
from fractile.core.arrays import Floats, Indices, require
from fractile.core.columns import Table
from fractile.core.distribution import Distribution
from fractile.core.estimator import N_JOBS, TableModel
from fractile.core.grid import TableDistribution
from fractile.core.intake import TrainingData, read_target
from fractile.core.levels import check_levels, warn_if_extreme
from fractile.core.schema import Features, Schema, list_some
from fractile.core.threads import serial_blas
from fractile.learners.centiles import Centiles, fit_centiles
from fractile.solver.fitting import Data

_MOST_CHARTS = 100


class GrowthChart(TableModel):
    """Centile curves against age that never cross, each a cubic spline.

    `X` is the ages, or a table with one column of numbers, the age. Any other columns must be
    categories, such as sex, and each combination gets its own chart. Ages outside those seen in
    training are refused.

    Parameters
    ----------
    quantiles : list of float
        The levels of the curves, and the only ones that are answered.
    monotone : bool
        Keep every curve from falling with age, as for height.
    n_knots : int or "auto"
        Interior knots, at quantiles of age. "auto" picks up to 15 by Schwarz's criterion, which
        also chooses between age and its square root.
    n_jobs : int or None
        Threads; all usable cores by default.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "quantiles": ["array-like"],
        "monotone": ["boolean"],
        "n_knots": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "n_jobs": N_JOBS,
    }
    _fits_each_level = True

    groups_: Floats  # (n_charts, n_categorical_columns): each chart's categories
    charts_: tuple[Centiles, ...]

    def __init__(
        self,
        quantiles: ArrayLike = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
        *,
        monotone: bool = False,
        n_knots: int | Literal["auto"] = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.monotone = monotone
        self.n_knots = n_knots
        self.n_jobs = n_jobs

    def assess(self, X: Any, y: ArrayLike) -> pd.DataFrame:
        """Each measurement's `centile` (0 to 100), `z_score`, and `band` between two curves.

        Between curves the z-score is interpolated. Beyond the outer ones there is only the band.
        """
        levels = self._levels()
        table = self.predict_quantiles(X, levels)
        values = read_target(np.ravel(y), len(table)) if len(table) else np.empty(0)
        n_below = np.count_nonzero(table < values[:, None], axis=1)
        is_inside = (values >= table[:, 0]) & (values <= table[:, -1])
        cell = (n_below - 1).clip(0, len(levels) - 2)
        low, high = np.take_along_axis(table, cell[:, None] + [0, 1], axis=1).T
        shares = np.divide(values - low, high - low, out=np.full(len(low), 0.5), where=high > low)
        scores = np.where(
            is_inside, np.interp(cell + shares, range(len(levels)), ndtri(levels)), np.nan
        )
        names = list(map(ordinal, levels))
        bands = [
            f"below the {names[0]}",
            *map(" to ".join, itertools.pairwise(names)),
            f"above the {names[-1]}",
        ]
        band = pd.Categorical.from_codes(
            np.where(is_inside, cell + 1, n_below), bands, ordered=True
        )
        columns = {"centile": 100 * ndtr(scores), "z_score": scores, "band": band}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame | pd.Series) else None)

    def _fit(self, data: TrainingData) -> None:
        ages, labels = _split(data.schema, data.features.matrix)
        groups, membership = np.unique(labels, axis=0, return_inverse=True)
        if len(groups) > _MOST_CHARTS:
            raise ValueError(
                f"The categories make {len(groups):,} charts. Leave out any that names a child."
            )
        levels, charts = self._levels(), []
        for k in range(len(groups)):
            rows = np.flatnonzero(membership == k)
            if np.ptp(ages[rows]) == 0:
                raise ValueError(
                    f"The chart of row {rows[0]} has only one age. At least two are needed."
                )
            warn_if_extreme(levels, len(rows))
            own = Data(ages[:, None], data.y, data.weights, False, self.n_jobs).take(rows)
            with serial_blas():
                n_knots = None if self.n_knots == "auto" else self.n_knots
                charts.append(fit_centiles(own, levels, bool(self.monotone), n_knots))
        self.groups_, self.charts_ = groups, tuple(charts)

    def _distribution(self, features: Features) -> Distribution:
        ages, charts = self._locate(features)
        levels = self._levels()
        table = np.empty((len(ages), len(levels)))
        for k in np.unique(charts):
            table[charts == k] = self.charts_[k].at(ages[charts == k])
        for row in np.flatnonzero(np.isnan(table[:, 0]))[:1]:
            youngest, oldest = self.charts_[charts[row]].ages()
            raise ValueError(
                f"Row {row} has age {ages[row]:g}, but its chart runs from {youngest:g} to "
                f"{oldest:g}. Leave out such rows."
            )
        return FixedLevels(TableDistribution(levels, table), levels)

    def _locate(self, features: Features) -> tuple[Floats, Indices]:
        """Each row's age and chart."""
        ages, labels = _split(self.schema_, features.matrix)
        matches = (labels[:, None] == self.groups_).all(axis=2)
        for row in np.flatnonzero(~matches.any(axis=1))[:1]:
            raise ValueError(f"Row {row} has a combination of categories that has no chart.")
        return ages, matches.argmax(axis=1)

    def _levels(self) -> Floats:
        if len(levels := np.unique(check_levels(self.quantiles))) < 2:  # type: ignore[arg-type]
            raise ValueError("A chart needs at least two levels, as in quantiles=[0.1, 0.5, 0.9].")
        return levels

    def _table(self, X: Any) -> Table:
        if isinstance(X, Mapping):
            return Table(pd.DataFrame({name: np.atleast_1d(values) for name, values in X.items()}))
        if np.ndim(X) < 2:
            X = X.to_frame() if getattr(X, "name", None) else np.reshape(X, (-1, 1))
        return super()._table(X)

    def _validate_state(self) -> None:
        require(self.groups_.shape == (len(self.charts_), self.n_features_in_ - 1), "charts")
        for chart in self.charts_:
            chart.validate(len(self._levels()))


def ordinal(level: float) -> str:
    number = f"{100 * level:g}"
    is_teen = number[-2:] in ("11", "12", "13")
    return number + ("th" if is_teen else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th"))


def _split(schema: Schema, matrix: Floats) -> tuple[Floats, Floats]:
    is_category = np.array(schema.is_category())
    if len(numbers := [f.name for f in schema.features if f.kind != "category"]) != 1:
        raise ValueError(
            f"X must have one column of numbers, the age, but has {list_some(numbers) or 'none'}. "
            "Make a column such as sex a category, with astype(str)."
        )
    for row, column in np.argwhere(np.isnan(matrix))[:1]:
        raise ValueError(
            f"Row {row} has a gap or an unseen category in {schema.features[column].name!r}. "
            "Leave out such rows."
        )
    return matrix[:, ~is_category][:, 0], matrix[:, is_category]
