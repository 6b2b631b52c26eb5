"""Keep one horizon's quantiles calibrated as outcomes arrive, at every knot at once.

A knot's error is the outcome less the model's quantile there. Its correction is that level's
quantile of the recent errors (EnCQR). Adaptive conformal inference also steers the level by the
misses so far (Gibbs and Candès 2021), and conformal PID adds a term that tracks the misses and one
that integrates them (Angelopoulos, Candès and Tibshirani 2023).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from fractile.core.arrays import Flags, Floats, Indices, for_kernel, require
from fractile.core.grid import KNOTS
from fractile.core.jit import kernel, subroutine

METHODS = ("encqr", "aci", "pid")
_ENCQR, _ACI, _PID = range(3)
_STEER, _MISSES = range(2)
_ACI_RATE = 0.01  # for the level 0.05, one step ahead
_PID_RATE = 0.03  # as a share of the recent errors' 90% range
_SATURATION = 1.0
_FEWEST_ERRORS = 4


@dataclass(frozen=True, eq=False)
class Tracker:
    recent: Floats  # (at most `window`, n_knots) errors, the oldest first
    issued: Floats  # (steps ahead, n_knots): the corrections for the outcomes still to come
    state: Floats  # (2, n_knots): the steering so far, and the sum of misses less their due
    n_seen: int  # outcomes since the fit
    n_steps: int  # the errors from the fit, and the steps since
    independence: float  # what one error is worth, given its likeness to the one before

    @classmethod
    def start(cls, errors: Floats, ahead: int, window: int) -> "Tracker":
        zeros = np.zeros((2, len(KNOTS)))
        deviations = errors[:, len(KNOTS) // 2] - errors[:, len(KNOTS) // 2].mean()
        deviations /= np.abs(deviations).max() or 1
        likeness = np.clip(
            deviations[1:] @ deviations[:-1] / (deviations @ deviations or 1), 0, 0.9
        )
        blank = cls(
            errors[-window:],
            zeros[:1],
            zeros,
            0,
            len(errors),
            float((1 - likeness) / (1 + likeness)),
        )
        first = blank.advance(np.full((1, len(KNOTS)), np.nan), "encqr", window)[1].issued
        return replace(blank, issued=first.repeat(ahead, axis=0))

    def advance(self, errors: Floats, method: str, window: int) -> tuple[Floats, "Tracker"]:
        """The corrections that had been issued for these steps, and the tracker after them.

        A step without an outcome has NaN errors.
        """
        is_known, ahead = ~np.isnan(errors[:, 0]), len(self.issued)
        stream, state = np.vstack([self.recent, errors[is_known]]), self.state.copy()
        corrections = np.empty((len(KNOTS), ahead + len(errors)))
        corrections[:, :ahead] = self.issued.T
        ordered = np.zeros((len(KNOTS), min(window, len(stream)) + 1))
        ordered[:, : len(self.recent)] = np.sort(self.recent.T)
        counts = len(self.recent), self.n_seen, window
        _track(
            METHODS.index(method),
            KNOTS,
            for_kernel(stream.T),
            is_known,
            *counts,
            ordered,
            state,
            corrections,
        )
        used, issued = np.split(corrections.T, [len(errors)])
        n_seen, n_steps = self.n_seen + int(is_known.sum()), self.n_steps + len(errors)
        return used, Tracker(
            stream[-window:].copy(), issued.copy(), state, n_seen, n_steps, self.independence
        )

    def hedge(self, table: Floats, steps: Indices) -> Floats:
        """Widen the forecasts of these next steps as Student's t would, while errors are few."""
        n_errors = self.independence * (self.n_steps + steps + 1 - len(self.issued))
        n_errors = n_errors.clip(min=_FEWEST_ERRORS)[:, None]
        excess = stdtrit(n_errors, 0.95) / ndtri(0.95) * np.sqrt(1 + 1 / n_errors) - 1
        return np.asarray(table + excess * (table - np.median(table, axis=1, keepdims=True)))

    def validate(self, ahead: int, window: int) -> None:
        shapes = self.recent.shape[1:], self.issued.shape, self.state.shape
        require(shapes == ((len(KNOTS),), (ahead, len(KNOTS)), (2, len(KNOTS))), "calibration")
        require(
            0 < len(self.recent) <= window and self.n_seen >= 0 and self.independence > 0,
            "calibration",
        )


@kernel
def _track(
    method: int,
    levels: Floats,
    stream: Floats,
    is_known: Flags,
    n_recent: int,
    n_seen: int,
    window: int,
    ordered: Floats,
    state: Floats,
    corrections: Floats,
) -> None:
    ahead = corrections.shape[1] - len(is_known)
    for knot in range(len(levels)):
        level, errors, kept = levels[knot], stream[knot], ordered[knot]
        # Feedback comes `ahead` steps late, so it must be gentler not to overshoot.
        gain = math.sqrt(level * (1 - level) / (0.05 * 0.95 * ahead))
        position = size = n_recent
        for step in range(len(is_known)):
            if is_known[step]:
                error, used = errors[position], corrections[knot, step]
                # A tie could count either way, and is taken to undo the steering.
                is_above = error > used or (error == used and state[_STEER, knot] < 0)
                surprise = is_above - (1 - level)
                spread = _quantile(kept[:size], 0.95) - _quantile(kept[:size], 0.05)
                rate = _ACI_RATE * gain if method == _ACI else _PID_RATE * spread / math.sqrt(ahead)
                state[_STEER, knot] += rate * surprise
                state[_MISSES, knot] += surprise
                _insert(kept, size, error)
                position, size = position + 1, size + 1
                if size > window:
                    _remove(kept, size, errors[position - size])
                    size -= 1
            steer = state[_STEER, knot]
            correction = _quantile(kept[:size], level + (steer if method == _ACI else 0.0))
            if method == _PID:
                n_steps = n_seen + position - n_recent + window
                pressure = state[_MISSES, knot] * math.log(n_steps) / (n_steps * _SATURATION)
                spread = _quantile(kept[:size], 0.95) - _quantile(kept[:size], 0.05)
                correction += steer + spread * math.tan(min(max(pressure, -1.5), 1.5)) / ahead
            corrections[knot, step + ahead] = correction


@subroutine
def _quantile(ordered: Floats, level: float) -> float:
    """By the rule of `calibration.ranks`. Levels beyond 0 and 1 carry on outwards."""
    place = min(max(level * (len(ordered) + 1) - 1, 0.0), len(ordered) - 1.0)
    low = int(place)
    value = ordered[low] + (place - low) * (ordered[min(low + 1, len(ordered) - 1)] - ordered[low])
    beyond = min(level, 0.0) + max(level - 1, 0.0)
    return float(value + 10 * beyond * (ordered[-1] - ordered[0]))


@subroutine
def _insert(ordered: Floats, size: int, value: float) -> None:
    while size > 0 and ordered[size - 1] > value:
        ordered[size] = ordered[size - 1]
        size -= 1
    ordered[size] = value


@subroutine
def _remove(ordered: Floats, size: int, value: float) -> None:
    for i in range(size - 1):
        ordered[i] = ordered[i + 1] if ordered[i] >= value else ordered[i]
