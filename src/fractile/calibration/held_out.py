"""Calibrate a model that predicts tables of quantiles, on its predictions for held-out rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fractile.calibration.atoms import Atoms, learn_atoms
from fractile.calibration.calibrated import CalibratedDistribution
from fractile.calibration.folds import Folds
from fractile.calibration.level_map import LevelMap, learn_level_map
from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Floats, effective_size, evenly_spaced, is_sorted, require
from fractile.core.distribution import Distribution, Evidence
from fractile.core.grid import TableDistribution
from fractile.core.intake import TrainingData

_EVIDENCE_ROWS = 2_000
_FARTHEST = 4  # in half-widths of the 90% interval; no single outlier counts for more


class HeldOut(NamedTuple):
    table: Floats  # for `Folds.judged`, the quantiles at the knots
    disagreement: Floats  # for `Folds.paired`; zero unless the model is a mean of members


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
    plain = TableCalibration(knots, atoms, _bounds(data.y, atoms, allow_negative), None)
    if not correct_levels:
        return plain

    predicted = plain.uncorrected(table)
    y = np.where(
        np.isin(y, atoms.values), y, _as_for_the_mean(predicted, y, weights, held_out, folds)
    )
    kept = evenly_spaced(len(y), _EVIDENCE_ROWS)
    correction = Correction(
        learn_level_map(predicted, y, weights),
        effective_size(data.full_weights()[folds.tested]),
        table[kept],
        y[kept],
        weights[kept],
    )
    return TableCalibration(knots, atoms, plain.bounds, correction)


def _as_for_the_mean(
    predicted: Distribution, y: Floats, weights: Floats, held_out: HeldOut, folds: Folds
) -> Floats:
    """Draw outcomes in by as much as the mean of all members errs less than one of them.

    Without this, 90% intervals would cover up to 94%. The members' own part of the squared error
    goes as 1 / members, so one member and the mean of two show where the mean of all ends up. The
    two sides are measured apart, since a sharp edge gains far more than a long tail.
    """
    if not held_out.disagreement.any():
        return y
    median, *ends = predicted.quantile([0.5, 0.05, 0.95]).T
    paired, n_members = np.searchsorted(folds.judged, folds.paired), len(folds.splits)
    # By the first member, the second, and their mean.
    errors = (y - median)[paired] - np.outer([0, 1, 0.5], held_out.disagreement)
    factors = []
    for end in ends:
        reach = (end - median)[paired]
        sizes = np.divide(errors, reach, np.zeros_like(errors), where=reach != 0).clip(0, _FARTHEST)
        first, second, mean = sizes**2 @ weights[paired]
        kept = 2 * mean / (first + second) if first + second else 1
        factors.append(np.sqrt(np.clip(1 - 2 * (1 - kept) * (1 - 1 / n_members), 1 / n_members, 1)))
    return np.asarray(median + (y - median) * np.where(y < median, *factors))


def _bounds(y: Floats, atoms: Atoms, allow_negative: bool) -> Floats:
    """Many rows at the very end of the range mark a floor or a cap."""
    lowest = y.min() if y.min() in atoms.values else 0.0 if y.min() >= 0 else -np.inf
    highest = y.max() if y.max() in atoms.values else np.inf
    return np.array([-np.inf if allow_negative else lowest, highest])
