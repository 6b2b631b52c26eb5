"""Minimise a curve's pinball loss, by solving one linear quantile regression after another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from fractile.core.arrays import Flags, Floats
from fractile.core.loss import pinball
from fractile.regression.nonlinear.curve import Evaluate, derivatives
from fractile.solver.conditioning import independent_columns
from fractile.solver.exact import solve
from fractile.solver.fitting import Data, pose

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_DEPENDENT = 1e-7  # well above the error of numerical derivatives


class Minimum(NamedTuple):
    parameters: Floats
    loss: float
    converged: bool
    is_identified: Flags  # False for a parameter that does nothing that earlier ones cannot


@dataclass(frozen=True, eq=False)
class CurveProblem:
    evaluate: Evaluate
    y: Floats
    sizes: Floats
    n_jobs: int | None

    def gradient(self, parameters: Floats) -> Floats:
        return derivatives(self.evaluate, list(parameters), self.sizes)

    def sizes_at(self, parameters: Floats) -> Floats:
        """How far each parameter must move to shift the curve by about the spread of the data."""
        slopes = np.sqrt(np.mean(self.gradient(parameters) ** 2, axis=0))
        with np.errstate(all="ignore"):
            sizes = np.abs(self.y - np.median(self.y)).mean() / slopes
        largest = np.maximum(np.abs(parameters), self.sizes)
        return np.where(sizes > 0, np.clip(sizes, 1e-6 * np.abs(parameters), largest), largest)

    def approach(self, start: Floats) -> Floats:
        """A robust, smooth fit, whose trust region copes with a far start better than lines do."""
        found = start
        for _ in range(2):
            spread = np.median(np.abs(self.y - self.evaluate(list(found)))) or 1.0
            found = least_squares(
                lambda parameters, unit=spread: (self.evaluate(list(parameters)) - self.y) / unit,
                found,
                lambda parameters, unit=spread: np.nan_to_num(self.gradient(parameters)) / unit,
                x_scale="jac",
                loss="soft_l1",
                ftol=1e-3,
                xtol=None,
                gtol=None,
                max_nfev=100,
            ).x
        return found

    def minimise(self, start: Floats, level: float, weights: Floats | None = None) -> Minimum:
        def judge(parameters: Floats) -> tuple[Floats, float]:
            residuals = self.y - self.evaluate(list(parameters))
            with np.errstate(all="ignore"):
                losses = pinball(residuals, level)
                return residuals, float(losses.sum() if weights is None else losses @ weights)

        parameters, (residuals, loss) = start, judge(start)
        rounding = 1e-10 * np.abs(self.y - np.median(self.y)).sum()
        promised, is_identified = np.inf, np.ones(len(start), bool)
        for _ in range(_MOST_STEPS):
            if not (is_identified := identified(gradient := self.gradient(parameters))).any():
                break
            line = pose(Data(gradient * is_identified, residuals, weights, False, self.n_jobs))
            solution = solve(line.at_level(level), np.zeros(line.n_coefficients))
            step, promised = line.original(solution.coefficients)[0, 1:], loss - solution.loss
            if promised <= 1e-10 * loss + rounding:
                break
            for share in 0.5 ** np.arange(_MOST_HALVINGS):
                trial, trial_loss = judge(parameters + share * step)
                if loss - trial_loss > 0.1 * share * promised:
                    parameters, residuals, loss = parameters + share * step, trial, trial_loss
                    break
            else:
                break
            # Between two vertices the steps zigzag, for gains far below any statistical meaning.
            if share < 1 and promised < 1e-4 * loss / len(self.y):
                break
        converged = promised <= 0.02 * loss / len(self.y) + rounding
        return Minimum(parameters, loss, converged, is_identified)


def identified(gradient: Floats) -> Flags:
    """Which parameters move the curve in a way that earlier ones cannot."""
    is_identified = np.zeros(gradient.shape[1], bool)
    if np.isfinite(gradient).all():
        is_identified[independent_columns(gradient, _DEPENDENT)[0]] = True
    return is_identified
