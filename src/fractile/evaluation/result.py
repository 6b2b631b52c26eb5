"""`Evaluation`: the findings, as data and as text."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from fractile.core.files import PathLike, written
from fractile.core.text import number, percent, table
from fractile.evaluation.coverage import Breakdown, Coverage, ScoredRows

_MOST_GROUPS_SHOWN = 30
_SOURCES = "rows", "model", "X"


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How a model did on held-out rows. Print it, or take `to_dict()` or `to_html()`."""

    target: str
    nominal: float  # the coverage asked for
    coverage: Coverage
    by_prediction: Breakdown  # by quintile of the median
    by_column: dict[str, Breakdown]
    calibration: dict[float, float]  # nominal coverage: observed coverage
    hit_rates: dict[float, float]  # level: the share of outcomes at or below its quantile
    interval_score: float
    pinball: float  # the mean over levels 0.05, 0.10, ..., 0.95
    d2: float
    crps: float | None  # None for a model that answers only some levels
    mae: float  # this and the next two are errors of the median
    rmse: float
    mape: float | None  # None if any outcome is zero
    # For plots and the report.
    rows: ScoredRows = field(compare=False)
    model: Any = field(compare=False)
    X: Any = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain Python values, ready for JSON."""
        blanks: dict[str, Any] = dict.fromkeys(_SOURCES)
        figures = dataclasses.asdict(dataclasses.replace(self, **blanks))
        return {name: value for name, value in figures.items() if name not in _SOURCES}

    def to_html(self, path: PathLike | None = None, training: "Evaluation | None" = None) -> str:
        """A self-contained report, which is also written to `path` if one is given.

        `training`, the same model's evaluation on its training rows, is shown beside this one.
        """
        from fractile.report.evaluation import evaluation_page

        return written(
            evaluation_page(self, training, f"Judged on {self.coverage.n_rows:,} rows."), path
        )

    def __repr__(self) -> str:
        sections = [
            self._headline(),
            _breakdown("Prediction", self.by_prediction),
            *(_breakdown(name, breakdown) for name, breakdown in self.by_column.items()),
            table(
                [
                    ["Asked for", *(f"{100 * level:g}%" for level in self.calibration)],
                    ["Covered", *map(percent, self.calibration.values())],
                ]
            ),
            f"Median: MAE {number(self.mae)}, RMSE {number(self.rmse)}, MAPE {percent(self.mape)}\n"
            f"Scores: pinball {number(self.pinball)}, D2 {self.d2:.3f}, CRPS {number(self.crps)}, "
            f"interval score {number(self.interval_score)}",
        ]
        return "\n\n".join(sections)

    def _headline(self) -> str:
        seen, relative = self.coverage, self.coverage.relative_width
        return (
            f"{100 * self.nominal:g}% intervals covered {percent(seen.observed)} of "
            f"{seen.n_rows:,} rows (95% confidence: {percent(seen.low)} to {percent(seen.high)}).\n"
            f"They missed {percent(seen.below)} below and {percent(seen.above)} above.\n"
            f"Their mean width is {number(seen.width)}"
            + ("." if relative is None else f", and {percent(relative)} of the prediction.")
        )


def breakdown_rows(title: str, breakdown: Breakdown) -> list[list[str]]:
    return [[title, "Rows", "Covered", "95% confidence", "Width", "Relative"]] + [
        [
            label,
            f"{group.n_rows:,}",
            percent(group.observed),
            f"{percent(group.low)} to {percent(group.high)}",
            number(group.width),
            percent(group.relative_width),
        ]
        for label, group in breakdown.largest(_MOST_GROUPS_SHOWN).items()
    ]


def _breakdown(title: str, breakdown: Breakdown) -> str:
    lines = [table(breakdown_rows(title, breakdown))]
    if (n_hidden := len(breakdown.groups) - _MOST_GROUPS_SHOWN) > 0:
        lines.append(f"and {n_hidden:,} smaller groups")
    lines.append(
        f"Equal coverage: chi-square {breakdown.chi_square:.2f} on "
        f"{breakdown.degrees_of_freedom} degrees of freedom, p = {breakdown.p_value:.2g}"
    )
    return "\n".join(lines)
