"""`QuantileFit`: what the results of all formulas share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from fractile.core.adapted import FixedLevels
from fractile.core.arrays import Flags, Floats, Indices, require
from fractile.core.columns import Kind
from fractile.core.distribution import Distribution, IntervalKind
from fractile.core.files import PathLike, written
from fractile.core.grid import TableDistribution
from fractile.core.levels import check_level
from fractile.core.schema import list_some
from fractile.core.threads import row_blocks
from fractile.regression import hypotheses
from fractile.regression.covariance import term_variances
from fractile.regression.hypotheses import HypothesisTest
from fractile.regression.summary import Summary, summarise

_BAND_DRAWS, _BLOCK_CELLS = 20_000, 100_000


class Fitted(NamedTuple):
    rows: Indices  # those that can be predicted
    n_rows: int  # in the table
    quantiles: Floats  # (len(rows), n_levels)
    variances: Floats  # of those estimates


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileFit(ABC):
    """A quantile regression at one or more levels, with its inference.

    Every function that takes a formula returns one, with a few more methods for its own model.
    """

    _title: ClassVar[str] = "Quantile regression"

    text: str  # the formula, as written
    terms: tuple[str, ...]
    quantiles: Floats  # increasing
    estimates: Floats  # (n_levels, n_terms), with 0 for a term that is not estimable
    to_terms: Floats  # (n_terms, rank): from whitened coefficients to those of the terms
    whitened_covariance: Floats  # (n_levels * rank,) twice
    has_error: Flags  # (n_levels, n_terms)
    converged: Flags  # at each level; the notes say why not
    se: str
    confidence: float
    n_rows: int
    n_dropped: int
    n_clusters: int | None
    df_residual: float
    notes: tuple[str, ...]

    @property
    @abstractmethod
    def _inputs(self) -> Sequence[Any]:
        """The formulas by which a new table is read."""

    @abstractmethod
    def _fitted(self, data: Any) -> Fitted: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a table needs for prediction."""
        return tuple(self._column_kinds)

    @property
    def _column_kinds(self) -> dict[str, Kind]:
        return dict(
            pair for part in self._inputs for pair in zip(part.columns, part.kinds, strict=True)
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each term and a column for each level."""
        values = np.where(self._is_estimable, self.estimates, np.nan).T
        return pd.DataFrame(values, pd.Index(self.terms, name="term"), self._levels)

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
        ends = self._confidence_intervals()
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
        return f"<QuantileFit of {self.text!r} at {self.quantiles.tolist()}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def predict(self, data: Any) -> pd.DataFrame:
        """The fitted quantiles, each with a pointwise confidence band.

        The band is the uncertainty of the quantile itself. For a range that holds new outcomes,
        use `predict_interval`. Quantiles are sorted so as never to cross. A row with a gap, or
        with a combination of terms that the training rows cannot speak for, gets NaN.
        """
        return self._prediction_table(data, self._fitted(data))

    def predict_interval(
        self, data: Any, coverage: float = 0.9, kind: IntervalKind = "equal-tailed"
    ) -> Floats:
        """A range for a new outcome in each row, of shape (n, 2)."""
        return self.predict_distribution(data).interval(coverage, kind)

    def predict_distribution(self, data: Any) -> Distribution:
        """Each row's quantiles, at the fitted levels only."""
        fitted = self._fitted(data)
        self._require_all(fitted.rows, fitted.n_rows)
        table = TableDistribution(self.quantiles, np.sort(fitted.quantiles))
        return FixedLevels(table, self.quantiles)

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
        chosen = self._is_estimable & (np.array(self.terms) != "Intercept")
        rows = np.eye(len(chosen))[chosen if terms is None else self._term_positions(terms)]
        contrasts = np.asarray(np.kron(np.diff(np.eye(len(self.quantiles)), axis=0), rows))
        return self._wald("Slopes are equal across levels", contrasts, np.zeros(len(contrasts)))

    def uniform_bands(self) -> pd.DataFrame:
        """For each term, confidence bands that hold at all the fitted levels at once."""
        margins = self._errors
        for term in np.flatnonzero(~np.isnan(margins).any(axis=0)):
            row = self.to_terms[term]
            covariance = np.einsum("i,kil->kl", row, self._blocks @ row)
            margins[:, term] *= self._uniform_critical_value(covariance)
        margins[:, np.isnan(margins).any(axis=0)] = np.nan
        table = self.tidy()[["quantile", "term", "estimate"]]
        return table.assign(
            conf_low=table.estimate - margins.ravel(), conf_high=table.estimate + margins.ravel()
        )

    @property
    def _levels(self) -> pd.Index:
        return pd.Index(self.quantiles, name="quantile")

    @property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product([self._levels, self.terms], names=["quantile", "term"])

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

    def _confidence_intervals(self) -> Floats:
        estimates = self.coefficients.T.to_numpy().ravel()
        return np.asarray(
            estimates[:, None] + self._critical_value * np.outer(self._errors, [-1, 1])
        )

    def _variances(self, combinations: Any, k: int) -> Floats:
        """Of these combinations of the terms, at the k-th level."""
        values, vectors = np.linalg.eigh(self._blocks[k, :, k])
        root = self.to_terms @ (vectors * np.sqrt(values.clip(0)))
        variances = np.empty(combinations.shape[0])
        for rows in row_blocks(len(variances), 1 + _BLOCK_CELLS // len(root)):
            shares = combinations[rows] @ root
            variances[rows] = np.einsum("ij,ij->i", shares, shares)
        lacking = np.flatnonzero(self._is_estimable & ~self.has_error[k])
        return np.where(abs(combinations[:, lacking]).sum(axis=1) > 0, np.nan, variances)

    def _uniform_critical_value(self, covariance: Floats) -> float:
        """The multiple of their errors within which all of these estimates lie at once."""
        rng, errors = np.random.default_rng(0), np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
        roots = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]
        draws = rng.normal(size=(_BAND_DRAWS, roots.shape[1]))
        draws /= np.sqrt(rng.chisquare(self.df_residual, (_BAND_DRAWS, 1)) / self.df_residual)
        largest = np.abs(draws @ roots.T).max(axis=1)
        return max(float(np.quantile(largest, self.confidence)), self._critical_value)

    def _prediction_table(self, data: Any, fitted: Fitted) -> pd.DataFrame:
        order = np.argsort(fitted.quantiles, axis=1)
        estimates, variances = np.full((2, fitted.n_rows, len(self.quantiles)), np.nan)
        estimates[fitted.rows] = np.take_along_axis(fitted.quantiles, order, axis=1)
        variances[fitted.rows] = np.take_along_axis(fitted.variances, order, axis=1)
        errors = np.sqrt(variances.clip(0))
        labels = data.index if isinstance(data, pd.DataFrame) else np.arange(fitted.n_rows)
        return pd.DataFrame(
            {
                "quantile": np.tile(self.quantiles, fitted.n_rows),
                "estimate": estimates.ravel(),
                "std_error": errors.ravel(),
                "conf_low": (estimates - self._critical_value * errors).ravel(),
                "conf_high": (estimates + self._critical_value * errors).ravel(),
            },
            index=labels.repeat(len(self.quantiles)),
        )

    def _require_all(self, rows: Indices, n_rows: int) -> None:
        for first in np.setdiff1d(np.arange(n_rows), rows, assume_unique=True)[:1]:
            raise ValueError(
                f"{n_rows - len(rows):,} rows, first row {first}, have a gap or a combination of "
                f"{list_some(self.columns)} that training did not have. Fill or drop them."
            )

    def _caption(self, k: int) -> str:
        """What the summary says of the k-th level, above its table."""
        return ""

    def _more_tables(self) -> dict[str, list[list[str]]]:
        return {}

    def _wald(self, hypothesis: str, rows: Floats, targets: Floats) -> HypothesisTest:
        if rows[:, ~self.has_error.ravel()].any():
            raise ValueError(f"Cannot test {hypothesis!r}: a term in it has no standard error.")
        rows, targets = hypotheses.independent_restrictions(rows, targets)
        whitened = (rows.reshape(len(rows), *self.estimates.shape) @ self.to_terms).reshape(
            len(rows), -1
        )
        departures = rows @ np.nan_to_num(self.estimates.ravel()) - targets
        return hypotheses.wald(
            hypothesis, departures, whitened, self.whitened_covariance, self.df_residual
        )

    def _parse_restrictions(self, text: str) -> tuple[Floats, Floats]:
        try:
            parsed = LinearConstraints.from_spec(text, list(self.terms))
        except (FormulaicError, KeyError, RuntimeError):
            raise ValueError(
                f"Cannot read {text!r} as linear restrictions on {list_some(self.terms)}. "
                "Put a term with spaces or signs in backticks."
            ) from None
        return parsed.constraint_matrix, parsed.constraint_values

    def _term_positions(self, terms: str | Sequence[str]) -> list[int]:
        names = [terms] if isinstance(terms, str) else terms
        for name in set(names) - set(self.terms):
            raise ValueError(f"There is no term {name!r}. There are {list_some(self.terms)}.")
        return [self.terms.index(name) for name in names]

    def _position(self, quantile: float | None) -> int:
        if quantile is None and len(self.quantiles) == 1:
            return 0
        level = np.nan if quantile is None else check_level(quantile, "quantile")
        for position in np.flatnonzero(np.abs(self.quantiles - level) < 1e-12):
            return int(position)
        raise ValueError(f"Pass quantile=, as one of the fitted levels {self.quantiles.tolist()}.")

    def _prepare_to_save(self) -> None:
        for term in filter(None, (part.unsafe_term() for part in self._inputs)):
            raise TypeError(
                f"A model file holds no code, so it cannot hold the term {term!r}. Compute it as a "
                "column first, or use joblib.dump."
            )

    def _validate_state(self) -> None:
        for part in self._inputs:
            part.validate()
        shape = len(self.quantiles), len(self.terms)
        require(self.estimates.shape == self.has_error.shape == shape, "estimates")
        require(len(self.to_terms) == shape[1], "terms")
        size = shape[0] * self.to_terms.shape[1]
        require(self.whitened_covariance.shape == (size, size), "errors")
