"""`QuantileFit`: what `quantreg` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from fractile.core.arrays import Flags, Floats, Indices, require
from fractile.core.distribution import Distribution, IntervalKind
from fractile.core.files import PathLike, written
from fractile.core.levels import check_level
from fractile.core.planes import GRID, Planes
from fractile.core.schema import list_some
from fractile.core.threads import serial_blas
from fractile.regression import hypotheses
from fractile.regression.covariance import term_variances
from fractile.regression.formula import Formula
from fractile.regression.hypotheses import HypothesisTest
from fractile.regression.sample import Sample
from fractile.regression.summary import Summary, summarise
from fractile.solver.certificate import Certificate
from fractile.solver.fitting import solve_levels

_BAND_DRAWS = 20_000


@dataclass(eq=False, repr=False)
class QuantileFit:
    """A linear quantile regression at one or more levels, with its inference."""

    formula: Formula
    quantiles: Floats  # increasing
    estimates: Floats  # (n_levels, n_terms), with 0 for a term that is not estimable
    aliases: Floats  # (n_redundant, n_terms): combinations that are zero in every training row
    to_terms: Floats  # (n_terms, rank): from whitened coefficients to those of the terms
    whitened_covariance: Floats  # (n_levels * rank,) twice
    has_error: Flags  # (n_levels, n_terms)
    rank_intervals: Floats | None  # (n_levels, n_terms, 2)
    se: str
    confidence: float
    n_rows: int
    n_dropped: int
    n_clusters: int | None
    df_residual: float
    certificate: Certificate
    r1: Floats  # Koenker and Machado's, at each level
    aic: Floats
    notes: tuple[str, ...]
    process: Planes | None  # the fits at all levels, made when first needed
    # The rows and standard coefficients, which a model file does not hold.
    training: tuple[Sample, list[Floats]] | None = field(default=None, init=False)

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each term and a column for each level."""
        values = np.where(self._is_estimable, self.estimates, np.nan).T
        return pd.DataFrame(values, pd.Index(self.formula.terms, name="term"), self._levels)

    @property
    def covariance(self) -> pd.DataFrame:
        """Across terms and levels, indexed both ways by (quantile, term)."""
        lift = np.kron(np.eye(len(self.quantiles)), self.to_terms)
        known = np.outer(self.has_error, self.has_error)
        values = np.where(known, lift @ self.whitened_covariance @ lift.T, np.nan)
        return pd.DataFrame(values, self._index, self._index)

    def tidy(self) -> pd.DataFrame:
        """A row for each level and term, with its estimate, test and confidence interval."""
        estimates, errors = self.coefficients.T.to_numpy().ravel(), self._errors.ravel()
        margins = self._critical_value * errors
        ends = np.column_stack([estimates - margins, estimates + margins])
        ends = ends if self.rank_intervals is None else self.rank_intervals.reshape(-1, 2)
        return self._index.to_frame(index=False).assign(
            estimate=estimates,
            std_error=errors,
            statistic=estimates / errors,
            p_value=2 * stdtr(self.df_residual, -np.abs(estimates / errors)),
            conf_low=ends[:, 0],
            conf_high=ends[:, 1],
        )

    def summary(self) -> Summary:
        """Print it, or let a notebook show it."""
        return summarise(self)

    def to_html(self, path: PathLike | None = None) -> str:
        """A self-contained report, which is also written to `path` if one is given."""
        from fractile.report.regression import regression_page

        return written(regression_page(self), path)

    def __repr__(self) -> str:
        return f"<QuantileFit of {self.formula.text!r} at {self.quantiles.tolist()}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def predict(self, data: Any) -> pd.DataFrame:
        """The fitted quantiles, each with a pointwise confidence band.

        The band is the uncertainty of the quantile itself. For a range that holds new outcomes,
        use `predict_interval`. Quantiles are sorted so as never to cross. A row with a gap, or
        with a combination of terms that the training rows cannot speak for, gets NaN.
        """
        design, rows, n_rows = self._encode(data)
        n_levels, whitened = len(self.quantiles), design @ self.to_terms
        variances = np.empty((len(rows), n_levels))
        for k in range(n_levels):
            variances[:, k] = np.einsum("ij,ij->i", whitened @ self._blocks[k, :, k], whitened)
            variances[abs(design) @ (self._is_estimable & ~self.has_error[k]) > 0, k] = np.nan

        fitted = design @ self.estimates.T
        order = np.argsort(fitted, axis=1)
        estimates, errors = np.full((2, n_rows, n_levels), np.nan)
        estimates[rows] = np.take_along_axis(fitted, order, axis=1)
        errors[rows] = np.sqrt(np.take_along_axis(variances, order, axis=1).clip(0))
        labels = data.index if isinstance(data, pd.DataFrame) else np.arange(n_rows)
        return pd.DataFrame(
            {
                "quantile": np.tile(self.quantiles, n_rows),
                "estimate": estimates.ravel(),
                "std_error": errors.ravel(),
                "conf_low": (estimates - self._critical_value * errors).ravel(),
                "conf_high": (estimates + self._critical_value * errors).ravel(),
            },
            index=labels.repeat(n_levels),
        )

    def predict_interval(
        self, data: Any, coverage: float = 0.9, kind: IntervalKind = "equal-tailed"
    ) -> Floats:
        """A range for a new outcome in each row, of shape (n, 2). It is not calibrated."""
        return self.predict_distribution(data).interval(coverage, kind)

    def predict_distribution(self, data: Any) -> Distribution:
        """Each row's distribution, from fits at 103 levels besides this fit's own."""
        design, rows, n_rows = self._encode(data)
        if len(rows) < n_rows:
            first = np.setdiff1d(np.arange(n_rows), rows)[0]
            raise ValueError(
                f"{n_rows - len(rows):,} rows, first row {first}, have a gap or a combination of "
                f"{list_some(self.formula.columns)} that training did not have. Fill or drop them."
            )
        return self._fit_process().predict(design[:, int(self.formula.has_intercept) :])

    def wald_test(
        self, restrictions: str | ArrayLike, values: ArrayLike = 0, quantile: float | None = None
    ) -> HypothesisTest:
        """Test linear restrictions at one level, or by default at all levels jointly.

        They are text such as "x = 0, z = 2 * w", or a matrix R for `R @ coefficients = values`,
        with a column for each term, or for each row of `tidy()` to compare across levels.
        """
        n_levels, n_terms = self.estimates.shape
        if isinstance(restrictions, str):
            rows, constants = self._parse_restrictions(restrictions)
            values = np.add(constants, values)
        else:
            rows = np.array(restrictions, np.float64, ndmin=2)
        if rows.shape[1] not in (n_terms, self.estimates.size):
            raise ValueError(
                f"R needs {n_terms} or {self.estimates.size} columns, not {rows.shape[1]}."
            )
        targets = np.broadcast_to(np.asarray(values, np.float64), len(rows))
        if rows.shape[1] == n_terms:
            which = np.eye(n_levels)[
                slice(None) if quantile is None else [self._position(quantile)]
            ]
            rows, targets = np.asarray(np.kron(which, rows)), np.tile(targets, len(which))
        return self._wald(
            restrictions if isinstance(restrictions, str) else "R b = r", rows, targets
        )

    def equal_slopes_test(self, terms: str | Sequence[str] | None = None) -> HypothesisTest:
        """Test that these terms, by default all but the intercept, are the same at every level."""
        if len(self.quantiles) < 2:
            raise ValueError("Comparing slopes needs two levels, as in quantiles=[0.25, 0.75].")
        chosen = self._is_estimable & (
            np.arange(len(self._is_estimable)) >= self.formula.has_intercept
        )
        rows = np.eye(len(chosen))[chosen if terms is None else self._term_positions(terms)]
        contrasts = np.asarray(np.kron(np.diff(np.eye(len(self.quantiles)), axis=0), rows))
        return self._wald("Slopes are equal across levels", contrasts, np.zeros(len(contrasts)))

    def uniform_bands(self) -> pd.DataFrame:
        """For each term, confidence bands that hold at all the fitted levels at once."""
        n_levels = len(self.quantiles)
        rng, errors = np.random.default_rng(0), self._errors
        draws = rng.normal(size=(_BAND_DRAWS, n_levels))
        draws /= np.sqrt(rng.chisquare(self.df_residual, (_BAND_DRAWS, 1)) / self.df_residual)
        margins = np.full(errors.shape, np.nan)
        for term in np.flatnonzero(~np.isnan(errors).any(axis=0)):
            row = self.to_terms[term]
            correlation = np.einsum("i,kil->kl", row, self._blocks @ row) / np.outer(
                errors[:, term], errors[:, term]
            )
            values, vectors = np.linalg.eigh(correlation)
            largest = np.abs(draws * np.sqrt(values.clip(0)) @ vectors.T).max(axis=1)
            critical = max(np.quantile(largest, self.confidence), self._critical_value)
            margins[:, term] = critical * errors[:, term]
        table = self.tidy()[["quantile", "term", "estimate"]]
        return table.assign(
            conf_low=table.estimate - margins.ravel(), conf_high=table.estimate + margins.ravel()
        )

    def fluctuation_test(
        self, order: str | ArrayLike | None = None, quantile: float | None = None
    ) -> HypothesisTest:
        """Test that the equation is stable along the rows, or along a column such as a date."""
        return hypotheses.fluctuation(*self._ordered_at(order, quantile))

    def subset_test(self, subset: str | ArrayLike, quantile: float | None = None) -> HypothesisTest:
        """Test that the equation also holds for some rows: a boolean column, or its values."""
        sample, level, fit = self._training_at(quantile)
        chosen = sample.column(subset, "subset")
        if not np.isin(chosen, [0, 1]).all():
            raise ValueError("subset must be true or false in each row, as in data.sex == 'F'.")
        return hypotheses.subset(sample, level, fit, chosen.astype(bool))

    @property
    def _levels(self) -> pd.Index:
        return pd.Index(self.quantiles, name="quantile")

    @property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product(
            [self._levels, self.formula.terms], names=["quantile", "term"]
        )

    @property
    def _is_estimable(self) -> Flags:
        return np.asarray(self.to_terms.any(axis=1))

    @property
    def _blocks(self) -> Floats:
        return self.whitened_covariance.reshape((len(self.quantiles), self.to_terms.shape[1]) * 2)

    @property
    def _errors(self) -> Floats:
        variances = term_variances(self.to_terms, self.whitened_covariance)
        return np.sqrt(np.where(self.has_error, variances, np.nan))

    @property
    def _critical_value(self) -> float:
        return float(stdtrit(self.df_residual, (1 + self.confidence) / 2))

    def _encode(self, data: Any) -> tuple[Any, Indices, int]:
        """The design, with any intercept, of the rows that can be predicted; which; of how many."""
        (X, rows), n_rows = self.formula.encode(data)
        parts = [np.ones((len(rows), int(self.formula.has_intercept))), X]
        design = scipy.sparse.hstack(parts, "csr") if scipy.sparse.issparse(X) else np.hstack(parts)
        rounding = 1e-7 * (abs(design) @ np.abs(self.aliases).T) + 1e-9
        is_like_training = (np.abs(design @ self.aliases.T) <= rounding).all(axis=1)
        return design[is_like_training], rows[is_like_training], n_rows

    def _wald(self, hypothesis: str, rows: Floats, targets: Floats) -> HypothesisTest:
        if rows[:, ~self.has_error.ravel()].any():
            raise ValueError(f"Cannot test {hypothesis!r}: a term in it has no standard error.")
        rows, targets = hypotheses.independent_restrictions(rows, targets)
        whitened = (rows.reshape(len(rows), *self.estimates.shape) @ self.to_terms).reshape(
            len(rows), -1
        )
        departures = rows @ self.estimates.ravel() - targets
        return hypotheses.wald(
            hypothesis, departures, whitened, self.whitened_covariance, self.df_residual
        )

    def _parse_restrictions(self, text: str) -> tuple[Floats, Floats]:
        try:
            parsed = LinearConstraints.from_spec(text, list(self.formula.terms))
        except (FormulaicError, KeyError, RuntimeError):
            raise ValueError(
                f"Cannot read {text!r} as linear restrictions on {list_some(self.formula.terms)}. "
                "Put a term with spaces or signs in backticks."
            ) from None
        return parsed.constraint_matrix, parsed.constraint_values

    def _term_positions(self, terms: str | Sequence[str]) -> list[int]:
        names = [terms] if isinstance(terms, str) else terms
        for name in set(names) - set(self.formula.terms):
            raise ValueError(
                f"There is no term {name!r}. There are {list_some(self.formula.terms)}."
            )
        return [self.formula.terms.index(name) for name in names]

    def _position(self, quantile: float | None) -> int:
        if quantile is None and len(self.quantiles) == 1:
            return 0
        level = np.nan if quantile is None else check_level(quantile, "quantile")
        for position in np.flatnonzero(np.abs(self.quantiles - level) < 1e-12):
            return int(position)
        raise ValueError(f"Pass quantile=, as one of the fitted levels {self.quantiles.tolist()}.")

    def _training_at(self, quantile: float | None) -> tuple[Sample, float, Floats]:
        if self.training is None:
            raise ValueError(
                "This test needs the rows, which a model file does not hold. Fit again."
            )
        sample, fits = self.training
        position = self._position(quantile)
        return sample, self.quantiles[position], fits[position]

    def _ordered_at(self, order: Any, quantile: float | None) -> tuple[Sample, float, Floats, Any]:
        sample, level, fit = self._training_at(quantile)
        return sample, level, fit, sample.rows if order is None else sample.column(order, "order")

    def _fit_process(self) -> Planes:
        if self.process is None:
            assert self.training is not None  # a fit is saved with its process
            problem, fits = self.training[0].problem, self.training[1]
            is_new = np.abs(GRID[:, None] - self.quantiles).min(axis=1) > 1e-9
            with serial_blas():
                others = [found.coefficients for found in solve_levels(problem, GRID[is_new])]
            levels = np.append(self.quantiles, GRID[is_new])
            order = np.argsort(levels)
            planes = np.vstack([problem.original(fit) for fit in fits + others])[order]
            self.process = Planes(levels[order], planes, np.flatnonzero(order < len(fits)))
        return self.process

    def _prepare_to_save(self) -> None:
        if term := self.formula.unsafe_term():
            raise TypeError(
                f"A model file holds no code, so it cannot hold the term {term!r}. Compute it as a "
                "column first, or use joblib.dump."
            )
        self._fit_process()

    def _validate_state(self) -> None:
        self.formula.validate()
        shape = len(self.quantiles), len(self.formula.terms)
        require(self.estimates.shape == self.has_error.shape == shape, "estimates")
        require(len(self.to_terms) == self.aliases.shape[1] == shape[1], "terms")
        require(
            self.whitened_covariance.shape == (shape[0] * self.to_terms.shape[1],) * 2, "errors"
        )
        require(self.process is not None, "process")
        self._fit_process().validate(shape[1] - self.formula.has_intercept)
