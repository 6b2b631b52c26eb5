"""The lasso and elastic net, and the choice of their strength by cross-validation.

With s_j a column's standard deviation and d the mean absolute deviation of y, the objective is

    mean pinball loss + penalty * sum_j (l1_ratio |s_j b_j| + (1 - l1_ratio) (s_j b_j)**2 / (2 d))

so neither the units of a column nor those of y change the fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fractile.core.arrays import Floats, Indices, fitted_values
from fractile.core.levels import weighted_quantiles
from fractile.core.loss import mean_pinball
from fractile.core.threads import row_blocks
from fractile.solver.fitting import Data
from fractile.solver.restricted import Fit, Restrictions, fit_restricted

_FEW_COLUMNS = 40  # with more, only those that the lasso might keep enter the problem
_PATH = np.logspace(0, -4, 25)
_PATIENCE = 4  # steps along the path without a gain


class Penalised(NamedTuple):
    """Data, with the cost of its slopes at a penalty of 1."""

    data: Data
    lasso: Floats
    ridge: Floats

    @classmethod
    def of(cls, data: Data, l1_ratio: float) -> "Penalised":
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        median = weighted_quantiles(data.y, np.array(0.5), data.weights)
        y_spread = np.average(np.abs(data.y - median), weights=weights) or 1.0
        spreads = _standard_deviations(data, weights / weights.sum())
        spreads[spreads == 0] = 1
        total = weights.sum()
        return cls(data, total * l1_ratio * spreads, total * (1 - l1_ratio) * spreads**2 / y_spread)

    def fit(
        self, levels: Floats, penalties: Floats, restrictions: Restrictions, start: Floats | None
    ) -> Fit:
        n_columns = len(self.lasso)
        coefficients = np.zeros((len(levels), 1 + n_columns)) if start is None else start
        columns = np.arange(n_columns)
        is_plain = restrictions.constraints is None and not restrictions.ordered
        if is_plain and self.lasso.any() and n_columns > _FEW_COLUMNS:
            columns = np.union1d(np.flatnonzero(coefficients[:, 1:].any(axis=0)), [0])

        while True:
            places = np.append(0, columns + 1)
            lasso, ridge = (
                np.outer(penalties, costs[columns]) if costs.any() else None
                for costs in (self.lasso, self.ridge)
            )
            X = self.data.X if len(columns) == n_columns else self.data.X[:, columns]
            fit = fit_restricted(
                self.data._replace(X=X),
                levels,
                restrictions._replace(lasso=lasso, ridge=ridge),
                coefficients[:, places] if coefficients.any() else None,
            )
            coefficients = np.zeros_like(coefficients)
            coefficients[:, places] = fit.coefficients
            if len(columns) == n_columns:
                break
            # A column left out is rightly zero if its pull is less than the lasso holds.
            strain = self._pulls(fit.solution.duals(fit.problem)) / (penalties.sum() * self.lasso)
            strain[columns] = 0
            strongest = np.argsort(-strain)[: max(10, len(columns) // 2)]
            if strain[strongest[0]] <= 1 + 1e-9:
                break
            columns = np.union1d(columns, strongest[strain[strongest] > 1])
        return fit._replace(coefficients=coefficients)

    def _pulls(self, duals: Floats) -> Floats:
        return np.asarray(np.abs(duals.sum(axis=0) @ self.data.X))


def cross_validate(
    data: Data,
    levels: Floats,
    l1_ratio: float,
    restrictions: Restrictions,
    splits: Sequence[tuple[Indices, Indices]],
) -> float:
    """Weaken the penalty while the held-out pinball loss improves, and return the best."""
    # This is about the most that a standardised column can pull, so the path starts with none.
    strongest = np.sqrt(levels * (1 - levels)).mean() / max(l1_ratio, 0.01)
    folds = [Penalised.of(data.take(train), l1_ratio) for train, _ in splits]
    tests = [data.take(test) for _, test in splits]
    starts: list[Floats | None] = [None] * len(splits)
    losses: list[float] = []
    for penalty in strongest * _PATH:
        losses.append(0.0)
        for i, (fold, test) in enumerate(zip(folds, tests, strict=True)):
            fit = fold.fit(levels, np.full(len(levels), penalty), restrictions, starts[i])
            starts[i] = fit.coefficients
            predicted = fitted_values(test.X, fit.coefficients)
            weight = len(test.y) if test.weights is None else test.weights.sum()
            losses[-1] += weight * mean_pinball(test.y, predicted, levels, test.weights)
        if len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses) * (1 + 1e-3):
            break
    return float(strongest * _PATH[np.argmax(losses <= np.min(losses) * (1 + 1e-9))])


def _standard_deviations(data: Data, shares: Floats) -> Floats:
    X = data.X
    means = shares @ X
    if scipy.sparse.issparse(X):
        return np.asarray(np.sqrt(np.maximum(shares @ X.power(2) - means**2, 0)))
    blocks = row_blocks(len(X), 1 + 1_000_000 // X.shape[1])
    deviations = np.sqrt(sum(shares[rows] @ (X[rows] - means) ** 2 for rows in blocks))
    return np.where(deviations > 1e-14 * np.abs(means), deviations, 0)
