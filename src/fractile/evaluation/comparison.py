"""`Comparison`: several models' scores, as data and as text."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fractile.core.text import number, percent, table


@dataclass(frozen=True)
class Standing:
    """One model's means over the held-out rows.

    A `*_gap` is the excess over the model with the least pinball loss, and its `*_se` is the
    standard error of that difference, taken row by row.
    """

    pinball: float
    pinball_gap: float
    pinball_se: float
    interval_score: float
    interval_score_gap: float
    interval_score_se: float
    coverage: float
    coverage_se: float
    width: float
    fit_seconds: float  # for one fold
    predict_seconds: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """The models, from the least pinball loss to the most. Print it, or take `to_frame()`."""

    standings: dict[str, Standing]
    nominal: float  # the coverage asked for
    n_rows: int
    n_folds: int

    @property
    def best(self) -> str:
        return next(iter(self.standings))

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain Python values, ready for JSON."""
        return dataclasses.asdict(self)

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, the best first."""
        return pd.DataFrame(self.to_dict()["standings"]).T.rename_axis("model")

    def __repr__(self) -> str:
        def gap(name: str, size: float, error: float) -> str:
            return (
                "" if name == self.best else f"{'+' * (size >= 0)}{number(size)} ({number(error)})"
            )

        header = ["Model", "Pinball", "Gap (se)", "Interval score", "Gap (se)", "Covered", "Width"]
        rows = [
            [
                name,
                number(found.pinball),
                gap(name, found.pinball_gap, found.pinball_se),
                number(found.interval_score),
                gap(name, found.interval_score_gap, found.interval_score_se),
                percent(found.coverage),
                number(found.width),
                f"{found.fit_seconds:.2f}",
            ]
            for name, found in self.standings.items()
        ]
        return (
            f"{100 * self.nominal:g}% intervals for {self.n_rows:,} held-out rows in "
            f"{self.n_folds} fold{'s' * (self.n_folds > 1)}. Lower scores are better.\n\n"
            f"{table([[*header, 'Fit, s'], *rows])}\n\n"
            "A gap is the excess over the first model. One under twice its standard error (se) may "
            "be chance."
        )
