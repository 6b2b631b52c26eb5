"""Forecasts as tables, and how past ones did."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fractile import metrics
from fractile.core.distribution import Distribution
from fractile.core.files import PathLike, written
from fractile.core.levels import check_levels, level_names
from fractile.core.text import number, percent, table


def forecast_table(
    predicted: Distribution, times: pd.Index, horizons: Any, quantiles: ArrayLike, coverage: float
) -> pd.DataFrame:
    levels = pd.unique(check_levels(quantiles))
    values = np.hstack([predicted.quantile(levels), predicted.interval(coverage)])
    columns = [*level_names(levels), "lower", "upper"]
    frame = pd.DataFrame(values, times.rename("time"), columns)
    frame.insert(0, "horizon", horizons)
    return frame


def forecast_rows(forecasts: pd.DataFrame) -> list[list[str]]:
    cells = zip(forecasts.index.astype(str), forecasts.to_numpy(), strict=True)
    return [["time", *forecasts], *([time, *map(number, row)] for time, row in cells)]


@dataclass(frozen=True, repr=False)
class Backtest:
    """Print it, or take `by_horizon()`."""

    forecasts: pd.DataFrame  # as from `forecast`, with each step's `outcome`
    nominal: float  # the coverage asked for
    target: str

    def by_horizon(self) -> pd.DataFrame:
        """Each horizon's count, coverage, misses on each side, width and interval score."""

        def judge(rows: pd.DataFrame) -> dict[str, float]:
            intervals = rows[["lower", "upper"]]
            return {
                "n_forecasts": len(rows),
                "coverage": metrics.coverage(rows.outcome, intervals),
                "below": np.mean(rows.outcome < rows.lower),
                "above": np.mean(rows.outcome > rows.upper),
                "width": metrics.width(intervals),
                "interval_score": metrics.interval_score(rows.outcome, intervals, self.nominal),
            }

        judged = {horizon: judge(rows) for horizon, rows in self.forecasts.groupby("horizon")}
        return pd.DataFrame.from_dict(judged, orient="index").rename_axis("horizon")

    def to_html(self, path: PathLike | None = None) -> str:
        """A self-contained report, which is also written to `path` if one is given."""
        from fractile.report.series import backtest_page

        return written(backtest_page(self), path)

    def __repr__(self) -> str:
        return (
            f"{100 * self.nominal:g}% intervals, {self._span()}.\n\n{table(self._rows(), n_left=0)}"
        )

    def _span(self) -> str:
        times = self.forecasts.index
        return "from {} to {}".format(*times[[times.argmin(), times.argmax()]].astype(str))

    def _rows(self) -> list[list[str]]:
        header = ["Ahead", "Forecasts", "Covered", "Below", "Above", "Width", "Interval score"]
        return [header] + [
            [str(horizon), f"{count:,}", *map(percent, shares), number(width), number(score)]
            for horizon, count, *shares, width, score in self.by_horizon().itertuples()
        ]
