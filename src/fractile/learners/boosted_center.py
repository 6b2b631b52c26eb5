"""A boosted estimate of the target's centre: a blend of up to three kinds of LightGBM model.

No one kind suits every table. Plain trees lose a third on smooth functions, and squared error loses
a quarter where there are outliers. The kinds compete on the first fold, and those that earn a place
are fitted on the others.
"""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fractile.calibration.folds import Folds, Split
from fractile.core.arrays import Floats, Indices, evenly_spaced, require
from fractile.core.blending import blend_weights
from fractile.core.deadlines import seconds_left, time_limit
from fractile.core.intake import TrainingData
from fractile.core.progress import show_progress
from fractile.core.scaling import Standard, without_outliers
from fractile.core.threads import count_threads, run_evenly
from fractile.learners.boosting import Examples, boost
from fractile.learners.tree_inputs import TreeInputs
from fractile.trees.boosted import BoostedTrees, add_up, constant

# Learning rates, leaf counts and leaf sizes are multiples of the user's.
_KINDS: dict[str, dict[str, Any]] = {
    "smooth": {
        "objective": "l2",
        "linear_tree": True,
        "linear_lambda": 0.3,
        "extra_trees": True,
        "learning_rate": 1.5,
        "min_data_in_leaf": 4,
    },
    "plain": {
        "objective": "huber",
        "alpha": 0.5,
        "feature_fraction": 0.8,
        "learning_rate": 1.25,
        "min_data_in_leaf": 1,
    },
    "robust": {
        "objective": "l1",
        "num_leaves": 0.5,
        "learning_rate": 1.5,
        "min_data_in_leaf": 3,
    },
}
_AUDITION_ROWS = 20_000
_LEAST_GAIN = 0.005
_MEDIAN = np.array([0.5])


class BoostSettings(NamedTuple):
    rounds: int
    learning_rate: float
    max_leaves: int
    min_leaf: int


@dataclass(frozen=True, eq=False)
class Member:
    inputs: TreeInputs
    trees: BoostedTrees

    def predict(self, matrix: Floats) -> Floats:
        return self.trees.predict(self.inputs.of(matrix))


@dataclass(frozen=True, eq=False)
class BoostedCenter:
    target: Standard
    members: tuple[Member, ...]
    kinds: tuple[str, ...]
    shares: Floats

    @classmethod
    def join(cls, centers: list["BoostedCenter"]) -> "BoostedCenter":
        """All their members, in the units of the first."""
        first, members = centers[0], []
        for center in centers:
            shift, top = first.target.apply(center.target.undo(np.array([0.0, 1.0])))
            for member in center.members:
                trees = add_up([member.trees.scaled(top - shift), constant(shift)])
                members.append(Member(member.inputs, trees))
        return cls(first.target, tuple(members), first.kinds, first.shares)

    def predict(self, matrix: Floats) -> Floats:
        """Shape (n_members, n_rows)."""
        return self.target.undo(np.array([member.predict(matrix) for member in self.members]))

    def validate(self, n_columns: int) -> None:
        self.target.validate(1)
        require(self.shares.shape == (len(self.kinds),), "members")
        for member in self.members:
            member.inputs.validate(n_columns)
            member.trees.validate(n_columns)


def fold_examples(
    data: TrainingData, y: Floats, split: Split
) -> tuple[TreeInputs, Examples, Examples]:
    """The rows to train on and to stop on, with `y` as their target."""
    matrix, weights = data.features.matrix, data.full_weights()
    n_categories = np.array(data.schema.n_categories())
    train, stop = split.train, split.test[evenly_spaced(len(split.test), _AUDITION_ROWS)]
    inputs, X = TreeInputs.learn(matrix[train], n_categories, y[train], weights[train])

    def examples(X: Floats, rows: Indices) -> Examples:
        return Examples(X, y[rows], None if data.weights is None else weights[rows])

    return inputs, examples(X, train), examples(inputs.of(matrix[stop]), stop)


def learn_center(
    data: TrainingData, folds: Folds, settings: BoostSettings
) -> tuple[BoostedCenter, list[BoostedCenter]]:
    """Returns the centre for new rows, and the one that each split learned."""
    target = Standard.learn(data.y)
    y = target.apply(without_outliers(data.y))

    def fit_all(tasks: list[tuple[Split, str, int]]) -> list[Member]:
        def fit(task: tuple[Split, str, int]) -> Member:
            split, kind, rounds = task
            inputs, train, stop = fold_examples(data, y, split)
            spare = count_threads(folds.n_jobs) // len(tasks) * (len(train.y) > _AUDITION_ROWS)
            chosen = _lightgbm(kind, settings, split) | {"num_threads": max(spare, 1)}
            return Member(inputs, boost(chosen, train, stop, rounds))

        return list(show_progress(run_evenly(fit, tasks, folds.n_jobs), len(tasks), "Boosting"))

    def errors(members: list[Member], rows: Indices) -> Floats:
        return np.column_stack([y[rows] - m.predict(data.features.matrix[rows]) for m in members])

    def shares_on(errors: Floats, rows: Indices, least_gain: float) -> Floats:
        errors = errors - np.median(errors, axis=0)  # the spread will undo any offset
        return blend_weights(errors.T[:, :, None], _MEDIAN, data.full_weights()[rows], least_gain)

    *others, last = folds.splits
    train, test = (rows[evenly_spaced(len(rows), _AUDITION_ROWS)] for rows in last[:2])
    trial = last._replace(train=train, test=test)
    began, allowed = time.monotonic(), seconds_left() / 3
    with time_limit(allowed):
        tried = fit_all([(trial, kind, settings.rounds) for kind in _KINDS])
    # A trial that may have been cut short would not be like the other folds' members.
    is_whole = len(train) == len(last.train) and time.monotonic() - began < allowed / len(_KINDS)
    is_chosen = shares_on(errors(tried, test), test, _LEAST_GAIN) > 0
    kinds = [kind for kind, chosen in zip(_KINDS, is_chosen, strict=True) if chosen]

    remaining = others if is_whole else folds.splits
    fitted = fit_all([(split, kind, settings.rounds) for kind in kinds for split in remaining])
    by_fold = [fitted[k :: len(remaining)] for k in range(len(remaining))]
    if remaining is others:
        by_fold.append([member for member, chosen in zip(tried, is_chosen, strict=True) if chosen])

    shares = np.ones(1)
    if len(kinds) > 1:
        found = folds.gather(lambda k, rows: errors(by_fold[k], rows), folds.judged)
        shares = shares_on(found, folds.judged, 0)

    def refit(split: Split, like: list[Member]) -> list[Member]:
        return fit_all([(split, k, len(m.trees)) for k, m in zip(kinds, like, strict=True)])

    def blend(members: list[Member]) -> Member:
        parts = [m.trees.scaled(share) for m, share in zip(members, shares, strict=True) if share]
        return Member(members[0].inputs, add_up(parts))

    def center(folds_members: Any) -> BoostedCenter:
        return BoostedCenter(target, tuple(map(blend, folds_members)), tuple(kinds), shares)

    return center(folds.final(by_fold, refit)), [center([members]) for members in by_fold]


def _lightgbm(kind: str, settings: BoostSettings, split: Split) -> dict[str, Any]:
    chosen = _KINDS[kind]
    min_leaf = min(chosen["min_data_in_leaf"] * settings.min_leaf, 1 + len(split.train) // 8)
    return chosen | {
        "metric": "l1",
        "learning_rate": chosen["learning_rate"] * settings.learning_rate,
        "num_leaves": max(2, round(chosen.get("num_leaves", 1) * settings.max_leaves)),
        "min_data_in_leaf": min_leaf,
        "seed": split.seed,
    }
