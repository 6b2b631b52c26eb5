"""Minimise a sum of kinks plus a quadratic, which the simplex method cannot.

This is Mehrotra's predictor-corrector method. Each residual is split into `above - below`, and each
dual has room `to_high` and `to_low`; the products above * to_high and below * to_low go to zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fractile.core.arrays import Floats
from fractile.solver.problem import Kinks

_MOST_STEPS = 100
_PRECISION = 1e-11


Solve = Callable[[Floats], Floats]
Factorise = Callable[[Any], Solve | None]  # None if the system is singular


def factorise_dense(system: Floats) -> Solve | None:
    factor, failed = lapack.dpotrf(system + np.diag(1e-15 * system.diagonal()))
    return None if failed else lambda right: lapack.dpotrs(factor, right)[0]


def minimise_with_quadratic(
    kinks: Kinks, quadratic: Any, pull: Floats, unit: float, factorise: Factorise = factorise_dense
) -> tuple[Floats, Floats] | None:
    """Minimise kinks(x) + x @ quadratic @ x / 2 - pull @ x, near x = 0; `unit` is a typical x.

    Returns x and the duals, or None if it does not converge.
    """
    rows, low, high = kinks.rows, kinks.low, kinks.high
    targets, quadratic = kinks.targets / unit, quadratic * unit
    x = np.zeros(len(pull))
    parts = np.maximum([targets, -targets], 0) + 1  # above, below
    rooms = np.array([high - low, high - low]) / 2  # to_high, to_low
    signs = np.array([[1.0], [-1.0]])
    weight = np.minimum(high - low, np.median(high - low)).sum()  # without the steep kinks
    forces = weight + np.abs(pull).sum()

    for n_steps in range(_MOST_STEPS):
        duals = low + rooms[1]
        imbalance, gap = rows.T @ duals + pull - quadratic @ x, np.vdot(parts, rooms)
        # An imbalance costs only its square, so one that rounding will not let fall is accepted.
        balance = 1e-8 if n_steps < _MOST_STEPS // 2 else 1e-6
        if gap <= _PRECISION * weight and np.abs(imbalance).max() <= balance * forces:
            return x * unit, duals
        stiffness = 1 / (parts / rooms).sum(axis=0)
        scaled = rows * np.sqrt(stiffness)[:, None]  # so that BLAS does half the product
        if (solve := factorise(quadratic + scaled.T @ scaled)) is None:
            return None

        aims = np.zeros_like(parts)  # for the products: first zero, then a corrected central value
        for is_corrector in (False, True):
            push = targets - rows @ x - (signs * aims / rooms).sum(axis=0)
            step = solve(rows.T @ (stiffness * push) + imbalance)
            room_steps = -signs * stiffness * (push - rows @ step)
            part_steps = (aims - parts * room_steps) / rooms - parts
            tightest = max((-room_steps / rooms).max(), (-part_steps / parts).max())
            length = min(1, 0.995 / tightest) if tightest > 0 else 1
            if not is_corrector:
                reached = np.vdot(parts + length * part_steps, rooms + length * room_steps)
                # A gap closed ahead of the imbalance leaves the system too stiff to mend it.
                least = min(gap, max(_PRECISION * weight / 3, 1e-6 * np.abs(imbalance).max()))
                central = max((reached / gap) ** 3 * gap, least)
                aims = central / parts.size - length * part_steps * room_steps
        x, parts, rooms = (
            x + length * step,
            parts + length * part_steps,
            rooms + length * room_steps,
        )
    return None
