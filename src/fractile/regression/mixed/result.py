"""The results of fits with random effects."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from fractile.core.arrays import Floats, Indices
from fractile.core.columns import Kind
from fractile.regression.formula import Formula
from fractile.regression.linear_fit import FormulaFit
from fractile.regression.mixed.effects import NEW, RandomEffects
from fractile.regression.mixed.likelihood import Surface
from fractile.regression.mixed.posterior import within_clusters
from fractile.regression.result import Fitted, QuantileFit
from fractile.regression.summary import show
from fractile.solver.design import dense_rows


class NewRows(NamedTuple):
    rows: Indices  # those that can be predicted
    n_rows: int
    surface: Surface


@dataclass(eq=False, repr=False, kw_only=True)
class MixedFit(QuantileFit):
    """Its coefficients describe the quantiles within a typical cluster."""

    random: RandomEffects

    @abstractmethod
    def _new_rows(self, data: Any) -> NewRows: ...

    @property
    def log_likelihood(self) -> Floats:
        """The restricted one, at each level. Compare only fits that have the same fixed terms."""
        return np.array([own.log_likelihood for own in self.random.levels])

    @property
    def scale(self) -> Floats:
        """Of the working density, at each level: a row's mean pinball loss within its cluster."""
        return np.array([own.scale for own in self.random.levels])

    def random_effects(self) -> pd.DataFrame:
        """Each cluster's predicted effects, with a row for each level and cluster."""
        random = self.random
        index = pd.MultiIndex.from_product([self._levels, random.labels])
        values = np.vstack([own.effects for own in random.levels])
        return pd.DataFrame(values, index.set_names(["quantile", random.groups]), random.names)

    def random_covariance(self) -> pd.DataFrame:
        """The covariance matrix of the random effects at each level."""
        index = pd.MultiIndex.from_product([self._levels, self.random.names])
        values = np.vstack([own.root @ own.root.T for own in self.random.levels])
        return pd.DataFrame(values, index.set_names(["quantile", "term"]), self.random.names)

    def predict(self, data: Any, typical: bool = False) -> pd.DataFrame:
        """The fitted quantiles, each with a pointwise confidence band. See `QuantileFit.predict`.

        A row of a known cluster gets that cluster's quantiles. Any other row gets the wider
        quantiles over all clusters, which have no band. If `typical`, every row gets those of a
        cluster whose effects are zero.
        """
        return self._prediction_table(data, self._fitted(data, "typical" if typical else "cluster"))

    def _fitted(
        self, data: Any, of: Literal["typical", "cluster", "outcome"] = "outcome"
    ) -> Fitted:
        rows, n_rows, surface = self._new_rows(data)
        clusters = np.full(len(rows), NEW) if of == "typical" else self.random.find(data, rows)
        quantiles, variances = np.empty((2, len(rows), len(self.quantiles)))
        to_whitened, is_new = np.linalg.pinv(self.to_terms), clusters == NEW
        for k, own in enumerate(self.random.levels):
            fitted, X, Z = surface(self.estimates[k], own.effects[clusters] * ~is_new[:, None])
            if of == "typical":
                quantiles[:, k], variances[:, k] = fitted, self._variances(X, k)
                continue
            Z = Z @ own.root
            net, added = within_clusters(X, Z, clusters, own.couplings @ to_whitened, own.spreads)
            widening = own.widening(np.where(is_new, np.sum(Z**2, axis=1), added), is_new)
            quantiles[:, k] = fitted + widening * (is_new | (of == "outcome"))
            variances[:, k] = np.where(is_new, np.nan, added + self._variances(net, k))
        return Fitted(rows, n_rows, quantiles, variances)

    @property
    def _column_kinds(self) -> dict[str, Kind]:
        return {self.random.groups: "category", **super()._column_kinds}

    def _caption(self, k: int) -> str:
        return f"log-likelihood {show(self.log_likelihood[k], '.1f')}, scale {show(self.scale[k])}"

    def _more_tables(self) -> dict[str, list[list[str]]]:
        rows = [
            [f"{level:g}", *map(show, np.linalg.norm(own.root, axis=1))]
            for level, own in zip(self.quantiles, self.random.levels, strict=True)
        ]
        caption = f"Standard deviations of the random effects, by {self.random.groups}"
        return {caption: [["Quantile", *self.random.names], *rows]}

    def _validate_state(self) -> None:
        super()._validate_state()
        self.random.validate(len(self.quantiles), self.to_terms.shape[1])


@dataclass(eq=False, repr=False, kw_only=True)
class LinearMixedFit(MixedFit, FormulaFit):
    _title: ClassVar[str] = "Linear quantile mixed model"

    random_formula: Formula

    @property
    def _inputs(self) -> list[Formula]:
        return [self.formula, self.random_formula]

    def _new_rows(self, data: Any) -> NewRows:
        (X, own, n_rows), (Z, other, _) = self._encode(data), self.random_formula.design(data)
        rows, in_own, in_other = np.intersect1d(own, other, True, True)
        return NewRows(rows, n_rows, plane(dense_rows(X, in_own), dense_rows(Z, in_other)))


def plane(X: Floats, Z: Floats) -> Surface:
    return lambda fixed, effects: (X @ fixed + np.einsum("ij,ij->i", Z, effects), X, Z)
