"""The models for one step ahead: fitting them on blocks of a series, and asking them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from fractile.core.arrays import Floats, Indices
from fractile.core.grid import table_of
from fractile.core.wrappers import predict_distribution
from fractile.timeseries.design import Design
from fractile.timeseries.past import Past
from fractile.timeseries.series import Series

FEWEST_ROWS = 8


class Outlook(NamedTuple):
    """The steps of `series`, each seen from `ahead` steps before it."""

    design: Design
    past: Past
    series: Series
    start: int  # the step of `past` at which `series` begins
    ahead: int

    def rows(self, steps: Indices) -> pd.DataFrame:
        times, exogenous = self.series.times[steps], self.series.exogenous
        columns = self.design.build(self.past.values, self.start + steps, times, self.ahead)
        columns |= {f"X: {name}": column[steps] for name, column in exogenous.items()}
        return pd.DataFrame(columns or {"constant": np.zeros(len(steps))})

    def table(self, models: Sequence[Any], steps: Indices) -> Floats:
        """The models' mean quantiles at the knots."""
        rows = self.rows(steps)
        tables = [table_of(predict_distribution(model, rows)) for model in models]
        return self.past.widen(np.mean(tables, axis=0), self.start + steps, self.ahead)


def fit_ensemble(
    estimator: Any, outlook: Outlook, steps: Indices, n_blocks: int, window: int
) -> tuple[tuple[Any, ...], Floats]:
    """Models that each leave out a block of these steps, and enough errors to fill the window."""
    y, blocks = outlook.series.y, np.array_split(steps, n_blocks)
    n_needed = outlook.rows(steps[:1]).size + FEWEST_ROWS

    def fit(some: Indices) -> Any:
        return clone(estimator).fit(outlook.rows(some), y[some])

    models, errors = tuple(fit(steps[~np.isin(steps, block)]) for block in blocks), list[Floats]()
    for k in range(n_blocks - 1, 0, -1):
        if sum(map(len, errors)) < window:
            # Only a model of earlier blocks alone errs as a forecast will. The last member is one.
            earlier = np.concatenate(blocks[:k])
            judge = fit(earlier) if errors and len(earlier) > n_needed else models[k]
            errors.insert(0, y[blocks[k], None] - outlook.table([judge], blocks[k]))
    return models, np.vstack(errors)
