"""Read censored times, and estimate how long rows stay under observation."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fractile.core.arrays import Flags, Floats
from fractile.core.columns import Table
from fractile.core.intake import read_target, read_weights

# Follow-up ends where less than this share of rows would still be observed, so no weight tops 4.
# With the usual 5%, a handful of rows stands for all survivors, and a fit slips under them.
LEAST_OBSERVED = 0.25


class Outcomes(NamedTuple):
    time: Floats
    event: Flags
    weights: Floats

    def keys(self) -> tuple[Floats, Floats]:
        """The distinct times, and each row's key (see `trees.layout`)."""
        times, ranks = np.unique(self.time, return_inverse=True)
        return times, 2.0 * ranks + ~self.event


class FollowUp(NamedTuple):
    horizons: Floats  # for each row, the last time of which the data can speak
    observed: Floats  # its chance of being under observation up to its own time, or that horizon

    def weights(self, outcomes: Outcomes) -> Floats:
        """Rows whose fate up to the horizon is known stand in for those that were lost."""
        is_known = outcomes.event | (outcomes.time >= self.horizons)
        return np.where(is_known, outcomes.weights / self.observed.clip(LEAST_OBSERVED), 0)


def read_outcomes(y: Any, event: Any, sample_weight: Any, n_rows: int | None = None) -> Outcomes:
    if event is None:
        y, event = _unpack(y)
    weights = read_weights(sample_weight, n_rows)
    time = read_target(y, n_rows if weights is None else len(weights), weights)
    flags = np.asarray(event)
    if flags.shape != time.shape:
        raise ValueError(f"event has shape {flags.shape} for {len(time):,} times. They must match.")
    for odd in flags[~pd.Series(flags).isin([0, 1]).to_numpy()][:1].tolist():
        raise ValueError(
            f"event must be 1 or True where the event happened and 0 or False where the time is "
            f"censored, but holds {odd!r}. Pass a comparison, as in event=status == 2."
        )
    if time.min() < 0:
        raise ValueError(f"Times cannot be negative, but one is {time.min():g}.")
    return Outcomes(time, flags.astype(bool), np.ones(len(time)) if weights is None else weights)


def require_events(outcomes: Outcomes) -> None:
    if not outcomes.weights[outcomes.event].any():
        raise ValueError("Every time is censored, so no quantile is identified. Check event.")


def kaplan_meier(time: Floats, event: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and the chance of lasting beyond each."""
    times, ranks = np.unique(time, return_inverse=True)
    at_risk = np.cumsum(np.bincount(ranks, weights)[::-1])[::-1]
    return times, np.cumprod(1 - np.bincount(ranks, weights * event) / at_risk.clip(1e-300))


def common_follow_up(outcomes: Outcomes) -> FollowUp:
    """For censoring that does not depend on the features."""
    times, keys = outcomes.keys()
    steps, remaining = kaplan_meier(keys, ~outcomes.event, outcomes.weights)
    # A row that fails at some time escapes the censoring at that very time.
    observed = np.append(1, remaining)[np.searchsorted(steps, 2 * np.arange(len(times)), "right")]
    is_seen = times <= outcomes.time[outcomes.weights > 0].max()
    last = np.count_nonzero(is_seen & (observed >= LEAST_OBSERVED)) - 1
    ranks = np.minimum(keys // 2, last).astype(np.int64)
    horizon = times[last]
    if outcomes.event[(outcomes.time >= horizon) & (outcomes.weights > 0)].all():
        horizon, ranks = np.inf, (keys // 2).astype(np.int64)  # follow-up outlasted every row
    return FollowUp(np.full(len(keys), horizon), observed[ranks])


def _unpack(y: Any) -> tuple[Any, Any]:
    if len(fields := getattr(getattr(y, "dtype", None), "names", None) or ()) == 2:
        return tuple(y[name] for name in sorted(fields, key=lambda name: y.dtype[name].kind == "b"))
    if np.shape(y)[1:] == (2,):
        return Table(y).column(0), Table(y).column(1)
    raise ValueError(
        "Say which times are censored: pass event=, true where the event happened. In a search or "
        "cross-validation, pass y as two columns, time and event, so that scoring sees both."
    )
