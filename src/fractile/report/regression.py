"""The report on a `QuantileFit`."""

import numpy as np

from fractile import plot
from fractile.core.schema import list_some
from fractile.regression.linear_fit import FormulaFit, LinearFit
from fractile.regression.result import QuantileFit
from fractile.report.page import Finding, Listing, Section, picture, render

_MOST_PICTURES = 12


def regression_page(fit: QuantileFit) -> str:
    summary, tidy = fit.summary(), fit.tidy()
    slopes = tidy[tidy.term != "Intercept"] if len(fit.terms) > 1 else tidy
    by_evidence = (
        slopes.groupby("term", sort=False).p_value.min().dropna().sort_values(kind="stable")
    )
    clear = list(by_evidence.index[by_evidence < (1 - fit.confidence) / len(slopes)])
    findings = [
        Finding(
            "Which terms matter?",
            f"{len(clear):,} of {slopes.term.nunique():,} clearly do",
            f"{list_some(clear) or 'None'} at some level, allowing for the number of tests.",
        ),
        _spread_finding(fit),
    ]
    if isinstance(fit, LinearFit):
        ends = np.sort(np.nan_to_num(fit.r1))[[0, -1]]
        findings.append(
            Finding(
                "How much is explained?",
                " to ".join(dict.fromkeys(f"{r1:.0%}" for r1 in ends)),
                "The share of each level's loss that the terms remove (R1), on the rows fitted.",
            )
        )
    pictures = [
        picture(term, plot.coefficients, fit, term) for term in by_evidence.index[:_MOST_PICTURES]
    ]
    text = "A coefficient is the change in a quantile of the outcome for one unit of the term."
    text = text if isinstance(fit, FormulaFit) else "Each parameter of the curve, at each level."
    listings = [Listing(caption, rows) for caption, rows in summary.tables.items()]
    sections = [
        Section("Coefficients by level", text, pictures),
        Section("Estimates", " ".join(summary.notes), [], listings),
    ]
    return render(summary.heading[0], ". ".join(summary.heading[1:]) + ".", findings, sections)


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
