"""Cross-fitting: fit a model on each fold, and judge it on the rows that it left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from fractile.calibration.level_map import MOST_JUDGED
from fractile.core.arrays import Floats, Indices, evenly_spaced
from fractile.core.progress import show_progress
from fractile.core.threads import run_evenly, run_tasks

Member = TypeVar("Member")

NOBODY = -1


class Split(NamedTuple):
    train: Indices
    test: Indices  # empty for a last fit on all rows
    seed: int


@dataclass(frozen=True, eq=False)
class Folds:
    """A model is the mean of its folds' members, unless `needs_refit`.

    That mean errs less than the single member that judges a training row. To measure by how much,
    a few *paired* rows are left out by a second member too.
    """

    splits: list[Split]
    judge: Indices  # for each row, the split that tests it, or NOBODY
    second_judge: Indices
    units: Indices  # for each row, a random number that it shares with the rest of its group
    are_random: bool  # so rows are taken as independent, and out-of-bag rows are as good as these
    needs_refit: bool
    n_jobs: int | None

    @property
    def tested(self) -> Indices:
        return np.flatnonzero(self.judge != NOBODY)

    @property
    def paired(self) -> Indices:
        return np.flatnonzero(self.second_judge != NOBODY)

    @property
    def judged(self) -> Indices:
        """Enough of the tested rows to calibrate on, with all the paired ones."""
        tested = self.tested
        return np.union1d(tested[evenly_spaced(len(tested), MOST_JUDGED)], self.paired)

    def among_tested(self) -> "Folds":
        """Folds for a second stage, which has only the rows that the first one tested."""
        tested = self.tested
        if len(tested) == len(self.judge):
            return self
        judge, units = self.judge[tested], self.units[tested]
        if len(self.splits) == 1:
            judge = np.unique(units, return_inverse=True)[1] % 3
        splits = []
        for k in range(judge.max() + 1):
            train, _, seed = self.splits[k % len(self.splits)]
            # The earliest of ordered folds has no tested rows before it, and makes do with later.
            choices = np.isin(tested, train), judge != k, judge == k
            is_trained = next(flags for flags in choices if flags.any())
            splits.append(Split(np.flatnonzero(is_trained), np.flatnonzero(judge == k), seed))
        unpaired = self.second_judge[tested]
        return replace(
            self, splits=splits, judge=judge, second_judge=unpaired, units=units, needs_refit=True
        )

    def within(self, split: Split) -> Split:
        """A split of this one's training rows, if they are enough."""
        units = self.units[split.train]
        is_held = units <= np.quantile(units, 0.15)
        if len(units) < 20 or is_held.all():
            return split
        return Split(split.train[~is_held], split.train[is_held], split.seed)

    def fit(self, learn: Callable[[Split], Member]) -> list[Member]:
        members = run_evenly(learn, self.splits, self.n_jobs)
        return list(show_progress(members, len(self.splits), "Fitting folds"))

    def final(
        self, members: list[Member], refit: Callable[[Split, Member], Member]
    ) -> tuple[Member, ...]:
        """The members to predict with. `refit` may copy the last member's stopping point."""
        if not self.needs_refit:
            return tuple(members)
        everything = np.arange(len(self.judge))
        return (refit(Split(everything, everything[:0], self.splits[-1].seed), members[-1]),)

    def gather(
        self, predict: Callable[[int, Indices], Floats], rows: Indices, second: bool = False
    ) -> Floats:
        """Each row's prediction by the member that left it out, from `predict(split, rows)`."""
        judges = (self.second_judge if second else self.judge)[rows]
        used = np.unique(judges).tolist()
        parts = list(run_tasks(lambda k: predict(k, rows[judges == k]), used, self.n_jobs))
        order = np.argsort(np.argsort(judges, kind="stable"))
        return np.concatenate(parts)[order] if parts else np.empty(0)
