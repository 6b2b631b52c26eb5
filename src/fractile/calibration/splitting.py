"""Make `Folds` from a model's `cv` and `groups`."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from fractile.calibration.folds import NOBODY, Folds, Split
from fractile.core.arrays import Flags, Floats, Indices

Pairs = list[tuple[Indices, Indices]]

# On a large table one fifth of the rows is plenty to learn a spread from, at a fifth of the cost.
_N_FOLDS, _LARGE, _MOST_HELD_OUT = 5, 75_000, 40_000
_PAIRED_SHARE, _FEWEST_PAIRED, _MOST_PAIRED = 0.15, 25, 2_000


def make_folds(
    cv: Any,
    y: Floats,
    is_kept: Flags,
    groups: Any,
    random: np.random.RandomState,
    n_jobs: int | None,
    with_pairs: bool = True,
) -> Folds:
    """`groups` and the user's own splits number the rows as given, with those of weight 0."""
    if isinstance(cv, Integral | str) and cv != "auto" and (isinstance(cv, str) or int(cv) < 2):
        raise ValueError(f'cv must be "auto", a number of folds from 2, or a splitter, not {cv!r}.')
    n_rows, units = len(y), _units(groups, is_kept)
    units = random.permutation(units.max() + 1)[units]
    are_ours = isinstance(cv, Integral | str)
    pairs = _random_splits(cv, units) if are_ours else user_splits(cv, is_kept, y, groups)

    judge, second = np.full((2, n_rows), NOBODY)
    for k, (_, test) in enumerate(pairs):
        judge[test] = k
    is_partition = sum(len(test) for _, test in pairs) == n_rows == np.sum(judge != NOBODY)
    n_paired = int(min(_PAIRED_SHARE, _MOST_PAIRED / n_rows) * (units.max() + 1))
    if with_pairs and is_partition and len(pairs) > 1 and n_paired >= _FEWEST_PAIRED:
        wished = np.where(units < n_paired, (judge + 1) % len(pairs), NOBODY)
        shrunk = [(train[wished[train] != k], test) for k, (train, test) in enumerate(pairs)]
        if all(len(train) for train, _ in shrunk):
            pairs, second = shrunk, wished

    seeds = random.randint(2**31 - 1, size=len(pairs)).tolist()
    return Folds(
        [Split(*pair, seed) for pair, seed in zip(pairs, seeds, strict=True)],
        judge,
        second,
        units,
        are_random=are_ours and groups is None,
        needs_refit=not (are_ours or is_partition),
        n_jobs=n_jobs,
    )


def user_splits(cv: Any, is_kept: Flags, y: Floats, groups: Any = None) -> Pairs:
    position, pairs = np.cumsum(is_kept) - 1, []
    for split in check_cv(cv).split(position, y[position], groups):
        train, test = (position[rows][is_kept[rows]] for rows in split)
        if np.isin(test, train).any():
            raise ValueError("cv tests a row that it also trains on. Keep the two sides apart.")
        if len(train) and len(test):
            pairs.append((train, test))
    if not pairs:
        raise ValueError("cv gave no split with rows on both sides. Pass a number of folds.")
    return pairs


def _units(groups: Any, is_kept: Flags) -> Indices:
    """For each row, the number of the smallest set of rows that must stay together."""
    if groups is None:
        return np.arange(np.count_nonzero(is_kept))
    if np.shape(groups) != is_kept.shape:
        raise ValueError(
            f"groups has shape {np.shape(groups)} for {len(is_kept):,} rows. "
            "Give each row's group, as in groups=X['customer']."
        )
    units = pd.factorize(np.asarray(groups)[is_kept])[0]
    if units.min() < 0:
        raise ValueError(f"groups has {np.sum(units < 0):,} gaps. Give every row a group.")
    if units.max() == 0:
        raise ValueError("The rows to train on have only one group. More groups are needed.")
    return np.asarray(units)


def _random_splits(cv: Any, units: Indices) -> Pairs:
    if len(units) == 1:
        return [(units, units)]
    if cv == "auto" and min(len(units), 20 * units.max()) >= _LARGE:
        is_held = units < min(1 / _N_FOLDS, _MOST_HELD_OUT / len(units)) * units.max()
        return [(np.flatnonzero(~is_held), np.flatnonzero(is_held))]
    fold = units % (_N_FOLDS if cv == "auto" else cv)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
