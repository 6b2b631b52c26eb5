"""The bootstrap-simulated prediction interval (Kumar and Srivastava 2012)."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods

from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Floats, evenly_spaced, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import COUNT, LEVELS, N_JOBS, TableModel
from fractile.core.grid import KNOTS, TableDistribution
from fractile.core.intake import TrainingData
from fractile.core.levels import weighted_quantiles
from fractile.core.progress import show_progress
from fractile.core.schema import Features
from fractile.core.threads import for_row_blocks, run_anywhere, run_tasks, serial_blas
from fractile.models.inner import Inner
from fractile.models.least_squares import LeastSquaresQuantileRegressor

_N_DRAWS = 2_000
_SCORED_ROWS = 2_000  # for each refit
_BLOCK_ROWS = 2_048


class BootstrapQuantileRegressor(TableModel):
    """Any regressor's prediction, plus how it varies over bootstrap refits, plus a residual.

    A baseline: it is not calibrated, and its residuals are the same for every row. They mix in-bag
    and out-of-bag ones by the .632+ rule.

    Parameters
    ----------
    estimator : a scikit-learn regressor, or None
        Least squares by default. It gets the table as `ResidualQuantileRegressor`'s centre does.
    n_boot : int
        Number of refits. All are kept.
    allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_boot": [COUNT],
        "allow_negative": ["boolean"],
        "quantiles": LEVELS,
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    whole_: Inner
    refits_: tuple[Inner, ...]
    residuals_: Floats  # evenly spaced quantiles, shuffled
    is_non_negative_: bool

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_boot: int = 200,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_boot = n_boot
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, data: TrainingData) -> None:
        estimator = LeastSquaresQuantileRegressor() if self.estimator is None else self.estimator
        random, n_rows = check_random_state(self.random_state), len(data.y)
        first_seed, *seeds = random.randint(2**31 - 1, size=1 + self.n_boot).tolist()

        def refit(seed: int) -> tuple[Inner, Floats]:
            rng = np.random.default_rng(seed)
            bag, rows = rng.integers(n_rows, size=n_rows), rng.permutation(n_rows)[:_SCORED_ROWS]
            model = Inner.fit(estimator, data.take(bag), seed, self.n_jobs)
            predicted, y = model.predict(data.features.take(rows)), data.y[rows]
            counts = np.bincount(bag, minlength=n_rows)[rows]
            weights = data.full_weights()[rows]
            return model, np.array([y - predicted, np.roll(y, 1) - predicted, counts, weights])

        with serial_blas():
            self.whole_ = Inner.fit(estimator, data, first_seed, self.n_jobs)
            refits = run_anywhere(refit, seeds, lambda: run_tasks(refit, seeds, self.n_jobs))
            found = show_progress(refits, len(seeds), "Refitting")
            self.refits_, scored = zip(*found, strict=True)
        self.residuals_ = random.permutation(_mixed_residuals(*np.hstack(scored)))
        self.is_non_negative_ = data.is_never_negative() and not self.allow_negative

    def _distribution(self, features: Features) -> Distribution:
        table = np.empty((len(features.matrix), len(KNOTS)))
        partners = np.arange(len(self.residuals_)) % len(self.refits_)
        ranks = (KNOTS * len(self.residuals_)).astype(np.int64)

        def fill(rows: slice) -> None:
            block = features.take(rows)
            refitted = np.column_stack([model.predict(block) for model in self.refits_])
            draws = (refitted - refitted.mean(axis=1, keepdims=True))[:, partners] + self.residuals_
            table[rows] = self.whole_.predict(block)[:, None] + np.sort(draws)[:, ranks]

        with serial_blas():
            for_row_blocks(fill, len(table), _BLOCK_ROWS, self.n_jobs)
        predicted = TableDistribution(KNOTS, table)
        return BoundedDistribution(predicted, 0.0) if self.is_non_negative_ else predicted

    def _validate_state(self) -> None:
        require(len(self.refits_) > 0 and self.residuals_.shape == (_N_DRAWS,), "refits")
        for model in (self.whole_, *self.refits_):
            model.validate(self.schema_)


def _mixed_residuals(
    residuals: Floats, shuffled: Floats, counts: Floats, weights: Floats
) -> Floats:
    """The more a model overfits, the more its out-of-bag residuals count."""
    levels = evenly_spaced(2 * _N_DRAWS, _N_DRAWS) / (2 * _N_DRAWS)
    inside, outside = (
        weighted_quantiles(residuals, levels, chosen if chosen.any() else weights)
        for chosen in (weights * counts, weights * (counts == 0))
    )
    error_inside, error_outside = np.abs(inside).mean(), np.abs(outside).mean()
    room = np.average(np.abs(shuffled), weights=weights) - error_inside
    overfit = np.clip((error_outside - error_inside) / room, 0, 1) if room > 0 else 0
    return np.asarray(inside + 0.632 / (1 - 0.368 * overfit) * (outside - inside))
