"""An evaluation's findings in plain words."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from fractile.core.levels import tail_levels
from fractile.core.text import number, percent
from fractile.evaluation.coverage import Breakdown, Coverage
from fractile.evaluation.result import Evaluation
from fractile.report.page import Finding

_CLOSE = 0.15  # as a share of the misses allowed: 1.5 points at 90%
_SHORT = 0.5  # a group fails if it misses this much more often than it should


class WeakSpot(NamedTuple):
    column: str | None  # None for the prediction
    group: str
    coverage: Coverage


def coverage_finding(
    nominal: float, observed: float, low: float, high: float, seen: str
) -> Finding:
    """`low` and `high` bound the true coverage, and `seen` says what was covered."""
    asked, allowed = f"{100 * nominal:g}%", _CLOSE * (1 - nominal)
    is_close, is_chance = abs(observed - nominal) <= allowed, low <= nominal <= high
    if not (is_close or is_chance):
        answer = (
            "No, the ranges are too narrow" if observed < nominal else "They cover more than that"
        )
    elif high - low > 1.5 * (1 - nominal):
        answer = "Too few outcomes to tell"
    elif is_close:
        answer = "Yes" if is_chance else "Yes, nearly"
    else:
        answer = "It may: the gap could be chance"
    tone = {"Yes": "good", "No": "bad"}.get(answer.partition(",")[0], "plain")
    detail = (
        f"The ranges held {percent(observed)} of {seen}. Allowing for chance, the true figure is "
        f"between {percent(low)} and {percent(high)}."
    )
    return Finding(f"Does {asked} mean {asked}?", answer, detail, tone)


def width_finding(result: Evaluation) -> Finding:
    seen, (lower, upper) = result.coverage, np.quantile(result.rows.y, tail_levels(result.nominal))
    detail = (
        ""
        if seen.relative_width is None
        else f"That is {seen.relative_width:.0%} of the prediction. "
    )
    detail += f"One range for all rows would have to be {number(upper - lower)} wide."
    return Finding("How wide are the ranges?", f"{number(seen.width)} on average", detail)


def weak_spots(result: Evaluation, breakdowns: dict[str, Breakdown]) -> list[WeakSpot]:
    """Groups that miss more often than chance allows among so many, the clearest first."""
    spots = [
        WeakSpot(column, label, group)
        for column, breakdown in [(None, result.by_prediction), *breakdowns.items()]
        for label, group in breakdown.groups.items()
        if len(breakdown.groups) > 1
    ]

    def chance(spot: WeakSpot) -> float:
        size = max(int(spot.coverage.effective_rows), 1)
        return float(bdtr(round(spot.coverage.observed * size), size, result.nominal))

    least = result.nominal - _SHORT * (1 - result.nominal)
    weak = [s for s in spots if s.coverage.observed < least and chance(s) < 0.05 / len(spots)]
    return sorted(weak, key=chance)


def failure_finding(spots: list[WeakSpot], n_columns: int) -> Finding:
    question = "For which rows do they fail?"
    if not spots:
        detail = (
            f"Rows were grouped by prediction and by each of {n_columns:,} columns. No group falls "
            "clearly short, though a small one could without it showing."
        )
        return Finding(question, "No group stands out", detail, "good")
    column, group, seen = spots[0]
    detail = f"Only {percent(seen.observed)} of those {seen.n_rows:,} rows were covered."
    if len(spots) > 1:
        detail += f" Other groups that fall short, and may overlap with it: {len(spots) - 1:,}."
    return Finding(question, f"Where {column or 'the prediction'} is {group}", detail, "bad")
