"""The features from which a step is forecast, some steps before it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices
from fractile.timeseries.clock import Clock

_CYCLE_DAYS = {"day": 1.0, "week": 7.0, "year": 365.25}
_MOST_SEASON_STEPS = 400
_USUAL_LAGS = 7
_MEMORY = 4  # the recent mean and volatility look this many times as far back as the lags


@dataclass(frozen=True)
class Design:
    lags: tuple[int, ...]  # 1 is the last value known
    memory: int  # steps in the recent mean and volatility; 0 for none
    seasons: tuple[int, ...]  # in steps
    cycles: tuple[str, ...]

    @classmethod
    def choose(cls, lags: Any, clock: Clock, n_steps: int, horizon: int) -> "Design":
        """A calendar cycle is used if it has several steps, and the series has two of it."""
        cycles = {}
        if clock.freq:
            times = clock.times(61)
            step_days = (times[-1] - times[0]) / pd.Timedelta(days=60)
            steps = {name: days / step_days for name, days in _CYCLE_DAYS.items()}
            cycles = {
                name: round(size) for name, size in steps.items() if 3.5 < size < n_steps / 1.9
            }
        if not isinstance(lags, str):
            chosen = range(1, lags + 1) if np.ndim(lags) == 0 else sorted(set(map(int, lags)))
            return cls(tuple(chosen), 0, (), tuple(cycles))
        room = (n_steps - horizon) // 3
        n_lags = int(np.clip(room // 4, 1, _USUAL_LAGS))
        # A day's value a year ago says less than the calendar does, and would cost a year of rows.
        seasons = [
            size
            for name, size in cycles.items()
            if size <= min(room, _MOST_SEASON_STEPS) and (name != "year" or size < 60)
        ]
        return cls(tuple(range(1, n_lags + 1)), _MEMORY * n_lags, tuple(seasons), tuple(cycles))

    @property
    def reach(self) -> int:
        """How many known values a forecast needs."""
        return max(1, self.memory, *self.lags, *(size + 1 for size in self.seasons))

    def build(self, past: Floats, targets: Indices, times: pd.Index, ahead: int) -> dict[str, Any]:
        """Columns for the steps `targets` of `past`, each from what is known `ahead` steps before.

        `past` has no gaps, and need not run as far as the targets.
        """
        origins = targets - ahead
        columns: dict[str, Any] = {f"lag {lag}": past[origins - lag + 1] for lag in self.lags}
        if self.memory:
            recent = past[origins[:, None] - np.arange(self.memory)]
            columns["recent mean"] = recent.mean(axis=1)
            columns["recent volatility"] = np.abs(np.diff(recent)).mean(axis=1)
        for size in self.seasons:
            back = size * math.ceil(ahead / size)
            columns[f"{size} steps' season"] = past[targets - back]
            columns[f"{size} steps' season, at the origin"] = past[origins - size]
        return columns | self._calendar(times)

    def _calendar(self, times: Any) -> dict[str, Any]:
        columns = {}
        for cycle in self.cycles:
            if cycle == "week":
                columns["weekday"] = pd.Categorical(times.day_of_week)
                continue
            turns = (
                (times.hour + times.minute / 60) / 24
                if cycle == "day"
                else times.day_of_year / 365.25
            )
            for harmonic in range(1, 5 if cycle == "day" else 3):
                angles = 2 * np.pi * harmonic * np.asarray(turns)
                columns[f"{cycle} sine {harmonic}"] = np.sin(angles)
                columns[f"{cycle} cosine {harmonic}"] = np.cos(angles)
        return columns
