"""The features as boosted trees see them: all numbers, in standard units."""

from dataclasses import dataclass

import numpy as np

from fractile.core.arrays import Floats, Indices, require
from fractile.core.levels import mid_levels
from fractile.core.scaling import Standard
from fractile.trees.categories import order_categories, table_size
from fractile.trees.layout import MAX_CODE, MISSING, Codes


@dataclass(frozen=True, eq=False)
class TreeInputs:
    """A category becomes the mean level of its targets, by the forest's rule for a tree's bag."""

    standard: Standard
    ranges: Floats  # (2, n_columns) of the training rows; linear leaves must not run on past them
    n_categories: Indices  # 0 for a column of numbers
    category_codes: Codes

    @classmethod
    def learn(
        cls, matrix: Floats, n_categories: Indices, y: Floats, weights: Floats
    ) -> tuple["TreeInputs", Floats]:
        """Also returns these rows' inputs, in which no row's own target shows through."""
        n_categories = n_categories.clip(max=MAX_CODE)
        codes = _codes(matrix, n_categories)
        table = np.empty(0, np.uint16)
        if n_categories.any():
            table = order_categories(codes, n_categories[n_categories > 0], mid_levels(y), weights)
        matrix = _with_codes(matrix, n_categories, codes)
        standard = Standard.learn(matrix)
        inputs = standard.tame(matrix)
        ranges = np.nan_to_num([np.fmin.reduce(inputs), np.fmax.reduce(inputs)])
        return cls(standard, ranges, n_categories, table), inputs

    def of(self, matrix: Floats) -> Floats:
        if len(self.category_codes):
            sizes = self.n_categories[self.n_categories > 0] + 1
            positions = _codes(matrix, self.n_categories) + (sizes.cumsum() - sizes)
            matrix = _with_codes(matrix, self.n_categories, self.category_codes[positions])
        inputs = self.standard.tame(matrix)
        return inputs.clip(*self.ranges, out=inputs)

    def validate(self, n_columns: int) -> None:
        self.standard.validate(n_columns)
        require(self.ranges.shape == (2, n_columns), "feature ranges")
        require(
            self.n_categories.shape == (n_columns,) and self.n_categories.min() >= 0, "categories"
        )
        require(self.category_codes.shape == (table_size(self.n_categories),), "categories")


def _codes(matrix: Floats, n_categories: Indices) -> Codes:
    values, limits = matrix[:, n_categories > 0], n_categories[n_categories > 0]
    return np.where(values < limits, values + 1, MISSING).astype(np.uint16, order="C")


def _with_codes(matrix: Floats, n_categories: Indices, codes: Codes) -> Floats:
    if codes.size:
        matrix = matrix.copy()
        matrix[:, n_categories > 0] = np.where(codes == MISSING, np.nan, codes)
    return matrix
