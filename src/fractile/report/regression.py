"""The report on a `QuantileFit`."""

import numpy as np
import pandas as pd

from fractile import plot
from fractile.core.schema import list_some
from fractile.regression.linear_fit import FormulaFit, LinearFit
from fractile.regression.result import QuantileFit
from fractile.regression.varying import VaryingFit
from fractile.report.page import Finding, Listing, Section, picture, render

_MOST_PICTURES = 12


def regression_page(fit: QuantileFit) -> str:
    finding, pictures = _curves(fit) if isinstance(fit, VaryingFit) else _coefficients(fit)
    findings, summary = [finding, _spread_finding(fit)], fit.summary()
    if isinstance(fit, LinearFit):
        ends = np.sort(np.nan_to_num(fit.r1))[[0, -1]]
        findings.append(
            Finding(
                "How much is explained?",
                " to ".join(dict.fromkeys(f"{r1:.0%}" for r1 in ends)),
                "The share of each level's loss that the terms remove (R1), on the rows fitted.",
            )
        )
    listings = [Listing(caption, rows) for caption, rows in summary.tables.items()]
    sections = [pictures, Section("Estimates", " ".join(summary.notes), [], listings)]
    return render(summary.heading[0], ". ".join(summary.heading[1:]) + ".", findings, sections)


def _coefficients(fit: QuantileFit) -> tuple[Finding, Section]:
    tidy = fit.tidy()
    slopes = tidy[tidy.term != "Intercept"] if len(fit.terms) > 1 else tidy
    least = slopes.groupby("term", sort=False).p_value.min()
    finding = _clear_terms(
        "Which terms matter?", least * len(slopes), fit.confidence, " at some level"
    )
    shown = least.dropna().sort_values(kind="stable").index[:_MOST_PICTURES]
    pictures = [picture(term, plot.coefficients, fit, term) for term in shown]
    text = "A coefficient is the change in a quantile of the outcome for one unit of the term."
    text = text if isinstance(fit, FormulaFit) else "Each parameter of the curve, at each level."
    return finding, Section("Coefficients by level", text, pictures)


def _curves(fit: VaryingFit) -> tuple[Finding, Section]:
    """The coefficients of single spline terms would tell a reader nothing."""
    p_values, index = fit._constancy_tests().p_value, fit.index.terms[0]
    finding = _clear_terms(
        f"Which effects vary with {index}?", p_values * len(p_values), fit.confidence
    )
    shown = p_values.index[:_MOST_PICTURES]
    pictures = [picture(term, plot.varying_coefficient, fit, term) for term in shown]
    text = f"The change in a quantile of the outcome for one unit of the term, at each {index}."
    return finding, Section(f"Coefficients by {index}", text, pictures)


def _clear_terms(question: str, p_values: pd.Series, confidence: float, where: str = "") -> Finding:
    """`p_values` have been multiplied by the number of tests."""
    clear = list(p_values[p_values < 1 - confidence].sort_values(kind="stable").index)
    return Finding(
        question,
        f"{len(clear):,} of {len(p_values):,} clearly do",
        f"{list_some(clear) or 'None'}{where}, allowing for the number of tests.",
    )


def _spread_finding(fit: QuantileFit) -> Finding:
    question = "Do the effects differ between levels?"
    try:
        p_value = fit.equal_slopes_test().p_value
    except ValueError:
        return Finding(
            question, "Not tested", "That needs two levels, and slopes with standard errors."
        )
    evidence = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if p_value < 1 - fit.confidence:
        return Finding(
            question, "Yes", f"The terms change the spread as well as the centre ({evidence})."
        )
    return Finding(
        question, "No clear sign", f"Equal slopes fit the data well enough ({evidence})."
    )
