"""The rows behind a fit, as inference needs them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Flags, Floats, Indices, fitted_values
from fractile.core.schema import locate_columns
from fractile.core.threads import row_blocks, run_tasks
from fractile.solver.design import dense_rows
from fractile.solver.exact import solve
from fractile.solver.finish import ROUNDING
from fractile.solver.fitting import Data, pose
from fractile.solver.problem import Problem

_BLOCK_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Sample:
    """A row's weight in the loss is `counts * sizes`; one of the two is all ones.

    A count says that the row was seen so many times. A size says how much one row matters.
    """

    table: pd.DataFrame  # as the user gave it
    rows: Indices  # the positions in it of the rows used
    data: Data
    problem: Problem
    counts: Floats
    sizes: Floats  # they average one
    clusters: Indices | None  # numbered from 0

    @functools.cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @functools.cached_property
    def weights(self) -> Floats:
        return self.counts * self.sizes

    @property
    def is_estimable(self) -> Flags:
        return np.asarray(self.to_terms.any(axis=1))

    @property
    def rank(self) -> int:
        return self.problem.design.rank

    @functools.cached_property
    def blocks(self) -> list[slice]:
        return row_blocks(len(self.rows), 1 + _BLOCK_CELLS // self.rank)

    def column(self, name_or_values: Any, purpose: str) -> Any:
        """Its values in the rows used, which may have no gaps."""
        values = column_of(self.table, name_or_values, purpose)[self.rows]
        if pd.isna(values).any():
            raise ValueError(f"{purpose} has gaps in rows that the fit used. Fill them.")
        return values

    def with_columns(self, X: Any, y: Floats, intercept: bool) -> "Sample":
        """The same rows and weights, for another regression."""
        data = self.data._replace(X=X, y=y, intercept=intercept)
        return replace(self, data=data, problem=pose(data, may_stay_sparse=False))

    def whiten(self, standard: Any) -> Floats:
        """Standard coefficients, along the last axis, as whitened ones."""
        return np.asarray(standard @ self._unwhitening.T)

    @functools.cached_property
    def _unwhitening(self) -> Floats:
        return np.asarray(np.linalg.inv(self.problem.whitening))

    def refit(self, level: float, start: Floats) -> Floats:
        return solve(self.problem.at_level(level), start).coefficients

    def fitted(self, standard: Floats) -> Floats:
        return fitted_values(self.data.X, self.problem.design.original(standard))

    def residuals(self, standard: Floats) -> Floats:
        """Exactly zero for the rows that the fit passes through."""
        y, design = self.problem.y, self.problem.design
        residuals = y - self.fitted(standard)
        offsets = np.abs(design.slopes(standard)) @ np.abs(design.centre)
        rounding = ROUNDING * (np.abs(y) + np.abs(standard).sum()) + 1e-14 * offsets
        return np.where(np.abs(residuals) > rounding, residuals, 0)

    def whitened(self, rows: slice | Indices) -> Floats:
        design = self.problem.design
        return design.standard_rows(rows) @ design.whitening

    def gram(self, weights: Floats) -> Floats:
        """The sum of weight * z z' over the whitened rows z."""

        def add_up(rows: slice) -> Floats:
            weighted = self.whitened(rows) * np.sqrt(weights[rows])[:, None]
            return np.asarray(weighted.T @ weighted)

        return sum(run_tasks(add_up, self.blocks, self.data.n_jobs), np.zeros((self.rank,) * 2))

    @functools.cached_property
    def least_squares(self) -> Floats:
        """The terms' coefficients for the mean."""
        weighted = self.weights * self.data.y
        moments = sum(weighted[rows] @ self.whitened(rows) for rows in self.blocks)
        return np.asarray(self.to_terms @ np.linalg.solve(self.gram(self.weights), moments))

    def terms_moved_by(self, directions: Floats) -> Flags:
        """Which terms change along these whitened directions, given as columns of length one."""
        sizes = np.linalg.norm(self.to_terms, axis=1)
        return np.asarray(np.abs(self.to_terms @ directions).sum(axis=1) > 1e-7 * sizes)

    def aliases(self) -> Floats:
        """For each redundant term, a combination of terms that is zero in every row."""
        design = self.problem.design
        redundant = np.flatnonzero(~self.is_estimable)
        aliases = np.eye(len(self.to_terms))[redundant]
        if len(redundant):
            columns = self.data.X[:, redundant - design.intercept]
            moments = sum(self.whitened(rows).T @ dense_rows(columns, rows) for rows in self.blocks)
            aliases -= (
                self.to_terms @ np.linalg.solve(self.gram(np.ones(len(self.rows))), moments)
            ).T
        return aliases

    @functools.cached_property
    def to_terms(self) -> Floats:
        """(n_terms, rank): takes whitened coefficients to those of the formula's terms."""
        design = self.problem.design
        return design.original(design.whitening.T)[:, 1 - design.intercept :].T


def column_of(table: pd.DataFrame, name_or_values: Any, purpose: str) -> Any:
    if isinstance(name_or_values, str):
        return table.iloc[:, locate_columns([name_or_values], list(table.columns))[0]].to_numpy()
    values = np.asarray(name_or_values)
    if values.shape != (len(table),):
        raise ValueError(
            f"{purpose} must be a column's name, or have a value for each of the {len(table):,} "
            f"rows, but has shape {values.shape}."
        )
    return values
