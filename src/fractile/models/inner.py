"""Use one model inside another."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fractile.calibration.folds import Folds, Split
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, require
from fractile.core.distribution import Distribution
from fractile.core.dummies import Dummies
from fractile.core.estimator import QuantileModel, TableModel
from fractile.core.grid import KNOTS, table_of
from fractile.core.intake import TrainingData
from fractile.core.schema import Features, Schema, locate_columns
from fractile.core.wrappers import fit_keywords, predict_distribution, prepared
from fractile.models.cross_fitted import CrossFittedModel
from fractile.models.forest import ForestQuantileRegressor


@dataclass(frozen=True, eq=False)
class Inner:
    """A fitted estimator of anybody's, and the form in which it takes rows.

    Our models take them as already read, and a Pipeline as the user gave them. Other estimators
    get numbers: dummies for categories, and means for gaps unless they accept NaN.
    """

    model: QuantileModel  # if it is anything else, saving is refused
    schema: Schema | None
    dummies: Dummies | None

    @classmethod
    def given(cls, model: Any, schema: Schema) -> "Inner":
        """One that the user fitted, perhaps on other columns, and so takes the table as it is."""
        if isinstance(model, BaseEstimator):
            check_is_fitted(model, msg="calibrate takes a fitted %(name)s. Fit it, or call fit.")
        return cls(copy.deepcopy(model), schema, None)

    @property
    def is_own_copy(self) -> bool:
        return self.schema is None or self.dummies is not None

    @classmethod
    def fit(cls, estimator: Any, data: TrainingData, seed: int, n_jobs: int | None) -> "Inner":
        model = prepared(estimator, seed, n_jobs)
        if isinstance(model, TableModel):
            model._validate_params()
            return cls(model._fit_data(data), None, None)
        if isinstance(model, Pipeline | QuantileModel):
            inner = cls(model, None, None)
        else:
            inner = cls(model, data.schema, Dummies.learn(data.schema, data.features, True))
            if data.weights is not None and not has_fit_parameter(model, "sample_weight"):
                raise TypeError(f"{type(model).__name__} takes no sample_weight. Fit without it.")
        model.fit(
            inner._input(data.features), data.y, **fit_keywords(model, sample_weight=data.weights)
        )
        return inner

    def predict(self, features: Features) -> Floats:
        if isinstance(self.model, TableModel) and self.is_own_copy:
            return self.model._distribution(features).quantile(self.model._central_level())
        predictions = np.asarray(self.model.predict(self._input(features)), np.float64)
        if predictions.size != len(features.matrix):
            raise ValueError(f"{self.model!r} must predict one value for each row, not several.")
        predictions = predictions.ravel()
        if not np.isfinite(predictions).all():
            raise ValueError(f"{self.model!r} predicted NaN or infinity. Change its settings.")
        return predictions

    def distribution(self, features: Features) -> Distribution:
        if isinstance(self.model, TableModel) and self.is_own_copy:
            return self.model._distribution(features)
        return predict_distribution(self.model, self._input(features))

    def validate(self, schema: Schema) -> None:
        require(isinstance(self.model, QuantileModel) and self.dummies is None, "inner model")
        require((self.schema or self.model.schema_) == schema, "inner model's columns")

    def _input(self, features: Features) -> Any:
        if self.schema is None or self.dummies is None:
            table, wanted = features.find_table(), getattr(self.model, "feature_names_in_", None)
            if wanted is not None and table.names and set(wanted) <= set(table.names):
                table = table.take_columns(locate_columns(wanted, table.names))
            return table.to_native()
        tags = get_tags(self.model).input_tags
        if not tags.allow_nan:
            numbers = self.dummies.expand(self.schema, features)
        elif any(self.schema.is_category()):
            numbers = self.dummies.expand(self.schema, features, fill_numbers=False)
        else:
            return features.matrix
        return numbers.toarray() if scipy.sparse.issparse(numbers) else numbers


def fit_and_judge(estimator: Any, data: TrainingData, folds: Folds) -> tuple[Inner, HeldOut]:
    """Fit a quantile model on all rows, and get its held-out quantiles in the cheapest safe way."""
    seed, rows, n_jobs = folds.splits[0].seed, folds.judged, folds.n_jobs
    if isinstance(estimator, CrossFittedModel) and estimator._fixed_levels() is None:
        model = prepared(estimator, seed, n_jobs)
        model._validate_params()
        held_out = model._fit_folds(data, folds)
        calibrated = (model.calibration_.apply(table).quantile(KNOTS) for table in held_out)
        return Inner(model, None, None), HeldOut(*calibrated)

    whole = Inner.fit(estimator, data, seed, n_jobs)
    if (
        folds.are_random
        and isinstance(whole.model, ForestQuantileRegressor)
        and (out_of_bag := whole.model._out_of_bag(rows)) is not None
    ):
        return whole, HeldOut.of_one(out_of_bag.quantile(KNOTS), folds)

    def learn(split: Split) -> Inner:
        return Inner.fit(estimator, data.take(split.train), split.seed, n_jobs)

    members = folds.fit(learn)
    table = folds.gather(
        lambda k, test: table_of(members[k].distribution(data.features.take(test))),
        rows,
    )
    return whole, HeldOut.of_one(table, folds)
