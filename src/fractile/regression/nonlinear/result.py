"""What `nonlinear_quantreg` returns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fractile.core.arrays import Floats, Indices, require
from fractile.regression.mixed.likelihood import Surface
from fractile.regression.mixed.result import MixedFit, NewRows
from fractile.regression.nonlinear.curve import Curve, Evaluate, derivatives
from fractile.regression.result import Fitted, QuantileFit
from fractile.regression.summary import show


@dataclass(eq=False, repr=False, kw_only=True)
class _CurveFit(QuantileFit):
    curve: Curve
    sizes: Floats  # of the parameters, roughly

    @property
    def _inputs(self) -> list[Curve]:
        return [self.curve]

    def _bind(self, data: Any) -> tuple[Evaluate, Indices, int]:
        values, rows, n_rows = self.curve.encode(data)
        return self.curve.bind(values, len(rows)), rows, n_rows

    def _validate_state(self) -> None:
        super()._validate_state()
        require(
            self.curve.parameters == self.terms and self.sizes.shape == (len(self.terms),), "curve"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class NonlinearFit(_CurveFit):
    _title: ClassVar[str] = "Nonlinear quantile regression"

    loss: Floats  # the summed pinball loss, at each level

    def _fitted(self, data: Any) -> Fitted:
        evaluate, rows, n_rows = self._bind(data)
        quantiles = np.column_stack([evaluate(list(own)) for own in self.estimates])
        variances = [
            self._variances(derivatives(evaluate, list(own), self.sizes), k)
            for k, own in enumerate(self.estimates)
        ]
        return Fitted(rows, n_rows, quantiles, np.column_stack(variances))

    def _caption(self, k: int) -> str:
        return f"loss {show(self.loss[k], '.7g')}"


@dataclass(eq=False, repr=False, kw_only=True)
class NonlinearMixedFit(MixedFit, _CurveFit):
    _title: ClassVar[str] = "Nonlinear quantile mixed model"

    def _new_rows(self, data: Any) -> NewRows:
        evaluate, rows, n_rows = self._bind(data)
        random = [self.terms.index(name) for name in self.random.names]
        return NewRows(rows, n_rows, curved(evaluate, random, self.sizes))


def curved(evaluate: Evaluate, random: list[int], sizes: Floats) -> Surface:
    """Each random effect is added to its parameter."""

    def surface(fixed: Floats, effects: Floats) -> tuple[Floats, Floats, Floats]:
        parameters: list[Any] = list(fixed)
        for j, effect in zip(random, effects.T, strict=True):
            parameters[j] = parameters[j] + effect
        gradient = derivatives(evaluate, parameters, sizes)
        return evaluate(parameters), gradient, gradient[:, random]

    return surface
