"""Choose the weights with which to average several models' predictions."""

import numpy as np
from scipy.optimize import minimize

from fractile.core.arrays import Floats
from fractile.core.loss import pinball

_SMOOTHING = 0.02  # of the kink, as a share of the best single loss


def blend_weights(errors: Floats, levels: Floats, weights: Floats, least_gain: float) -> Floats:
    """Shares, summing to one, that minimise the pinball loss of the weighted mean.

    `errors` has shape (n_models, n_rows, n_levels). A model is dropped if the loss without it is
    less than `least_gain` higher, as a share.
    """
    weights = weights / weights.sum() / len(levels)
    losses = pinball(errors, levels).sum(axis=2) @ weights
    if not losses.min() > 0:
        return np.eye(1, len(errors), int(losses.argmin())).ravel()
    errors = errors / losses.min()

    def loss_and_gradient(shares: Floats, models: list[int]) -> tuple[float, Floats]:
        blended = np.einsum("m,mrl->rl", shares, errors[models])
        sizes = np.hypot(blended, _SMOOTHING)
        loss = weights @ ((levels - 0.5) * blended + sizes / 2).sum(axis=1)
        slopes = weights[:, None] * (levels - 0.5 + blended / sizes / 2)
        return float(loss), np.einsum("mrl,rl->m", errors[models], slopes)

    def best(models: list[int]) -> tuple[float, Floats]:
        found = minimize(
            loss_and_gradient,
            np.full(len(models), 1 / len(models)),
            args=(models,),
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(models),
            constraints={"type": "eq", "fun": lambda s: s.sum() - 1, "jac": np.ones_like},
        )
        shares = np.zeros(len(errors))
        shares[models] = found.x.clip(0).round(3)  # so that rounding in y changes nothing
        return float(found.fun), shares / shares.sum()

    loss, shares = best(list(range(len(errors))))
    while np.count_nonzero(shares) > 1:
        models = np.flatnonzero(shares)
        loss_without, without = best(np.delete(models, shares[models].argmin()).tolist())
        if loss_without > loss * (1 + least_gain):
            break
        shares = without
    return shares
