"""Fit a booster to one level: LightGBM with early stopping, or a copy of the user's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from fractile.core.arrays import Floats
from fractile.learners.boosting import Examples, boost
from fractile.trees.boosted import BoostedTrees

# How each library is told its loss: (the level's parameter, for pinball loss, for squared error).
_LOSSES = {
    "lightgbm": ("alpha", {"objective": "quantile"}, {"objective": "regression"}),
    "xgboost": (
        "quantile_alpha",
        {"objective": "reg:quantileerror"},
        {"objective": "reg:squarederror"},
    ),
    "GradientBoostingRegressor": ("alpha", {"loss": "quantile"}, {"loss": "squared_error"}),
    "HistGradientBoostingRegressor": ("quantile", {"loss": "quantile"}, {"loss": "squared_error"}),
}


def boost_level(
    level: float | None, train: Examples, stop: Examples, rounds: int, seed: int
) -> BoostedTrees:
    """A level of None is the mean, with far outliers held back."""
    settings: dict[str, Any] = {"objective": "huber", "alpha": 2, "metric": "l1", "num_leaves": 31}
    min_leaf = 5
    if level is not None:
        settings = {"objective": "quantile", "alpha": level, "num_leaves": 12, "max_bin": 127}
        # A leaf's value is a quantile of its rows, so it needs a few of them in the tail.
        min_leaf = max(20, round(2 / min(level, 1 - level)))
    settings["min_data_in_leaf"] = min(min_leaf, 1 + len(train.y) // 5)
    return boost(settings | {"feature_fraction": 0.8, "seed": seed}, train, stop, rounds)


@dataclass(frozen=True, eq=False)
class Foreign:
    """Somebody else's fitted booster. One that takes no gaps sees them at the median."""

    model: Any

    def prepare(self, X: Floats) -> Floats:
        return X if get_tags(self.model).input_tags.allow_nan else np.nan_to_num(X)

    def predict(self, X: Floats) -> Any:
        # LightGBM's estimator invents column names, and then warns that arrays lack them.
        return getattr(self.model, "booster_", self.model).predict(self.prepare(X))


def fit_foreign(estimator: Any, level: float | None, train: Examples, seed: int) -> Foreign:
    name, for_level, for_mean = _losses(estimator)
    chosen: dict[str, Any] = for_mean if level is None else for_level | {name: level}
    model = clone(estimator).set_params(**chosen)
    if model.random_state is None:
        model.set_params(random_state=seed)
    foreign = Foreign(model)
    model.fit(foreign.prepare(train.X), train.y, sample_weight=train.weights)
    return foreign


def _losses(estimator: Any) -> tuple[str, dict[str, str], dict[str, str]]:
    for kind in type(estimator).__mro__:
        if found := _LOSSES.get(kind.__name__) or _LOSSES.get(kind.__module__.partition(".")[0]):
            return found
    raise TypeError(
        "estimator must be a regressor from LightGBM or XGBoost, or one of scikit-learn's two "
        f"boosters, but is {estimator!r}. ResidualQuantileRegressor takes any regressor."
    )
