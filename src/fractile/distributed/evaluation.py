"""Evaluate lazily, a partition at a time."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from fractile.core.arrays import Floats
from fractile.core.columns import Table, as_labels, as_numbers, kind_of
from fractile.core.distribution import IntervalKind
from fractile.core.levels import check_level, weighted_quantiles
from fractile.core.loss import mean_pinball
from fractile.core.wrappers import predict_distribution
from fractile.distributed.census import Roles
from fractile.distributed.partitions import lazily, lottery, open_frame, select
from fractile.evaluation.coverage import (
    Breakdown,
    coverages,
    is_continuous,
    quintile_tops,
)
from fractile.evaluation.evaluate import evaluate as evaluate_in_memory
from fractile.evaluation.result import Evaluation

_SAMPLE_ROWS = 20_000
_MEANS = "interval_score", "pinball", "crps", "mae", "mape"
_PREDICTION = None  # as a key beside the names of columns


def evaluate(
    model: Any,
    frame: Any,
    target: str,
    *,
    coverage: float = 0.9,
    kind: IntervalKind = "equal-tailed",
    by: str | Sequence[str] = (),
    sample_weight: str | None = None,
) -> Any:
    """A delayed `fractile.evaluate` of all rows. Its `compute()` gives the `Evaluation`.

    The edges of quintiles, the constant that D² is measured against, and the rows behind the plots
    come from a sample.
    """
    frame, names = open_frame(frame), [by] if isinstance(by, str) else list(by)
    select(frame, [target, sample_weight, *names])
    predict_distribution(model, frame._meta).interval(coverage, kind)
    job = _Job(Roles([], target, sample_weight), check_level(coverage, "coverage"), kind, names)
    shared = dask.delayed(model, traverse=False)
    n_rows = dask.delayed(sum)(lazily(select(frame, [target, sample_weight]), job.count))
    guide = dask.delayed(job.guide)(lazily(frame, job.draw, n_rows), shared)
    return dask.delayed(job.merge)(lazily(frame, job.tally, shared, guide), guide, shared)


class _Guide(NamedTuple):
    """What a sample says, by which all partitions go."""

    evaluation: Evaluation
    quintiles: dict[str | None, tuple[Floats, list[str]]]  # their upper edges and labels
    constants: Floats  # the quantiles of the outcomes


class _Tally(NamedTuple):
    weight: float
    means: Floats  # over the partition's rows
    groups: dict[str | None, dict[str, Floats]]


@dataclass(frozen=True)
class _Job:
    roles: Roles
    coverage: float
    kind: IntervalKind
    by: list[str]

    def count(self, part: pd.DataFrame, _: int) -> int:
        return len(self.roles.outcomes(part)[0])

    def draw(self, part: pd.DataFrame, number: int, n_rows: int) -> pd.DataFrame:
        rows = self.roles.outcomes(part)[0]
        return part.iloc[rows[lottery(0, number, len(rows)) * n_rows < _SAMPLE_ROWS]]

    def guide(self, samples: list[pd.DataFrame], model: Any) -> _Guide:
        if not any(map(len, samples)):
            raise ValueError("The table is empty. At least one row is needed.")
        sample = pd.concat([part for part in samples if len(part)])
        found = self._evaluate(model, sample, self.by)
        quintiles: dict[str | None, tuple[Floats, list[str]]] = {
            _PREDICTION: (quintile_tops(found.rows.prediction), [*found.by_prediction.groups])
        }
        for name in self.by:
            if is_continuous(column := _column(sample, name), name):
                tops = quintile_tops(as_numbers(column, kind_of(column, name)))
                quintiles[name] = tops, [*found.by_column[name].groups][: len(tops)]
        levels = np.array([*found.hit_rates])
        constants = weighted_quantiles(found.rows.y, levels, found.rows.weights)
        return _Guide(replace(found, model=None), quintiles, constants)

    def tally(self, part: pd.DataFrame, _: int, model: Any, guide: _Guide) -> _Tally | None:
        kept, y, weights = self.roles.outcomes(part)
        if len(kept) == 0:
            return None
        found = self._evaluate(model, part := part.iloc[kept], [])
        rows = replace(found.rows, weights=np.ones(len(y)) if weights is None else weights)
        groups = {}
        for name in [_PREDICTION, *self.by]:
            column = rows.prediction if name is None else _column(part, name)
            if name in guide.quintiles:
                values, (tops, labels) = (
                    as_numbers(column, kind_of(column, str(name))),
                    guide.quintiles[name],
                )
                groups[name] = rows.tally_by(
                    np.where(np.isnan(values), -1, np.searchsorted(tops[:-1], values)), labels
                )
            else:
                groups[name] = rows.tally_by(*as_labels(column))
        baseline = mean_pinball(y, guide.constants, np.array([*found.hit_rates]), weights)
        scores = [baseline, found.rmse**2, *(getattr(found, name) for name in _MEANS)]
        means = np.array(
            [*scores, *found.calibration.values(), *found.hit_rates.values()], np.float64
        )
        return _Tally(float(rows.weights.sum()), means, groups)

    def merge(self, parts: list[_Tally | None], guide: _Guide, model: Any) -> Evaluation:
        tallies, like = [part for part in parts if part], guide.evaluation
        means = np.average([own.means for own in tallies], 0, [own.weight for own in tallies])
        values: Any = iter([None if np.isnan(mean) else mean for mean in means.tolist()])
        baseline, squared_error, scores = (
            next(values),
            next(values),
            {name: next(values) for name in _MEANS},
        )
        groups: dict[str | None, Any] = {}
        for name in [_PREDICTION, *self.by]:
            # In the sample's order, which is that of the values.
            seen = like.by_prediction if name is None else like.by_column[name]
            groups[name] = collections.defaultdict(float, dict.fromkeys(seen.groups, 0.0))
            for label, sums in (pair for own in tallies for pair in own.groups[name].items()):
                groups[name][label] += sums
        return replace(
            like,
            **scores,
            coverage=coverages(np.sum([*groups[_PREDICTION].values()], axis=0, keepdims=True))[0],
            by_prediction=Breakdown.of(groups[_PREDICTION]),
            by_column={name: Breakdown.of(groups[name]) for name in self.by},
            calibration={nominal: next(values) for nominal in like.calibration},
            hit_rates={level: next(values) for level in like.hit_rates},
            d2=1 - scores["pinball"] / baseline if baseline else like.d2,
            rmse=squared_error**0.5,
            model=model,
        )

    def _evaluate(self, model: Any, rows: pd.DataFrame, by: list[str]) -> Evaluation:
        weights = None if self.roles.weight is None else rows[self.roles.weight]
        return evaluate_in_memory(
            model,
            rows,
            rows[self.roles.target],
            coverage=self.coverage,
            kind=self.kind,
            by=by,
            sample_weight=weights,
        )


def _column(part: pd.DataFrame, name: str) -> Any:
    return Table(part[[name]]).column(0)
