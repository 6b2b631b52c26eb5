"""A neural network that predicts all levels at once."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from fractile.calibration.folds import Folds, Split
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, require
from fractile.core.estimator import COUNT
from fractile.core.intake import TrainingData
from fractile.core.scaling import Coordinates, Standard
from fractile.core.schema import Features
from fractile.learners.network import Network
from fractile.models.cross_fitted import CrossFittedModel


class NeuralQuantileRegressor(CrossFittedModel):
    """Dense networks trained on pinball loss, one on each fold, and averaged.

    Each predicts a middle quantile and the gaps out to the others, so they never cross. Features
    are as in `NeighborsQuantileRegressor`. Training needs the `neural` extra (JAX, Optax), and
    uses a GPU if JAX has one. Predicting needs neither.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
    composite : bool
        Give all levels one function and an intercept each (Zou and Yuan 2008). It finds the centre
        with less noise, but cannot show a changing spread.
    learning_rate, weight_decay : float
        For AdamW.
    batch_size, max_epochs : int
    patience : int
        How many looks at the held-out loss may show no gain. A look comes about every two epochs.
    quantiles : float, list of float or None
        The only levels to answer. None fits 43 levels and answers any.
    cv, calibrate, allow_negative, n_jobs, random_state
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CrossFittedModel._parameter_constraints | {
        "hidden_layer_sizes": [tuple, list],
        "composite": ["boolean"],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "batch_size": [COUNT],
        "max_epochs": [COUNT],
        "patience": [COUNT],
    }
    _fits_each_level = True

    coordinates_: Coordinates
    target_: Standard
    networks_: tuple[Network, ...]

    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] = (64, 64),
        *,
        composite: bool = False,
        learning_rate: float = 0.01,
        weight_decay: float = 0.03,
        batch_size: int = 128,
        max_epochs: int = 1000,
        patience: int = 20,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.composite = composite
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        from fractile.learners.network_training import NetworkSettings, Rows, train

        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layer_sizes):
            raise ValueError("hidden_layer_sizes must be positive whole numbers, as in (64, 64).")
        settings = NetworkSettings(
            tuple(self.hidden_layer_sizes),
            self.composite,
            self.learning_rate,
            self.weight_decay,
            self.batch_size,
            self.max_epochs,
            self.patience,
        )
        self.coordinates_ = Coordinates.learn(data.schema, data.features.matrix)
        self.target_ = Standard.learn(data.y)
        points, knots = self.coordinates_.of(data.features.matrix), self._knots()
        rows = Rows.of(points, self.target_.apply(data.y).clip(-1e6, 1e6), data.full_weights())

        def learn(split: Split, like: Network | None = None) -> Network:
            return train(rows, knots, split, settings, like.n_steps if like else None)

        def table(k: int, test: Indices) -> Floats:
            return self._mean_table([members[k]], points[test], knots)

        members = folds.fit(learn)
        self.networks_ = folds.final(members, learn)
        return HeldOut.of_mean(table, folds)

    def _table_of(self, features: Features) -> Floats:
        points = self.coordinates_.of(features.matrix)
        return self._mean_table(list(self.networks_), points, self.calibration_.knots)

    def _mean_table(self, networks: list[Network], points: Floats, knots: Floats) -> Floats:
        table = np.mean([network.predict(points, knots) for network in networks], axis=0)
        return self.target_.undo(np.maximum.accumulate(table, axis=1))  # against rounding

    def _validate_state(self) -> None:
        super()._validate_state()
        self.coordinates_.validate(self.n_features_in_)
        self.target_.validate(1)
        require(len(self.networks_) > 0, "networks")
        for network in self.networks_:
            network.validate(len(self.coordinates_), len(self.calibration_.knots))
