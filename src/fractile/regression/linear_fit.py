"""The results whose quantiles are linear in a formula's terms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats, Indices, require
from fractile.core.distribution import Distribution
from fractile.core.planes import GRID, Planes
from fractile.core.threads import serial_blas
from fractile.regression import hypotheses
from fractile.regression.formula import Formula
from fractile.regression.hypotheses import HypothesisTest
from fractile.regression.result import Fitted, QuantileFit
from fractile.regression.sample import Sample
from fractile.regression.summary import show
from fractile.solver.certificate import Certificate
from fractile.solver.fitting import solve_levels

NEEDS_ROWS = "This test needs the rows, which a model file does not hold. Fit again."


@dataclass(eq=False, repr=False, kw_only=True)
class FormulaFit(QuantileFit):
    formula: Formula
    aliases: Floats  # (n_redundant, n_terms): combinations that are zero in every training row

    @property
    def _inputs(self) -> list[Formula]:
        return [self.formula]

    def _fitted(self, data: Any) -> Fitted:
        design, rows, n_rows = self._encode(data)
        variances = [self._variances(design, k) for k in range(len(self.quantiles))]
        return Fitted(rows, n_rows, design @ self.estimates.T, np.column_stack(variances))

    def _design(self, data: Any) -> tuple[Any, Indices, int]:
        return self.formula.design(data)

    def _encode(self, data: Any) -> tuple[Any, Indices, int]:
        """The design of the rows that can be predicted; which those are; of how many."""
        design, rows, n_rows = self._design(data)
        if len(self.aliases) == 0:
            return design, rows, n_rows
        rounding = 1e-7 * (abs(design) @ np.abs(self.aliases).T) + 1e-9
        is_like_training = (np.abs(design @ self.aliases.T) <= rounding).all(axis=1)
        return design[is_like_training], rows[is_like_training], n_rows

    def _validate_state(self) -> None:
        super()._validate_state()
        require(self.aliases.shape[1:] == (len(self.terms),), "terms")


@dataclass(eq=False, repr=False, kw_only=True)
class ExactFit(FormulaFit):
    """An exact linear quantile regression, at the fitted levels alone."""

    certificate: Certificate

    def _caption(self, k: int) -> str:
        return f"loss {show(self.certificate.loss[k], '.7g')}"


@dataclass(eq=False, repr=False, kw_only=True)
class LinearFit(ExactFit):
    """What `quantreg` returns. It keeps its rows, to fit more levels and for two more tests."""

    rank_intervals: Floats | None  # (n_levels, n_terms, 2)
    r1: Floats  # Koenker and Machado's, at each level
    aic: Floats
    process: Planes | None  # the fits at all levels, made when first needed
    # The rows and standard coefficients, which a model file does not hold.
    training: tuple[Sample, list[Floats]] | None = field(default=None, init=False)

    def predict_distribution(self, data: Any) -> Distribution:
        """Each row's distribution, from fits at 103 levels besides this fit's own."""
        design, rows, n_rows = self._encode(data)
        self._require_all(rows, n_rows)
        return self._fit_process().predict(design[:, int(self.formula.has_intercept) :])

    def fluctuation_test(
        self, order: str | ArrayLike | None = None, quantile: float | None = None
    ) -> HypothesisTest:
        """Test that the equation is stable along the rows, or along a column such as a date."""
        return hypotheses.fluctuation(*self._ordered_at(order, quantile))

    def subset_test(self, subset: str | ArrayLike, quantile: float | None = None) -> HypothesisTest:
        """Test that the equation also holds for some rows: a boolean column, or its values."""
        sample, level, fit = self._training_at(quantile)
        chosen = sample.column(subset, "subset")
        if not np.isin(chosen, [0, 1]).all():
            raise ValueError("subset must be true or false in each row, as in data.sex == 'F'.")
        return hypotheses.subset(sample, level, fit, chosen.astype(bool))

    def _confidence_intervals(self) -> Floats:
        if self.rank_intervals is None:
            return super()._confidence_intervals()
        return self.rank_intervals.reshape(-1, 2)

    def _caption(self, k: int) -> str:
        return (
            f"{super()._caption(k)}, R1 {show(self.r1[k], '.4f')}, AIC {show(self.aic[k], '.1f')}"
        )

    def _training_at(self, quantile: float | None) -> tuple[Sample, float, Floats]:
        if self.training is None:
            raise ValueError(NEEDS_ROWS)
        sample, fits = self.training
        position = self._position(quantile)
        return sample, self.quantiles[position], fits[position]

    def _ordered_at(self, order: Any, quantile: float | None) -> tuple[Sample, float, Floats, Any]:
        sample, level, fit = self._training_at(quantile)
        return sample, level, fit, sample.rows if order is None else sample.column(order, "order")

    def _fit_process(self) -> Planes:
        if self.process is None:
            assert self.training is not None  # a fit is saved with its process
            problem, fits = self.training[0].problem, self.training[1]
            is_new = np.abs(GRID[:, None] - self.quantiles).min(axis=1) > 1e-9
            with serial_blas():
                others = [found.coefficients for found in solve_levels(problem, GRID[is_new])]
            levels = np.append(self.quantiles, GRID[is_new])
            order = np.argsort(levels)
            planes = np.vstack([problem.original(fit) for fit in fits + others])[order]
            self.process = Planes(levels[order], planes, np.flatnonzero(order < len(fits)))
        return self.process

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        self._fit_process()

    def _validate_state(self) -> None:
        super()._validate_state()
        require(self.process is not None, "process")
        self._fit_process().validate(len(self.terms) - self.formula.has_intercept)
