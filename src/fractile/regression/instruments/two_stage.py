"""Two-stage quantile regression (Kim and Muller 2004), for effects that all levels share."""

from dataclasses import replace

import numpy as np

from fractile.core.arrays import Floats, fitted_values
from fractile.core.levels import weighted_quantiles
from fractile.regression.instruments.system import System, residualise
from fractile.solver.design import dense_rows
from fractile.solver.exact import solve
from fractile.solver.fitting import pose


class TwoStageEstimator:
    def __init__(self, system: System) -> None:
        self.system = system
        n_tied = np.array([np.unique(d, return_counts=True)[1].max() for d in system.endogenous.T])
        if 2 * n_tied.max() >= len(system.endogenous):
            raise ValueError(
                "Two stages are biased for an endogenous term that is binary or mostly one value: "
                "its first-stage errors change with the instruments. Use method='inverse'."
            )
        # The quantiles of a coarse term, such as years of school, may not move with the
        # instruments at all, though its mean does.
        self.is_coarse = n_tied > max(0.05 * len(system.endogenous), 2)

    def estimate(self, level: float, weights: Floats | None) -> tuple[Floats, bool]:
        """The intercept and slopes of the structural terms, and whether they are identified."""
        sample = self.system.structural
        X = dense_rows(sample.data.X, slice(None)).copy()
        for j, is_coarse in zip(
            np.flatnonzero(self.system.is_endogenous), self.is_coarse, strict=True
        ):
            X[:, j] = self._predict(X[:, j].copy(), level, weights, is_coarse)
        second = pose(sample.data._replace(X=X, weights=weights), may_stay_sparse=False)
        coefficients = second.original(solve(second.at_level(level)).coefficients)[0]
        # The second stage's intercept takes in the first stage's errors. This is the model's own.
        net = sample.data.y - sample.data.X @ coefficients[1:]
        coefficients[0] = weighted_quantiles(net, np.array([level]), weights)[0]
        return coefficients, second.design.rank == sample.rank

    def _predict(
        self, values: Floats, level: float, weights: Floats | None, is_coarse: bool
    ) -> Floats:
        reduced = self.system.reduced
        if is_coarse:
            shares = reduced.weights if weights is None else weights
            return values - residualise(values, reduced.whitened(slice(None)), shares)
        first = replace(reduced.problem.at_level(level), y=values, weights=weights, offset=0.0)
        return fitted_values(reduced.data.X, first.original(solve(first).coefficients)[0])
