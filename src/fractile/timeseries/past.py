"""What is known of a series, and how much less that says after a gap."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices, require

_LONGEST_STRETCH, _RECENT_STEPS = 1_000, 5_000


@dataclass(frozen=True, eq=False)
class Past:
    values: Floats  # a gap has the last value known
    ages: Indices  # how many steps ago that was
    drift: Floats  # drift[k] is the largest mean change over k + 1 steps or fewer

    @classmethod
    def of(cls, y: Floats) -> "Past":
        recent = y[-_RECENT_STEPS:]
        stretches = range(1, min(len(y) // 2, _LONGEST_STRETCH) + 1)
        changes = (np.abs(recent[k:] - recent[:-k]) for k in stretches)
        means = [np.nansum(sizes) / max(np.sum(sizes >= 0), 1) for sizes in changes]
        return cls(np.empty(0), np.empty(0, np.int64), np.maximum.accumulate(means)).then(y)

    def __len__(self) -> int:
        return len(self.values)

    def then(self, y: Floats) -> "Past":
        steps = np.arange(len(y))
        before = -1 - (self.ages[-1] if len(self) else 0)
        ages = steps - np.maximum.accumulate(np.where(np.isnan(y), before, steps))
        values = np.array(pd.Series(np.append(self.values, y)).ffill())
        return Past(values, np.append(self.ages, ages), self.drift)

    def latest(self, n_steps: int) -> "Past":
        return Past(self.values[-n_steps:], self.ages[-n_steps:], self.drift)

    def widen(self, table: Floats, targets: Indices, ahead: int) -> Floats:
        """A forecast from a stale value really looks further ahead, by the value's age."""
        meant = self.drift.take(ahead - 1, mode="clip")
        real = self.drift.take(ahead - 1 + self.ages[targets - ahead], mode="clip")
        offsets = table - table[:, [table.shape[1] // 2]]
        return table + offsets * (real[:, None] / meant - 1) if meant else table

    def validate(self, n_steps: int) -> None:
        require(self.values.shape == self.ages.shape == (n_steps,), "latest values")
        require(self.drift.ndim == 1 and len(self.drift) > 0, "latest values")
