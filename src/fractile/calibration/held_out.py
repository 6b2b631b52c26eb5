"""Calibrate a model that predicts tables of quantiles, on its predictions for held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fractile.calibration.atoms import Atoms, learn_atoms
from fractile.calibration.averaging import for_the_mean
from fractile.calibration.calibrated import CalibratedDistribution
from fractile.calibration.folds import Folds
from fractile.calibration.level_map import LevelMap, learn_level_map, score_outcomes
from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Floats, Indices, effective_size, evenly_spaced, is_sorted, require
from fractile.core.distribution import Distribution, Evidence
from fractile.core.grid import TableDistribution
from fractile.core.intake import TrainingData

_EVIDENCE_ROWS = 2_000
_WALL_ROWS = 15  # fewer at the largest count may just be the end of a tail


class HeldOut(NamedTuple):
    """Tables of quantiles at the knots."""

    table: Floats  # for `Folds.judged`, by each row's judge
    second: Floats  # for `Folds.paired`, by the second judge

    @classmethod
    def of_mean(cls, predict: Callable[[int, Indices], Floats], folds: Folds) -> "HeldOut":
        """For a model that is the mean of its members, which `predict(split, rows)` asks."""
        table = folds.gather(predict, folds.judged)
        second = folds.gather(predict, folds.paired, second=True)
        return cls(table, second.reshape(-1, table.shape[1]))

    @classmethod
    def of_one(cls, table: Floats, folds: Folds) -> "HeldOut":
        """For a model that is fitted once, and so gains nothing from averaging."""
        return cls(table, table[np.searchsorted(folds.judged, folds.paired)])


@dataclass(frozen=True, eq=False)
class Correction:
    """A level map, and some of the rows that it was learned from."""

    level_map: LevelMap
    n_outcomes: int
    table: Floats
    outcomes: Floats
    weights: Floats
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)


@dataclass(frozen=True, eq=False)
class TableCalibration:
    knots: Floats
    atoms: Atoms
    bounds: Floats  # where the tails stop
    correction: Correction | None

    def apply(self, table: Floats) -> Distribution:
        predicted: Distribution = self.uncorrected(table)
        if self.correction:
            level_map, n_outcomes = self.correction.level_map, self.correction.n_outcomes
            predicted = CalibratedDistribution(predicted, level_map, n_outcomes, self._evidence)
        return BoundedDistribution(predicted, *self.bounds)

    def uncorrected(self, table: Floats) -> TableDistribution:
        table = self.atoms.snap(table)
        return TableDistribution(self.knots, table.clip(*self.bounds))

    def validate(self) -> None:
        knots, kept = self.knots, self.correction
        require(knots.ndim == 1 and is_sorted(knots) and 0 < knots[0] <= knots[-1] < 1, "levels")
        require(self.bounds.shape == (2,) and self.bounds[0] <= self.bounds[1], "bounds")
        self.atoms.validate()
        if kept:
            kept.level_map.validate()
            require(kept.table.shape == (kept.outcomes.size, len(knots)), "held-out rows")
            require(
                kept.outcomes.shape == kept.weights.shape == (len(kept.table),), "held-out rows"
            )

    def _evidence(self) -> Evidence:
        kept = self.correction
        assert kept
        return Evidence(self.apply(kept.table), kept.outcomes, kept.weights, kept.memo)


def calibrate_table(
    knots: Floats,
    held_out: HeldOut,
    data: TrainingData,
    folds: Folds,
    correct_levels: bool,
    allow_negative: bool,
) -> TableCalibration:
    table, rows = held_out.table, folds.judged
    y, weights = data.y[rows], data.full_weights()[rows]
    # A lone level says nothing about how probability is spread, so its table is widened to say so.
    spread = (knots, table) if len(knots) > 1 else (np.array([1e-9, 1 - 1e-9]), table[:, [0, 0]])
    atoms = learn_atoms(TableDistribution(*spread), y, weights)
    plain = TableCalibration(knots, atoms, _bounds(data, atoms, allow_negative), None)
    if not correct_levels:
        return plain

    predicted = plain.uncorrected(table)
    level_map = learn_level_map(predicted, y, weights)
    paired = np.searchsorted(rows, folds.paired)
    if not np.array_equal(table[paired], held_out.second):
        tables = table[paired], held_out.second, table[paired] / 2 + held_out.second / 2
        scores = np.array([score_outcomes(plain.uncorrected(t), y[paired]) for t in tables])
        level_map = for_the_mean(level_map, scores, weights[paired], len(folds.splits))
    kept = evenly_spaced(len(y), _EVIDENCE_ROWS)
    correction = Correction(
        level_map,
        effective_size(data.full_weights()[folds.tested]),
        table[kept],
        y[kept],
        weights[kept],
    )
    return TableCalibration(knots, atoms, plain.bounds, correction)


def _bounds(data: TrainingData, atoms: Atoms, allow_negative: bool) -> Floats:
    """Many rows at the very end of the range mark a floor or a cap."""
    y = data.y
    is_floor, is_cap = (
        v in atoms.values and np.sum(y == v) >= _WALL_ROWS for v in (y.min(), y.max())
    )
    lowest = y.min() if is_floor else 0.0 if data.is_never_negative() else -np.inf
    highest = y.max() if is_cap else np.inf
    return np.array([-np.inf if allow_negative else lowest, highest])
