"""Chained imputation on encoded columns (Bottai and Zhen 2013; van Buuren 2007)."""

from typing import Any

import numpy as np
import pandas as pd

from fractile.calibration.copies import expecting_repeats
from fractile.core.arrays import Flags, Floats, Indices, evenly_spaced
from fractile.core.schema import Schema
from fractile.core.wrappers import fit_keywords, predict_distribution, prepared
from fractile.models.forest import ForestQuantileRegressor

_N_TREES, _MOST_ROWS = 50, 50_000


class Chain:
    """The training rows with their gaps filled, and a model of each column that has needed one."""

    def __init__(
        self,
        schema: Schema,
        matrix: Floats,
        estimator: Any,
        n_iter: int,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.schema, self.estimator, self.n_iter = schema, estimator, n_iter
        self.seed, self.n_jobs = seed, n_jobs
        self.completed, is_gap = np.array(matrix), np.isnan(matrix)
        # Each column's observed rows, in order of value.
        self.observed = [np.argsort(column)[: np.sum(~np.isnan(column))] for column in matrix.T]
        rng = np.random.default_rng(seed)
        # Random weights stand for not knowing the true model, which pooled errors must include.
        self.weights = rng.exponential(size=len(matrix))
        self.models: dict[int, Any] = {}
        self._iterate(self.completed, is_gap, rng, is_training=True)

    def choose_donors(
        self, matrix: Floats, is_gap: Flags, rng: np.random.Generator
    ) -> dict[int, Indices]:
        """For each column with gaps, the training rows whose values fill them."""
        return self._iterate(np.array(matrix), is_gap, rng, is_training=False)

    def _iterate(
        self, matrix: Floats, is_gap: Flags, rng: np.random.Generator, is_training: bool
    ) -> dict[int, Indices]:
        columns = [j for j in np.flatnonzero(is_gap.any(axis=0)).tolist() if len(self.observed[j])]
        donors = {j: rng.choice(self.observed[j], is_gap[:, j].sum()) for j in columns}
        for j in columns:
            matrix[is_gap[:, j], j] = self.completed[donors[j], j]
        for _ in range(self.n_iter if len(columns) > 1 else matrix.shape[1] > 1):
            for j in columns:
                if is_training or j not in self.models:
                    self.models[j] = self._fit(j)
                predicted = predict_distribution(
                    self.models[j], self._others(matrix[is_gap[:, j]], j)
                )
                donors[j] = self._nearest(j, predicted.sample(1, rng)[:, 0])
                matrix[is_gap[:, j], j] = self.completed[donors[j], j]
        return donors

    def _fit(self, column: int) -> Any:
        rows, is_category = np.sort(self.observed[column]), self.schema.is_category()[column]
        rows, model = rows[evenly_spaced(len(rows), _MOST_ROWS)], self.estimator
        if model is None or is_category:  # calibration would invent codes between the categories
            model = ForestQuantileRegressor(_N_TREES, calibrate=not is_category)
        model = prepared(model, self.seed, self.n_jobs)
        X, y = self._others(self.completed[rows], column), self.completed[rows, column]
        with expecting_repeats():
            return model.fit(X, y, **fit_keywords(model, sample_weight=self.weights[rows]))

    def _others(self, matrix: Floats, column: int) -> pd.DataFrame:
        return pd.DataFrame(
            {
                f.name: f.decode(matrix[:, j])
                for j, f in enumerate(self.schema.features)
                if j != column
            }
        )

    def _nearest(self, column: int, values: Floats) -> Indices:
        rows = self.observed[column]
        seen = self.completed[rows, column]
        return rows[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, values)]
