"""How often intervals cover, overall and within groups of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from fractile.core.arrays import Flags, Floats, Indices, evenly_spaced
from fractile.core.columns import Column, as_labels, as_numbers, kind_of

_FEW_VALUES = 12  # a numeric column with no more is grouped by value


@dataclass(frozen=True)
class Coverage:
    """How the intervals of some rows did. Shares are fractions, weighted if the rows are."""

    n_rows: int
    effective_rows: float  # Kish's, under weights
    observed: float
    low: float  # low and high are the 95% Wilson interval of `observed`
    high: float
    below: float  # the share of outcomes under the lower end
    above: float
    width: float
    relative_width: float | None  # mean width / prediction; None unless all are positive


@dataclass(frozen=True)
class Breakdown:
    """Coverage by group, with Pearson's test that it is the same in all."""

    groups: dict[str, Coverage]
    chi_square: float
    degrees_of_freedom: int
    p_value: float

    @classmethod
    def of(cls, tallies: dict[str, Floats]) -> "Breakdown":
        labels = [label for label, tally in tallies.items() if tally[0]]
        groups = coverages(np.array([tallies[label] for label in labels]))
        sizes = np.array([group.effective_rows for group in groups])
        rates = np.array([group.observed for group in groups])
        pooled = np.average(rates, weights=sizes)
        variance = pooled * (1 - pooled)
        statistic = float(sizes @ (rates - pooled) ** 2 / variance) if variance > 1e-15 else 0.0
        freedom = len(groups) - 1
        p_value = float(chdtrc(freedom, statistic)) if freedom else 1.0
        return cls(dict(zip(labels, groups, strict=True)), statistic, freedom, p_value)

    def largest(self, at_most: int) -> dict[str, Coverage]:
        """The largest groups, in their usual order."""
        kept = set(sorted(self.groups, key=lambda label: -self.groups[label].n_rows)[:at_most])
        return {label: group for label, group in self.groups.items() if label in kept}


@dataclass(frozen=True, eq=False)
class ScoredRows:
    y: Floats
    prediction: Floats
    intervals: Floats
    weights: Floats

    @property
    def lower(self) -> Floats:
        return self.intervals[:, 0]

    @property
    def upper(self) -> Floats:
        return self.intervals[:, 1]

    @property
    def is_covered(self) -> Flags:
        return (self.lower <= self.y) & (self.y <= self.upper)

    def take(self, rows: Indices) -> "ScoredRows":
        return ScoredRows(*(part[rows] for part in vars(self).values()))

    def across_predictions(self, at_most: int) -> "ScoredRows":
        """Evenly spaced rows, from the lowest prediction to the highest."""
        order = np.argsort(self.prediction, kind="stable")
        return self.take(order[evenly_spaced(len(order), at_most)])

    def overall(self) -> Coverage:
        return coverages(self.tally(np.zeros(len(self.y), np.int64), 1))[0]

    def break_down(self, column: Column, name: str) -> Breakdown:
        return Breakdown.of(self.tally_by(*group_rows(column, name)))

    def break_down_by_prediction(self) -> Breakdown:
        return Breakdown.of(self.tally_by(*quintiles(self.prediction, are_dates=False)))

    def tally_by(self, positions: Indices, labels: list[str]) -> dict[str, Floats]:
        """A position of -1 is a gap."""
        tallies = self.tally(np.where(positions < 0, len(labels), positions), len(labels) + 1)
        return dict(zip([*labels, "(missing)"], tallies, strict=True))

    def tally(self, groups: Indices, n_groups: int) -> Floats:
        """A row of sums for each group. Those of separate sets of rows add up."""
        widths, is_positive = self.upper - self.lower, (self.prediction > 0).all()
        relative = widths / self.prediction if is_positive else np.nan
        values = (
            1,
            self.weights,
            self.is_covered,
            self.y < self.lower,
            self.y > self.upper,
            widths,
            relative,
        )
        sums = [np.bincount(groups, self.weights * value, n_groups) for value in values]
        return np.column_stack([np.bincount(groups, minlength=n_groups), *sums])


def coverages(tallies: Floats) -> list[Coverage]:
    counts, totals, squares, *sums = tallies.T
    sizes, (observed, below, above, width, relative) = totals**2 / squares, sums / totals
    relative = np.full(len(totals), None) if np.isnan(relative).any() else relative
    columns = (
        counts.astype(int),
        sizes,
        observed,
        *wilson_interval(observed, sizes),
        below,
        above,
        width,
        relative,
    )
    return [Coverage(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def wilson_interval(rate: Floats, n_rows: Floats) -> tuple[Floats, Floats]:
    pull = ndtri(0.975) ** 2 / n_rows
    centre, margin = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return np.maximum(centre - margin, 0) / (1 + pull), np.minimum(
        (centre + margin) / (1 + pull), 1
    )


def group_rows(column: Column, name: str) -> tuple[Indices, list[str]]:
    """Each row's group (-1 for a gap) and the labels: a quantity's quintiles, or its values."""
    if is_continuous(column, name):
        kind = kind_of(column, name)
        return quintiles(as_numbers(column, kind), are_dates=kind == "date")
    ordered = pd.Series(column).dropna().drop_duplicates().sort_values()
    return pd.Index(ordered).get_indexer(column), as_labels(ordered)[1]


def is_continuous(column: Column, name: str) -> bool:
    return kind_of(column, name) != "category" and pd.Series(column).nunique() > _FEW_VALUES


def quintile_tops(values: Floats) -> Floats:
    """Tied values stay together, so there may be fewer than five groups."""
    return np.unique(np.nanquantile(values, [0.2, 0.4, 0.6, 0.8, 1], method="inverted_cdf"))


def quintiles(values: Floats, are_dates: bool) -> tuple[Indices, list[str]]:
    tops = quintile_tops(values)
    positions = np.where(np.isnan(values), -1, np.searchsorted(tops, values))
    bottoms = np.array([values[positions == group].min() for group in range(len(tops))])
    return positions, _range_labels(bottoms, tops, are_dates)


def _range_labels(bottoms: Floats, tops: Floats, are_dates: bool) -> list[str]:
    """As short as will keep the groups' names distinct."""

    def show(value: float, digits: int) -> str:
        if are_dates:
            return str(pd.Timestamp(value, unit="s"))[: 10 if digits == 4 else None]
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"

    for digits in (4, 8, 17):
        ends = [(show(a, digits), show(b, digits)) for a, b in zip(bottoms, tops, strict=True)]
        labels = [low if low == high else f"{low} to {high}" for low, high in ends]
        if len(set(labels)) == len(labels):
            break
    return labels
