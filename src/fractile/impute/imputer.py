"""Fill each gap with a draw from its column's distribution, given the rest of its row."""

import zlib
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Floats
from fractile.core.columns import Table
from fractile.core.estimator import COUNT, N_JOBS
from fractile.core.intake import read_training_data
from fractile.core.progress import show_progress
from fractile.core.wrappers import was_given_levels
from fractile.impute.chain import Chain
from fractile.impute.filling import Donation, fill


class QuantileImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps with random draws, which keep the spreads and relations that means would shrink.

    Each column with gaps is modelled on all the others, in turn. A draw is moved to the nearest
    value seen in training, so numbers, dates and categories keep their kind, and the table comes
    back as it came. Gaps must be missing at random. A column with no values stays empty.

    Parameters
    ----------
    estimator : a fractile model, or None
        For numbers and dates; a forest by default. Categories always use a forest.
    n_iter : int
        Passes over the columns, if more than one has gaps.
    n_jobs, random_state
        As for `ForestQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseEstimator, None],
        "n_iter": [COUNT],
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_iter: int = 5,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_iter = n_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column from the others. `y` is not used."""
        self._validate_params()
        if was_given_levels(self.estimator):
            raise ValueError("The estimator must answer any level. Leave its `quantiles` as None.")
        table = self._table(X)
        data = read_training_data(
            table, np.zeros(table.n_rows), None, type(self).__name__, self.n_jobs
        )
        self.seed_ = check_random_state(self.random_state).randint(2**31 - 1)
        self.chain_ = Chain(
            data.schema, data.features.matrix, self.estimator, self.n_iter, self.seed_, self.n_jobs
        )
        self.donors_, self.n_features_in_ = (
            table.take_rows(np.arange(table.n_rows)),
            table.n_columns,
        )
        self.__dict__.pop("feature_names_in_", None)
        if table.names is not None:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its gaps filled. The same table always gets the same draws."""
        check_is_fitted(self)
        table = self._table(X)
        return fill(table, self.donors_, self._choose_donors(table))

    def impute(self, X: Any, n_imputations: int = 20) -> list[Any]:
        """Multiple imputation: copies of `X`, each filled by models fitted afresh on it.

        Analyse each copy, and combine the results with `fractile.pool`. Keep the outcome of that
        analysis among the columns, or its relations will be weakened.
        """
        return [copy.transform(X) for copy in self._fitted_copies(X, n_imputations)]

    def _fitted_copies(self, X: Any, n_imputations: int) -> Iterator["QuantileImputer"]:
        if n_imputations < 1:
            raise ValueError(f"n_imputations must be at least 1, but is {n_imputations}.")
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=n_imputations)
        copies = (clone(self).set_params(random_state=seed).fit(X) for seed in seeds.tolist())
        return show_progress(copies, n_imputations, "Imputing")

    def _choose_donors(self, table: Table) -> list[Donation]:
        schema, name = self.chain_.schema, type(self).__name__
        matrix: Floats = schema.encode(table, name, self.n_jobs).matrix
        positions = schema.locate(table, name)
        # An unseen category is unknown to the models, but is no gap to fill.
        is_gap = np.column_stack([pd.isna(table.column(j)) for j in positions])
        is_gap |= np.isnan(matrix) & np.logical_not(schema.is_category())
        # Tables filled one by one must not all get the same levels.
        rng = np.random.default_rng([self.seed_, zlib.crc32(np.nan_to_num(matrix).tobytes())])
        donors = self.chain_.choose_donors(matrix, is_gap, rng)
        return [
            Donation(positions[j], np.flatnonzero(is_gap[:, j]), j, rows)
            for j, rows in donors.items()
        ]

    def _table(self, X: Any) -> Table:
        if (table := Table(X)).is_sparse:
            raise TypeError("QuantileImputer does not take sparse input. Pass X.toarray().")
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
