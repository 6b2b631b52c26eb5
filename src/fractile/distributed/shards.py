"""Deal the rows out at random: some to hold out, and the rest into shards of bounded size.

Each shard is a fair sample of the whole table, however that was sorted and cut.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from fractile.core.arrays import Floats
from fractile.core.intake import TrainingData
from fractile.distributed.census import Census
from fractile.distributed.partitions import lazily, lottery, scan

Shard = tuple[Any, Floats, Floats]  # features, targets, and weights that average about one

_HELD_OUT, _HELD_OUT_SHARE, _FEWEST_ROWS = 50_000, 0.2, 1_000


@dataclass(frozen=True, eq=False)
class Deal:
    census: Census
    seed: int

    @classmethod
    def of(cls, census: Census, random_state: Any) -> "Deal":
        if census.n_rows < _FEWEST_ROWS:
            raise ValueError(
                f"The table has only {census.n_rows:,} rows, too few to hold some out. Fit it "
                "in memory, on frame.compute()."
            )
        return cls(census, int(check_random_state(random_state).randint(2**30)))

    @property
    def held_share(self) -> float:
        return min(_HELD_OUT / self.census.n_rows, _HELD_OUT_SHARE)

    @property
    def n_left(self) -> int:
        return math.ceil(self.census.n_rows * (1 - self.held_share))

    def held_out(self, client: Any, frame: Any) -> TrainingData:
        def draw(part: pd.DataFrame, number: int) -> pd.DataFrame:
            rows = self.census.roles.outcomes(part)[0]
            return part.iloc[rows[lottery(self.seed, number, len(rows)) < self.held_share]]

        parts = [part for part in scan(client, frame, draw, "Sampling") if len(part)]
        data = self.census.read(pd.concat(parts, ignore_index=True))[0]
        return data.take(np.arange(len(data.y)))

    def shards(
        self, frame: Any, n_shards: int, size: float, convert: Callable[[Floats], Any]
    ) -> list[Any]:
        """Delayed shards of about `size` rows, with `convert` applied to their features."""
        edges = self.held_share + np.arange(n_shards + 1) * size / self.census.n_rows
        hands = lazily(frame, functools.partial(self._deal, edges, convert))
        return [dask.delayed(_join)([hand[k] for hand in hands]) for k in range(n_shards)]

    def _deal(
        self, edges: Floats, convert: Callable[[Floats], Any], part: pd.DataFrame, number: int
    ) -> list[Shard]:
        rows = self.census.roles.outcomes(part)[0]
        places = np.searchsorted(edges, lottery(self.seed, number, len(rows)), "right") - 1
        hands = [self.census.read(part.iloc[rows[places == k]])[0] for k in range(len(edges) - 1)]
        return [(convert(hand.features.matrix), hand.y, hand.full_weights()) for hand in hands]


def relative(weights: Floats) -> Floats | None:
    """As models take them: averaging one, or None if all are equal."""
    return weights / weights.mean() if np.ptp(weights) else None


def _join(hands: list[Shard]) -> Shard:
    features, y, weights = map(np.concatenate, zip(*hands, strict=True))
    return features, y, weights
