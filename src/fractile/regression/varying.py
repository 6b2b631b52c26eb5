"""`varying_quantreg`: coefficients that change smoothly with an index, such as age."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.arrays import Floats, Indices, require
from fractile.core.columns import as_numbers
from fractile.core.schema import list_some
from fractile.core.splines import Spline, least_schwarz
from fractile.core.threads import serial_blas
from fractile.regression.formula import Formula, with_intercept
from fractile.regression.frames import as_frame
from fractile.regression.hypotheses import HypothesisTest
from fractile.regression.inference import METHODS
from fractile.regression.linear_fit import LinearFit
from fractile.regression.quantreg import fit_linear
from fractile.regression.reading import Options, Reading, read_samples
from fractile.regression.summary import show
from fractile.solver.design import dense_rows
from fractile.solver.fitting import solve_levels

_MOST_KNOTS = 5


@dataclass(eq=False, repr=False, kw_only=True)
class VaryingFit(LinearFit):
    """A term's own coefficient is its effect at the lowest index; spline terms add to that."""

    _title: ClassVar[str] = "Varying-coefficient quantile regression"

    index: Formula
    spline: Spline
    varying: Indices  # positions among the formula's terms

    def curves(self, at: ArrayLike | None = None, uniform: bool = False) -> pd.DataFrame:
        """Each varying coefficient at these values of the index, by default 101 across its range.

        The bands hold point by point, or if `uniform` along the whole of each curve at once.
        """
        low, high = self.spline.breaks[[0, -1]].tolist()
        is_date = self.index.kinds == ("date",) and self.index.terms == self.index.columns
        if is_date and at is not None:
            at = as_numbers(np.atleast_1d(at), "date") / 86_400
        points = np.linspace(low, high, 101) if at is None else np.array(at, np.float64, ndmin=1)
        if points.ndim > 1 or not self.spline.covers(points).all():
            raise ValueError(f"at must list values of the index from {low:g} to {high:g}.")
        tables = []
        for k, level in enumerate(self.quantiles):
            for term in self.varying:
                unit = np.eye(len(self.formula.terms))[[term] * len(points)]
                rows = _expand(unit, points, self.spline, self.varying)
                is_estimable = (np.abs(rows @ self.aliases.T) < 1e-7).all(axis=1)
                estimates = np.where(is_estimable, rows @ self.estimates[k], np.nan)
                errors = np.sqrt(np.where(is_estimable, self._variances(rows, k), np.nan))
                critical, whitened = self._critical_value, rows[errors > 0] @ self.to_terms
                if uniform and len(whitened):
                    covariance = whitened @ self._blocks[k, :, k] @ whitened.T
                    critical = self._uniform_critical_value(covariance)
                table = {
                    "quantile": level,
                    "term": self.formula.terms[term],
                    "index": pd.to_datetime(points, unit="D") if is_date else points,
                    "estimate": estimates,
                    "std_error": errors,
                    "conf_low": estimates - critical * errors,
                    "conf_high": estimates + critical * errors,
                }
                tables.append(pd.DataFrame(table))
        return pd.concat(tables, ignore_index=True)

    def constancy_test(self, term: str, quantile: float | None = None) -> HypothesisTest:
        """Test that a term's effect is the same at every index: at one level, or at all jointly."""
        names = [self.formula.terms[j] for j in self.varying]
        if term not in names:
            raise ValueError(f"{term!r} is not among the varying terms, {list_some(names)}.")
        width = self.spline.size - 1
        first = len(self.formula.terms) + width * names.index(term)
        own = slice(first, first + width)
        test = self.wald_test(np.eye(len(self.terms))[own][self._is_estimable[own]], 0, quantile)
        return replace(test, hypothesis=f"{term} does not vary with {self.index.terms[0]}")

    @property
    def _inputs(self) -> list[Formula]:
        return [self.formula, self.index]

    def _design(self, data: Any) -> tuple[Any, Indices, int]:
        design, rows, n_rows = self.formula.design(data)
        index, (values, indexed, _) = np.full(n_rows, np.nan), self.index.design(data)
        index[indexed] = values[:, 0]
        inside = np.flatnonzero(self.spline.covers(index[rows]))
        rows = rows[inside]
        return (
            _expand(dense_rows(design, inside), index[rows], self.spline, self.varying),
            rows,
            n_rows,
        )

    def _constancy_tests(self) -> pd.DataFrame:
        names = [self.formula.terms[j] for j in self.varying]
        tests = pd.DataFrame(np.nan, names, ["statistic", "p_value"])
        for term in names:
            with contextlib.suppress(ValueError):  # the notes say why it has no standard errors
                test = self.constancy_test(term)
                tests.loc[term] = test.statistic, test.p_value
        return tests

    def _more_tables(self) -> dict[str, list[list[str]]]:
        rows = [["Term", "F", "p"]]
        for term, statistic, p_value in self._constancy_tests().itertuples():
            rows.append([term, show(statistic, ".2f"), show(p_value, ".3f")])
        return {f"Tests that an effect does not vary with {self.index.terms[0]}": rows}

    def _validate_state(self) -> None:
        super()._validate_state()
        self.spline.validate()
        n_own = len(self.formula.terms)
        require(np.isin(self.varying, range(n_own)).all() and self.varying.ndim == 1, "terms")
        require(len(self.terms) == n_own + len(self.varying) * (self.spline.size - 1), "terms")


def varying_quantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    index: str,
    constant: str | Sequence[str] = (),
    n_knots: int | Literal["auto"] = "auto",
    weights: str | ArrayLike | None = None,
    se: Literal["nid", "ker", "iid", "boot", "weighted-boot", "rank"] = "ker",
    cluster: str | ArrayLike | None = None,
    confidence: float = 0.95,
    n_boot: int = 500,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
) -> VaryingFit:
    """Fit a quantile regression in which each coefficient is a cubic spline in `index`.

    Parameters
    ----------
    formula : such as "wage ~ education + union". The intercept varies too, so leave out the index.
    index : a column's name, or an expression such as "log(age)"
    constant : the terms whose effects do not vary
    n_knots : int or "auto"
        Interior knots, at quantiles of the index. "auto" picks 0 to 5 by Schwarz's criterion.
    se : as for `quantreg`
        With so many terms, tests by "nid" reject too often, so the default is "ker".
    data, quantiles, weights, cluster, confidence, n_boot, random_state, n_jobs
        As for `quantreg`. The weights are sampling weights.
    """
    options = Options.check(quantiles, se, METHODS, confidence, n_boot, random_state)
    if n_knots != "auto" and not (isinstance(n_knots, Integral) and int(n_knots) >= 0):
        raise ValueError(f"n_knots must be 'auto' or a whole number from 0, not {n_knots!r}.")
    if not isinstance(index, str):
        raise TypeError("index must be the name of a column, as in index='age'.")
    factor = f"`{index}`" if index in as_frame(data) else index
    with serial_blas():
        texts = [formula, f"{factor} ~ 0 + {factor}"]
        plain, indexed = read_samples(
            texts, data, capture_context(1), n_jobs, weights, cluster=cluster
        )
        values, name = indexed.sample.data.y, indexed.formula.terms[0]
        if values.min() == values.max():
            raise ValueError(
                f"The index {index!r} has only one value, so nothing can vary with it."
            )
        varying = _varying_terms(plain.formula.terms, constant, name)

        counts = range(_MOST_KNOTS + 1) if n_knots == "auto" else [int(n_knots)]
        splines = [Spline.at_quantiles(values, count) for count in counts]

        def judge(spline: Spline) -> tuple[Floats, int]:
            sample = _expanded(plain, values, name, spline, varying).sample
            outcomes = solve_levels(sample.problem, options.levels)
            return np.array([outcome.loss for outcome in outcomes]), sample.rank

        spline = least_schwarz(splines, judge, plain.sample.n) if len(splines) > 1 else splines[0]
        reading = _expanded(plain, values, name, spline, varying)
        more = {"formula": plain.formula, "index": indexed.formula, "spline": spline}
        return fit_linear(VaryingFit, reading, options, varying=varying, **more)


def _varying_terms(terms: tuple[str, ...], constant: str | Sequence[str], index: str) -> Indices:
    """A factor's name stands for all its terms."""
    if index in terms:
        raise ValueError(f"Take {index!r} out of the formula: the intercept's curve is its effect.")
    is_varying = np.ones(len(terms), bool)
    for name in [constant] if isinstance(constant, str) else constant:
        is_named = np.array([name in (term, re.sub(r"\[.*?\]", "", term)) for term in terms])
        if not is_named.any():
            raise ValueError(f"constant names {name!r}, but the terms are {list_some(terms)}.")
        is_varying &= ~is_named
    if not is_varying.any():
        raise ValueError("Every term is constant. Use quantreg.")
    return np.flatnonzero(is_varying)


def _expanded(
    plain: Reading, index: Floats, name: str, spline: Spline, varying: Indices
) -> Reading:
    formula, data = plain.formula, plain.sample.data
    design = with_intercept(dense_rows(data.X, slice(None)), formula.has_intercept)
    X = _expand(design, index, spline, varying)[:, int(formula.has_intercept) :]
    added = (f"{formula.terms[j]}:{name}[{k}]" for j in varying for k in range(1, spline.size))
    return plain._replace(
        formula=replace(formula, terms=(*formula.terms, *added)),
        sample=plain.sample.with_columns(X, data.y, formula.has_intercept),
    )


def _expand(design: Floats, index: Floats, spline: Spline, varying: Indices) -> Floats:
    """The basis sums to one, so its first function is left out for the term itself."""
    products = design[:, varying, None] * spline.basis(index)[:, None, 1:]
    return np.hstack([design, products.reshape(len(design), len(varying) * (spline.size - 1))])
