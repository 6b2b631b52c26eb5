"""Exact linear quantile regression."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fractile.calibration.splitting import user_splits
from fractile.core.arrays import Flags, Floats, Indices, fitted_values, require
from fractile.core.distribution import Distribution
from fractile.core.dummies import Dummies
from fractile.core.estimator import LEVELS, N_JOBS, TableModel
from fractile.core.intake import TrainingData
from fractile.core.levels import warn_if_extreme
from fractile.core.planes import GRID, Planes
from fractile.core.schema import Features, Schema, list_some
from fractile.core.threads import serial_blas
from fractile.solver.certificate import Certificate, Outcome
from fractile.solver.fitting import Data, pose, solve_levels
from fractile.solver.penalised import Penalised, cross_validate
from fractile.solver.restricted import Constraints, Fit, Restrictions, fit_restricted

_MOST_LEVELS_VALIDATED = 5


class LinearQuantileRegressor(TableModel):
    """Linear quantile regression (Koenker and Bassett 1978), solved exactly.

    This is the classical estimator: it is not calibrated, and has no penalty unless asked. For
    standard errors and tests, see `quantreg`. Each category but the commonest gets a dummy column,
    and a gap or unseen category takes its column's training mean. Sparse input stays sparse.
    Predictions are sorted, so they never cross.

    Parameters
    ----------
    quantiles : float, list of float or None
        The only levels to fit and answer. None fits 103 levels and answers any.
    fit_intercept : bool
    penalty : float or "cv"
        Strength of the lasso or elastic net on standardised columns, against the mean loss.
    l1_ratio : float
        The lasso's share of the penalty; the rest is ridge.
    cv : int, scikit-learn splitter, or a list of (train, test) rows
        Folds for penalty="cv".
    composite : bool
        Give all levels the same slopes (Zou and Yuan 2008).
    non_crossing : bool
        Fit the levels jointly, so that their planes are in order at every training row.
    constraints : (R, r) or None
        Require `R @ coef_ >= r` at each level. An extra first column of R is for the intercept.
    n_jobs : int or None
        Threads; all usable cores by default. Results do not depend on it.

    Attributes
    ----------
    coef_ : (n_terms,) if `quantiles` is one number, else (n_levels, n_terms)
    intercept_ : float or (n_levels,)
    quantiles_ : the levels that those belong to
    terms_ : the names of the columns of `coef_`
    redundant_ : the terms that depend on earlier ones and are not estimable; their `coef_` is 0
    penalty_ : the penalty used at each level
    certificate_ : the `loss`, duality `gap` and `is_unique` of each fit, by increasing level
    std_errors_ : like `coef_`, with the intercept's first; only after `fractile.distributed.fit`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "quantiles": LEVELS,
        "fit_intercept": ["boolean"],
        "penalty": [Interval(Real, 0, None, closed="left"), StrOptions({"cv"})],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "cv": ["cv_object"],
        "composite": ["boolean"],
        "non_crossing": ["boolean"],
        "constraints": [tuple, list, None],
        "n_jobs": N_JOBS,
    }

    _fits_each_level = True

    dummies_: Dummies
    planes_: Planes
    level_order_: Indices  # of the planes, as `quantiles` has them
    penalties_: Floats
    redundant_: tuple[str, ...]
    certificate_: Certificate
    errors_: Floats | None

    def __init__(
        self,
        quantiles: ArrayLike | None = None,
        *,
        fit_intercept: bool = True,
        penalty: float | Literal["cv"] = 0.0,
        l1_ratio: float = 1.0,
        cv: Any = 5,
        composite: bool = False,
        non_crossing: bool = False,
        constraints: tuple[ArrayLike, ArrayLike] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.fit_intercept = fit_intercept
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.composite = composite
        self.non_crossing = non_crossing
        self.constraints = constraints
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> Floats:
        return self.planes_.coefficients[self.level_order_, 1:]

    @property
    def intercept_(self) -> Any:
        return self.planes_.coefficients[self.level_order_, 0]

    @property
    def std_errors_(self) -> Floats:
        if self.errors_ is None:
            raise AttributeError("std_errors_ come from distributed.fit. In memory, use quantreg.")
        return self.errors_[self.level_order_]

    @property
    def quantiles_(self) -> Any:
        return self.planes_.levels[self.level_order_]

    @property
    def penalty_(self) -> Any:
        return self.penalties_[self.level_order_]

    @property
    def terms_(self) -> list[str]:
        return self.dummies_.names(self.schema_)

    def _fit(self, data: TrainingData) -> None:
        asked = self._own_levels()
        if (self.composite or self.non_crossing) and asked is None:
            raise ValueError("A joint fit needs its levels, as in quantiles=[0.1, 0.5, 0.9].")
        if self.composite and not self.fit_intercept:
            raise ValueError("With composite=True the levels differ only by their intercepts.")
        levels = self._levels()
        if asked is not None:
            warn_if_extreme(levels, len(data.y))

        dummies = Dummies.learn(data.schema, data.features, bool(self.fit_intercept))
        X = dummies.expand(data.schema, data.features)
        with serial_blas():
            rows = Data(X, data.y, data.weights, bool(self.fit_intercept), self.n_jobs)
            restrictions = Restrictions(self.composite, constraints=self._constraints(X.shape[1]))
            penalties = self._penalties(rows, levels, restrictions, data.is_kept)
            coefficients, outcomes, kept = self._solve(rows, levels, penalties, restrictions)

        self._keep(data.schema, dummies, coefficients, kept)
        self.penalties_, self.certificate_ = penalties, Certificate.of(outcomes, data.weight_unit)
        self.errors_ = None

    def _levels(self) -> Floats:
        asked = self._own_levels()
        return GRID if asked is None else np.unique(asked)

    def _keep(self, schema: Schema, dummies: Dummies, coefficients: Floats, kept: Indices) -> None:
        levels = self._levels()
        anchors = (
            np.searchsorted(levels, [0.5]) if self.quantiles is None else np.arange(len(levels))
        )
        order = np.searchsorted(levels, levels if self.quantiles is None else self.quantiles)
        self.dummies_, self.planes_ = dummies, Planes(levels, coefficients, anchors)
        self.level_order_, self.redundant_ = np.asarray(order, np.int64), ()
        if len(kept) < len(dummies.means):
            self.redundant_ = tuple(np.delete(dummies.names(schema), kept).tolist())
            warnings.warn(
                f"Not estimable, being constant or a combination of earlier columns, and set to 0: "
                f"{list_some(self.redundant_)}.",
                stacklevel=4,
            )

    def _is_plain(self) -> bool:
        return not (self.penalty or self.composite or self.non_crossing or self.constraints)

    def _solve(
        self, data: Data, levels: Floats, penalties: Floats, restrictions: Restrictions
    ) -> tuple[Floats, list[Outcome], Indices]:
        """The coefficients, their outcomes, and the columns that are not redundant."""
        if self._is_plain():
            problem = pose(data)
            outcomes = solve_levels(problem, levels)
            coefficients = np.vstack([problem.original(found.coefficients) for found in outcomes])
            return coefficients, outcomes, problem.design.kept

        penalised = Penalised.of(data, self.l1_ratio) if penalties.any() else None

        def fit(which: slice, restrictions: Restrictions, start: Floats | None) -> Fit:
            if penalised:
                return penalised.fit(levels[which], penalties[which], restrictions, start)
            return fit_restricted(data, levels[which], restrictions, start)

        planes, outcomes, start = [], [], None
        for which in (
            [slice(None)] if self.composite else [slice(k, k + 1) for k in range(len(levels))]
        ):
            last = fit(which, restrictions, start)
            planes.append(start := last.coefficients)
            outcomes.append(Outcome.of(last.solution))
        coefficients = np.vstack(planes)
        if self.non_crossing and _cross(data.X, coefficients):
            last = fit(slice(None), restrictions._replace(ordered=True), coefficients)
            coefficients, outcomes = last.coefficients, [Outcome.of(last.solution)]
        return (
            coefficients,
            outcomes,
            np.arange(data.X.shape[1]) if penalised else last.problem.design.kept,
        )

    def _penalties(
        self, data: Data, levels: Floats, restrictions: Restrictions, is_kept: Flags
    ) -> Floats:
        if self.penalty != "cv":
            return np.full(len(levels), float(self.penalty))
        splits = self._splits(data.y, is_kept)

        def choose(levels: Floats) -> float:
            return cross_validate(data, levels, self.l1_ratio, restrictions, splits)

        if self.composite:
            return np.full(len(levels), choose(levels))
        # The right penalty grows with the noise in a level's duals, and otherwise changes slowly.
        tried = (
            levels
            if len(levels) <= _MOST_LEVELS_VALIDATED
            else np.quantile(levels, [0.1, 0.5, 0.9])
        )
        relative = [
            np.log(choose(level) / np.sqrt(level * (1 - level)))[0] for level in tried[:, None]
        ]
        return np.asarray(
            np.exp(np.interp(levels, tried, relative)) * np.sqrt(levels * (1 - levels))
        )

    def _splits(self, y: Floats, is_kept: Flags) -> list[tuple[Indices, Indices]]:
        if isinstance(self.cv, int):
            return list(KFold(self.cv, shuffle=True, random_state=0).split(y))
        return user_splits(self.cv, is_kept, y)

    def _constraints(self, n_terms: int) -> Constraints | None:
        if self.constraints is None:
            return None
        if len(self.constraints) != 2:
            raise ValueError("constraints must be a pair (R, r), meaning R @ coef_ >= r.")
        rows = np.array(self.constraints[0], np.float64, ndmin=2)
        bounds = np.asarray(self.constraints[1], np.float64)
        widths = (n_terms, n_terms + 1) if self.fit_intercept else (n_terms,)
        if rows.ndim > 2 or rows.shape[1] not in widths or bounds.shape not in ((), (len(rows),)):
            raise ValueError(
                f"constraints has R of shape {rows.shape} and r of shape {bounds.shape}. R needs a "
                f"column for each of the {n_terms} terms, and r a value for each row of R."
            )
        if not (np.isfinite(rows).all() and np.isfinite(bounds).all()):
            raise ValueError("constraints must be finite. Leave out a row that has no bound.")
        rows = np.pad(rows, [(0, 0), (n_terms + 1 - rows.shape[1], 0)])
        return Constraints(rows, np.broadcast_to(bounds, len(rows)))

    def _distribution(self, features: Features) -> Distribution:
        return self.planes_.predict(self.dummies_.expand(self.schema_, features))

    def _validate_state(self) -> None:
        self.dummies_.validate(self.schema_)
        self.planes_.validate(len(self.dummies_.means))
        require(np.isin(self.level_order_, range(len(self.planes_.levels))).all(), "levels")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _cross(X: Any, coefficients: Floats) -> bool:
    return any((fitted_values(X, gap) < 0).any() for gap in np.diff(coefficients, axis=0))
