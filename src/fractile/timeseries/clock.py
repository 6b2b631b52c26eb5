"""Place a series' timestamps on a regular grid. Nothing is ever shifted to make it fit."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from fractile.core.arrays import Indices

_MOST_STEPS_PER_VALUE = 3
_MONTH_DAYS = 30.44


@dataclass(frozen=True)
class Clock:
    """The times from `start` on. Without a `freq` they are whole numbers, `step` apart."""

    start: str  # a whole number or an ISO time
    freq: str | None
    step: int
    zone: str | None

    def times(self, n_steps: int) -> pd.Index:
        if self.freq is None:
            return pd.Index(int(self.start) + self.step * np.arange(n_steps))
        return pd.date_range(self._first(), periods=n_steps, freq=_offset(self.freq))

    def after(self, n_steps: int) -> "Clock":
        time = self.times(n_steps + 1)[-1]
        return replace(self, start=str(time) if self.freq is None else time.isoformat())

    def place(self, times: pd.Index) -> Indices:
        """The step of each time, counted from the start."""
        if isinstance(times, pd.DatetimeIndex) != (self.freq is not None):
            kind = "dates" if self.freq else "whole numbers"
            raise ValueError(f"The times must be {kind}, as in training, but one is {times[0]}.")
        if self.freq and (times.tz is None) != (self.zone is None):
            raise ValueError("The times must have a time zone if, and only if, training's had one.")
        first, second = self.times(2)
        if times.min() < first:
            raise ValueError(f"{times.min()} is already in the past. The next step is {first}.")
        # Months and business days vary in length, so this is only roughly the number of steps.
        if (times.max() - first) / (second - first) > 100 * len(times) + 100_000:
            raise ValueError(f"{times.max()} is too far from {first}. Check the times.")
        steps = self._until(times.max()).get_indexer(times)
        if (steps < 0).any():
            raise ValueError(
                f"{times[steps < 0][0]} is not a whole number of steps ({self.freq or self.step}) "
                f"after {first}. Correct it, resample the series, or pass freq."
            )
        return np.asarray(steps, np.int64)

    def _first(self) -> pd.Timestamp:
        first = pd.Timestamp(self.start)
        return first.tz_convert(self.zone) if self.zone else first

    def _until(self, last: Any) -> pd.Index:
        if self.freq is None:
            return pd.RangeIndex(int(self.start), last + 1, self.step)
        return pd.date_range(
            self._first(),
            last.tz_convert(self.zone) if self.zone else last,
            freq=_offset(self.freq),
        )


def read_times(y: Any, time: Any) -> pd.Index | None:
    """From `time`, or else a pandas index. None if the values only have their order."""
    if time is None:
        index = y.index if isinstance(y, pd.Series | pd.DataFrame) else None
        if index is None or index.equals(pd.RangeIndex(len(index))):
            return None
        if index.dtype.kind in "iu" and not index.is_monotonic_increasing:
            raise ValueError(
                "The index is shuffled whole numbers, which may be times or only row labels. "
                "Pass time=..., or y.to_numpy() if the rows are in order."
            )
        time = index
    times = pd.Index(time if isinstance(time, pd.Series | pd.Index) else np.asarray(time))
    if not isinstance(time, pd.Series | pd.Index):
        series = nw.from_native(time, series_only=True, pass_through=True)
        if zone := getattr(getattr(series, "dtype", None), "time_zone", None):
            times = times.tz_localize("UTC").tz_convert(zone)  # which NumPy has dropped
    if len(times) != len(y):
        raise ValueError(
            f"time has {len(times):,} values for {len(y):,} outcomes. They must match."
        )
    times = _as_times(times)
    if times.has_duplicates:
        raise ValueError(
            f"{times[times.duplicated()][0]} appears more than once. Add up or average such rows, "
            "fit each series by itself, or give local times their time zone."
        )
    return times


def learn_clock(times: pd.Index, freq: str | None) -> Clock:
    ordered = times.sort_values()
    if not isinstance(ordered, pd.DatetimeIndex):
        if freq:
            raise ValueError(f"freq={freq!r} needs dates, in the index or in time=....")
        step = int(pd.Series(np.diff(ordered)).mode()[0]) if len(ordered) > 1 else 1
        return Clock(str(ordered[0]), None, step, None)

    zone = None if ordered.tz is None else str(ordered.tz)
    if zone and zone.startswith("tz"):
        raise ValueError("dateutil's time zones have no name. Use y.tz_convert('Europe/London').")
    clocks = [
        Clock(ordered[0].isoformat(), f, 1, zone)
        for f in ([freq] if freq else _frequencies(ordered))
    ]
    spans = {}
    for clock in clocks:
        with contextlib.suppress(ValueError):
            spans[clock] = clock.place(ordered)[-1]
    if spans:
        return min(spans, key=spans.__getitem__)
    for clock in clocks:
        if clock.times(1)[0] == ordered[0]:
            return clock  # which will name the first misfit
    raise ValueError(f"Steps of {clocks[0].freq} do not start at {ordered[0]}. Change freq.")


def check_gaps(steps: Indices, clock: Clock, is_training: bool) -> None:
    n_steps = int(steps.max()) + 1
    if n_steps == len(steps):
        return
    first = clock.times(n_steps)[np.setdiff1d(np.arange(n_steps), steps)[0]]
    n_absent, step = n_steps - len(steps), clock.freq or clock.step
    found = f"{n_absent:,} of {n_steps:,} steps ({step}) are absent, first {first}"
    if is_training and n_steps > _MOST_STEPS_PER_VALUE * len(steps):
        raise ValueError(
            f"The times are too irregular: {found}. Resample the series or pass freq; or, to count "
            "every row as one step, number the rows instead."
        )
    warnings.warn(f"{found}. They are taken as unknown; add rows if they mean zero.", stacklevel=4)


def _as_times(times: pd.Index) -> pd.Index:
    if times.hasnans:
        raise ValueError(f"The time is missing in row {np.argmax(times.isna())}. Drop that row.")
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    if times.dtype.kind in "iuf":
        if (times % 1 != 0).any():
            raise ValueError(
                f"Times must be dates or whole numbers, not {times[times % 1 != 0][0]}."
            )
        whole = times.astype(np.int64)
        for form, unit in ("%Y%m%d", 10_000), ("%Y%m", 100):
            if 1900 * unit < whole.min() <= whole.max() < 2100 * unit:
                dates = pd.to_datetime(whole.astype(str), format=form, errors="coerce")
                return whole if dates.hasnans else dates
        return whole
    try:
        return pd.DatetimeIndex(pd.to_datetime(times, format="ISO8601"))
    except (TypeError, ValueError):
        raise ValueError(
            f"The times, such as {times[0]!r}, are not dates of one zone. Use pd.to_datetime."
        ) from None


def _frequencies(ordered: pd.DatetimeIndex) -> list[str]:
    """What the commonest difference could mean, the likeliest first."""
    if len(ordered) < 2:
        return ["D"]
    gap = pd.Series(ordered[1:] - ordered[:-1]).mode()[0]
    days = gap / pd.Timedelta(days=1)
    if days > 27 and abs(days / _MONTH_DAYS - (months := round(days / _MONTH_DAYS))) < 0.15:
        kinds = ["MS", "ME", " months", "BMS", "BME"]
        return [*(f"{months}{kind}" for kind in kinds), f"{round(days)}D"]
    if days > 0.9 and abs(days - round(days)) < 0.05:  # a day may have 23 or 25 hours
        return [f"{round(days)}D", "B", "SMS", "SME", f"{24 * round(days)}h"]
    return [to_offset(gap).freqstr]


def _offset(freq: str) -> Any:
    """pandas has no name for the same day of every month."""
    months, is_monthly, _ = freq.partition(" months")
    return pd.DateOffset(months=int(months)) if is_monthly else to_offset(freq)
