"""What the solver minimises, and what it returns.

Every piece of the objective is a *kink*: with residual r = target - row @ coefficients, it costs
`high * r` when r > 0 and `low * r` when r < 0. A data row of weight w at level t has high = w t and
low = w (t - 1). A lasso term has high = -low, and a constraint has low = 0 and a steep `high`.

A fit is optimal exactly when each kink has a *dual* value, equal to `high` or `low` by the sign of
its residual and anywhere between if that is zero, such that the duals times the rows sum to zero.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractile.core.arrays import Floats, Indices
from fractile.solver.design import Design, spread_sample

Sides = NDArray[np.int8]  # 1 above the fit, -1 below it, 0 in the band


class SolverError(ArithmeticError):
    """The solver could not prove a fit optimal, and so returns none."""


class Kinks(NamedTuple):
    rows: Floats
    targets: Floats
    low: Floats
    high: Floats

    def residuals(self, coefficients: Floats) -> Floats:
        return self.targets - self.rows @ coefficients

    def duals(self, residuals: Floats) -> Floats:
        return np.where(residuals > 0, self.high, self.low)

    def take(self, positions: Indices) -> "Kinks":
        return Kinks(*(field.take(positions, axis=0) for field in self))

    def join(self, other: "Kinks | None") -> "Kinks":
        if other is None:
            return self
        return Kinks(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Problem:
    """The pinball loss of `y` at one or more levels, in standard coordinates, plus any extras.

    A *term* is one data row at one level, and is numbered `level's position * n_rows + row`.
    """

    design: Design
    y: Floats
    weights: Floats | None
    levels: Floats
    slots: Indices  # (n_levels, rank): which of the problem's coefficients each level uses
    n_jobs: int | None
    offset: float = 0.0  # has been taken off y
    extras: Kinks | None = None
    ridge: Floats | None = None  # adds ridge @ coefficients**2 / 2

    @property
    def n_terms(self) -> int:
        return len(self.levels) * len(self.y)

    @functools.cached_property
    def n_coefficients(self) -> int:
        return int(self.slots.max()) + 1

    @functools.cached_property
    def whitening(self) -> Floats:
        joint = np.zeros((self.n_coefficients,) * 2)
        for slots in self.slots:
            joint[slots[:, None], slots] = self.design.whitening
        return joint

    @functools.cached_property
    def probe(self) -> tuple[Indices, Kinks]:
        """A few terms that stand for all in judging the size of residuals."""
        terms = spread_sample(self.n_terms, max(400, 3 * int(self.n_terms**0.5)))
        return terms, self.gather(terms)

    @functools.cached_property
    def typical_target(self) -> float:
        """The median size of the targets that are not zero."""
        sizes = np.sort(np.abs(self.y[spread_sample(len(self.y), 200)]))
        middle = sizes[len(sizes) - 1 - np.count_nonzero(sizes) // 2]
        return float(middle or np.abs(self.y).max() or 1)

    def at_level(self, level: float) -> "Problem":
        return replace(self, levels=np.array([level]))

    def original(self, coefficients: Floats) -> Floats:
        """Each level's intercept and slopes, for the columns of X as they came."""
        original = self.design.original(coefficients[self.slots])
        original[:, 0] += self.offset
        return original

    def standard(self, original: Floats) -> Floats:
        """The inverse of `original`."""
        design, coefficients = self.design, np.empty(self.n_coefficients)
        intercepts = original[:, :1] - self.offset + original[:, 1:] @ design.centre[:, None]
        slopes = (original[:, 1:] * design.scale)[:, design.kept]
        coefficients[self.slots] = np.hstack([intercepts[:, : design.intercept], slopes])
        return coefficients

    def gather(self, terms: Indices) -> Kinks:
        if len(self.levels) == 1:
            rows, levels, standard = terms, self.levels[0], self.design.standard_rows(terms)
        else:
            parts, rows = np.divmod(terms, len(self.y))
            levels, standard = self.levels[parts], np.zeros((len(terms), self.n_coefficients))
            np.put_along_axis(standard, self.slots[parts], self.design.standard_rows(rows), axis=1)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return Kinks(standard, self.y[rows], weights * (levels - 1), weights * levels)

    def leverage_of(self, terms: Indices) -> Floats:
        return self.design.leverage(self.n_jobs).take(terms, mode="wrap")

    def extra_loss(self, coefficients: Floats) -> float:
        loss = 0.0 if self.ridge is None else (self.ridge * coefficients) @ coefficients / 2
        if self.extras is not None:
            residuals = self.extras.residuals(coefficients)
            loss += self.extras.duals(residuals) @ residuals
        return float(loss)

    def sample(self, n_rows: int) -> "Problem":
        """Some of the rows, weighted to stand for all."""
        rows = spread_sample(len(self.y), n_rows)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        scaled = weights * (len(self.y) / len(rows))
        return replace(self, design=self.design.take(rows), y=self.y[rows], weights=scaled)


@dataclass(frozen=True, eq=False)
class Solution:
    """An optimal fit, with the duals that prove it."""

    coefficients: Floats
    loss: float  # of the data rows alone
    gap: float  # the loss on rows that rounding left on the wrong side of their dual
    sides: Sides  # for each term
    band: Indices  # the terms whose side does not count
    band_duals: Floats  # for the band, and then for the extras
    basis: Indices  # positions in `band_duals` of the kinks that the fit passes through
    is_unique: bool  # False if another fit may be as good

    def duals(self, problem: Problem) -> Floats:
        """(n_levels, n_rows)."""
        duals = problem.levels[:, None] - (self.sides.reshape(len(problem.levels), -1) < 0)
        if problem.weights is not None:
            duals *= problem.weights
        duals.flat[self.band] = self.band_duals[: len(self.band)]
        return duals
