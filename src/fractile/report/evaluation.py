"""The report on an `Evaluation`."""

from dataclasses import replace

import numpy as np

from fractile import plot
from fractile.core.columns import Table
from fractile.core.levels import tail_levels
from fractile.core.text import number, percent
from fractile.evaluation.coverage import Breakdown
from fractile.evaluation.explain import partial_dependence, permutation_importance
from fractile.evaluation.result import Evaluation, breakdown_rows
from fractile.evaluation.scenarios import Rows
from fractile.report.page import Listing, Section, picture, render
from fractile.report.verdict import (
    WeakSpot,
    coverage_finding,
    failure_finding,
    weak_spots,
    width_finding,
)

_SEARCHED_CELLS, _SHUFFLED_CELLS = 2_000_000, 60_000
_MOST_SHOWN = 4


def evaluation_page(result: Evaluation, training: Evaluation | None, note: str) -> str:
    seen, is_dense = result.coverage, not Table(result.X).is_sparse
    breakdowns = (_by_each_feature(result) if is_dense else {}) | result.by_column
    spots, outcomes = weak_spots(result, breakdowns), f"{seen.n_rows:,} outcomes"
    findings = [
        coverage_finding(result.nominal, seen.observed, seen.low, seen.high, outcomes),
        width_finding(result),
        failure_finding(spots, len(breakdowns)),
    ]
    sections = [
        _calibration(result),
        _groups(result, breakdowns, spots),
        _scores(result, training),
        _samples(result),
        _residuals(result, training),
        *([_drivers(result)] if is_dense else []),
    ]
    return render(f"Prediction ranges for {result.target}", note, findings, sections)


def _by_each_feature(result: Evaluation) -> dict[str, Breakdown]:
    n_columns = Table(result.X).n_columns
    rows = Rows(result.X, max(_SEARCHED_CELLS // n_columns, 500))
    scored, table = result.rows.take(rows.positions), Table(rows.frame)
    return {
        rows.names[j]: scored.break_down(table.column(j), rows.names[j])
        for j in rows.used_by(result.model)
    }


def _calibration(result: Evaluation) -> Section:
    seen = result.coverage
    return Section(
        "Calibration",
        f"The ranges missed {percent(seen.below)} below and {percent(seen.above)} above.",
        [
            picture("Points on the dashed line cover what was asked.", plot.calibration, result),
            picture(
                "Level bars are right. High ends mean ranges that are too narrow.",
                plot.outcome_levels,
                result,
            ),
        ],
    )


def _groups(result: Evaluation, breakdowns: dict[str, Breakdown], spots: list[WeakSpot]) -> Section:
    weak = [spot.column for spot in spots if spot.column]
    names: list[str | None] = [None, *dict.fromkeys([*result.by_column, *weak][:_MOST_SHOWN])]
    result, pictures, listings = replace(result, by_column=breakdowns), [], []
    for name in names:
        title = name or "prediction"
        pictures.append(picture(f"Coverage by {title}.", plot.coverage_by_group, result, name))
        pictures.append(picture(f"Width by {title}.", plot.width_by_group, result, name))
        breakdown = breakdowns[name] if name else result.by_prediction
        listings.append(Listing(f"By {title}", breakdown_rows(name or "Prediction", breakdown)))
    if spots:
        rows = [
            [
                f"{s.column or 'prediction'}: {s.group}",
                f"{s.coverage.n_rows:,}",
                percent(s.coverage.observed),
            ]
            for s in spots[:10]
        ]
        listings.insert(0, Listing("Groups that fall short", [["Group", "Rows", "Covered"], *rows]))
    text = (
        "Coverage is promised on average, so it can be higher for some rows and lower for others."
    )
    return Section("Coverage and width by group", text, pictures, listings)


def _scores(result: Evaluation, training: Evaluation | None) -> Section:
    def row(name: str, found: Evaluation) -> list[str]:
        seen, scores = found.coverage, (found.interval_score, found.pinball, found.mae)
        return [
            name,
            f"{seen.n_rows:,}",
            percent(seen.observed),
            number(seen.width),
            *map(number, scores),
        ]

    header = ["", "Rows", "Covered", "Width", "Interval score", "Pinball loss", "Median's error"]
    if training is None:
        return Section(
            "Scores",
            "Lower scores are better.",
            [],
            [Listing("", [header, row("Held out", result)])],
        )
    text = (
        "A flexible model fits the rows that it trained on more closely than new ones. Only the "
        "held-out figures say how it will do. Lower scores are better."
    )
    rows = [header, row("Training", training), row("Held out", result)]
    return Section("Training against hold-out", text, [], [Listing("", rows)])


def _samples(result: Evaluation) -> Section:
    few = result.rows.across_predictions(8)
    rows = [
        [
            number(median),
            f"{number(lower)} to {number(upper)}",
            number(y),
            "inside" if is_in else "outside",
        ]
        for median, (lower, upper), y, is_in in zip(
            few.prediction, few.intervals, few.y, few.is_covered, strict=True
        )
    ]
    return Section(
        "Sample ranges",
        "Rows are picked evenly from the lowest prediction to the highest.",
        [
            picture("Up to 50 rows.", plot.sample_intervals, result),
            picture("Up to 400 rows.", plot.ordered_intervals, result),
        ],
        [Listing("", [["Prediction", "Range", "Outcome", ""], *rows])],
    )


def _residuals(result: Evaluation, training: Evaluation | None) -> Section:
    shown = {"Held-out rows.": result, "Training rows.": training}
    pictures = [
        picture(caption, plot.residuals, found) for caption, found in shown.items() if found
    ]
    return Section("Residuals", "The ranges should widen where the errors do.", pictures)


def _drivers(result: Evaluation) -> Section:
    n_rows = int(np.clip(_SHUFFLED_CELLS // Table(result.X).n_columns, 50, 2_000))
    levels, model = [*tail_levels(result.nominal), 0.5], result.model
    levels.sort()
    found = permutation_importance(
        model,
        result.X,
        result.rows.y,
        levels,
        coverage=result.nominal,
        sample_weight=result.rows.weights,
        max_rows=n_rows,
    )
    pictures = [
        picture("What each quantile depends on.", plot.importance, found),
        picture("What makes the range wide or narrow.", plot.importance, found[["width"]]),
    ]
    for name in found.index[found.iloc[:, :3].sum(axis=1) > 0][:2]:
        means = partial_dependence(model, result.X, name, levels, max_rows=150)
        pictures.append(
            picture(
                f"Mean quantiles, if every row had the same {name}.",
                plot.partial_dependence,
                means,
                result.target,
            )
        )
    text = "This shows what the model uses, which need not be cause and effect."
    return Section("What drives each quantile", text, pictures)
