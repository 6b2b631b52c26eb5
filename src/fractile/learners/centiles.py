"""Fit centile curves that never cross: a spline in age for each level."""

from dataclasses import dataclass

import numpy as np

from fractile.core.arrays import Floats, require
from fractile.core.splines import Spline, least_schwarz
from fractile.solver.fitting import Data, pose, solve_levels
from fractile.solver.restricted import Constraints, Restrictions, fit_restricted

_KNOT_COUNTS = (0, 1, 2, 3, 4, 6, 8, 11, 15)
_ROWS_PER_KNOT = 40
_JUDGED_LEVELS = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True, eq=False)
class Centiles:
    spline: Spline
    in_root: bool  # the spline is in the square root of age, which stretches infancy
    coefficients: Floats  # (n_levels, spline.size)

    def at(self, ages: Floats) -> Floats:
        """(n, n_levels); NaN outside the ages that were seen."""
        points = _scaled(ages, self.in_root)
        table = np.sort(self.spline.basis(points) @ self.coefficients.T)  # against rounding
        return np.where(self.spline.covers(points)[:, None], table, np.nan)

    def ages(self) -> Floats:
        """The youngest and the oldest."""
        return self.spline.breaks[[0, -1]] ** (1 + self.in_root)

    def validate(self, n_levels: int) -> None:
        self.spline.validate()
        require(self.coefficients.shape == (n_levels, self.spline.size), "centiles")


def fit_centiles(data: Data, levels: Floats, is_monotone: bool, n_knots: int | None) -> Centiles:
    """`data.X` is a column of ages. Works outwards from the middle level.

    A B-spline lies above another if its coefficients do, and rises if they do.
    """
    ages = data.X[:, 0]

    def on_basis(choice: tuple[Spline, bool]) -> Data:
        return data._replace(X=choice[0].basis(_scaled(ages, choice[1])))

    def judge(choice: tuple[Spline, bool]) -> tuple[Floats, int]:
        outcomes = solve_levels(pose(on_basis(choice)), _JUDGED_LEVELS)
        return np.array([outcome.loss for outcome in outcomes]), choice[0].size

    counts = (
        [n for n in _KNOT_COUNTS if n * _ROWS_PER_KNOT <= len(ages)]
        if n_knots is None
        else [n_knots]
    )
    choices = [
        (Spline.at_quantiles(_scaled(ages, in_root), count), in_root)
        for in_root in ([False, True] if ages.min() >= 0 else [False])
        for count in counts
    ]
    spline, in_root = least_schwarz(choices, judge, len(ages))

    rows, identity = on_basis((spline, in_root)), np.eye(spline.size)
    rises = np.diff(identity, axis=0)[: spline.size * is_monotone]
    middle, coefficients = int(np.abs(levels - 0.5).argmin()), np.zeros((len(levels), spline.size))
    for k in [*range(middle, len(levels)), *range(middle - 1, -1, -1)]:
        side = np.sign(k - middle)
        walls = side * identity[: spline.size * abs(side)]
        limits = np.pad(np.vstack([rises, walls]), [(0, 0), (1, 0)])
        bounds = np.append(np.zeros(len(rises)), walls @ coefficients[k - side])
        restrictions = Restrictions(constraints=Constraints(limits, bounds))
        coefficients[k] = fit_restricted(rows, levels[k : k + 1], restrictions).coefficients[0, 1:]
    return Centiles(
        spline, in_root, np.maximum.accumulate(coefficients, 1) if is_monotone else coefficients
    )


def _scaled(ages: Floats, in_root: bool) -> Floats:
    return np.asarray(np.sign(ages) * np.sqrt(np.abs(ages))) if in_root else ages
