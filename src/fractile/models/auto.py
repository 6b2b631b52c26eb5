"""Try several models, and blend those that earn a place."""

import importlib.util
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from fractile.calibration.folds import Folds
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, evenly_spaced, require
from fractile.core.blending import blend_weights
from fractile.core.deadlines import time_limit
from fractile.core.grid import KNOTS, table_of
from fractile.core.intake import TrainingData
from fractile.core.loss import mean_pinball
from fractile.core.schema import Features
from fractile.core.wrappers import final_model
from fractile.models.boosted import BoostedQuantileRegressor
from fractile.models.cross_fitted import CrossFittedModel
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.inner import Inner, fit_and_judge
from fractile.models.neighbors import NeighborsQuantileRegressor
from fractile.models.neural import NeuralQuantileRegressor
from fractile.models.per_quantile import PerQuantileRegressor
from fractile.models.residual import ResidualQuantileRegressor

_SCORED = slice(3, -3, 2)  # the knots 0.05, 0.10, ..., 0.95
_BLEND_ROWS = 8_000
_LEAST_GAIN = 0.001


@dataclass(frozen=True)
class Entry:
    """A line of the leaderboard."""

    model: str
    pinball: float | None
    weight: float
    seconds: float | None
    note: str = ""


class AutoQuantileRegressor(CrossFittedModel):
    """Fit several models on the same folds, and average the quantiles of the best.

    The weights minimise out-of-fold pinball loss, and the blend is then calibrated. The candidates
    are, in order: boosted, neural (if JAX is installed), forest, residual (ridge with a forest),
    neighbours and per-quantile.

    Parameters
    ----------
    time_budget : float or None
        Seconds. Boosters and networks stop training when their time is up, and a candidate is
        skipped if it is unlikely to finish. Results then depend on the machine; None tries all.
    models : {name: model} or None
        Your own candidates, in the order to try them. The first is always tried.
    cv, calibrate, allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`.

    Attributes
    ----------
    leaderboard_ : a data frame of each candidate's out-of-fold loss, weight in the blend, and time
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CrossFittedModel._parameter_constraints | {
        "time_budget": [Interval(Real, 0, None, closed="neither"), None],
        "models": [Mapping, None],
    }

    members_: tuple[Inner, ...]
    shares_: Floats
    entries_: tuple[Entry, ...]

    def __init__(
        self,
        time_budget: float | None = 60.0,
        *,
        models: Mapping[str, Any] | None = None,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.time_budget = time_budget
        self.models = models
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def leaderboard_(self) -> pd.DataFrame:
        board = pd.DataFrame(self.entries_).set_index("model")
        return board.sort_values("pinball", kind="stable")

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        start, budget = time.monotonic(), self.time_budget or np.inf
        tried: dict[str, tuple[Inner, HeldOut, float]] = {}
        skipped = []
        for name, model, cost in self._candidates(data):
            began = time.monotonic()
            first_seconds = next((seconds for *_, seconds in tried.values()), 0)
            if isinstance(model, str) or (tried and began + cost * first_seconds > start + budget):
                why = model if isinstance(model, str) else "skipped for time"
                skipped.append(Entry(name, None, 0.0, None, why))
                continue
            with time_limit(0.7 * (start + budget - began)):
                tried[name] = *fit_and_judge(model, data, folds), time.monotonic() - began

        members, held_out, seconds = zip(*tried.values(), strict=True)
        tables, second_tables = map(np.array, zip(*held_out, strict=True))
        y, weights = data.y[folds.judged], data.full_weights()[folds.judged]
        some = evenly_spaced(len(y), _BLEND_ROWS)
        errors = y[some, None] - tables[:, some, _SCORED]
        shares = blend_weights(errors, KNOTS[_SCORED], weights[some], _LEAST_GAIN)
        blend = HeldOut(_weighted_sum(shares, tables), _weighted_sum(shares, second_tables))

        def entry(name: str, table: Floats, share: float, seconds: float) -> Entry:
            loss = mean_pinball(y, table[:, _SCORED], KNOTS[_SCORED], weights)
            return Entry(name, loss, float(share), seconds)

        self.members_ = tuple(m for m, share in zip(members, shares, strict=True) if share)
        self.shares_ = shares[shares > 0]
        overall = entry("blend", blend.table, 1, time.monotonic() - start)
        self.entries_ = (overall, *map(entry, tried, tables, shares, seconds), *skipped)
        return blend

    def _candidates(self, data: TrainingData) -> Iterator[tuple[str, Any, float]]:
        """Each with its rough cost as a multiple of the first's; or else why it is not tried."""
        if self.models is not None:
            if any(isinstance(model, str) for model in self.models.values()):
                raise TypeError(
                    "models takes estimators, as in {'trees': ForestQuantileRegressor()}."
                )
            own_levels = [final_model(model)._own_levels() for model in self.models.values()]
            if not own_levels or any(levels is not None for levels in own_levels):
                raise ValueError("models needs at least one model, and none may have `quantiles`.")
            yield from ((str(name), model, 0) for name, model in self.models.items())
            return
        bound: dict[str, Any] = {"allow_negative": self.allow_negative}
        n_rows, n_terms = len(data.y), sum(n or 1 for n in data.schema.n_categories())
        has_jax = all(map(importlib.util.find_spec, ("jax", "optax")))
        yield "boosted", BoostedQuantileRegressor(**bound), 1
        yield "neural", NeuralQuantileRegressor(**bound) if has_jax else "needs jax and optax", 1
        yield "forest", ForestQuantileRegressor(), 1
        yield "residual", ResidualQuantileRegressor(**bound) if n_terms <= 1000 else "too wide", 1
        is_small = n_rows * n_terms <= 1_000_000
        yield "neighbors", NeighborsQuantileRegressor(**bound) if is_small else "too large", 1
        yield "per-quantile", PerQuantileRegressor(**bound), 3

    def _table_of(self, features: Features) -> Floats:
        tables = [table_of(member.distribution(features)) for member in self.members_]
        return _weighted_sum(self.shares_, np.array(tables))

    def _validate_state(self) -> None:
        super()._validate_state()
        require(self.shares_.shape == (len(self.members_),) and self.shares_.min() > 0, "blend")
        for member in self.members_:
            member.validate(self.schema_)


def _weighted_sum(shares: Floats, parts: Floats) -> Floats:
    """Term by term, so that rounding cannot put a row out of order."""
    return np.asarray(sum(share * part for share, part in zip(shares, parts, strict=True)))
