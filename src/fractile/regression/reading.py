"""From a user's table, formulas and options to the samples that are fitted."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fractile.core.arrays import Flags, Floats
from fractile.core.intake import read_weights
from fractile.core.levels import check_level, check_levels
from fractile.core.schema import list_some
from fractile.regression.formula import Formula, apply_formula
from fractile.regression.frames import as_frame
from fractile.regression.sample import Sample, column_of
from fractile.solver.fitting import Data, pose

_FEW_CLUSTERS = 30


class Options(NamedTuple):
    levels: Floats  # increasing
    se: str
    confidence: float
    n_boot: int
    random_state: Any

    @classmethod
    def check(
        cls,
        quantiles: ArrayLike,
        se: str,
        methods: Sequence[str],
        confidence: float,
        n_boot: int,
        random_state: Any,
    ) -> "Options":
        if se not in methods:
            raise ValueError(f"se must be one of {tuple(methods)}, not {se!r}.")
        if not isinstance(n_boot, Integral) or n_boot < 2:
            raise ValueError(f"n_boot must be a whole number of at least 2, not {n_boot!r}.")
        levels = np.unique(check_levels(quantiles))
        return cls(levels, se, check_level(confidence, "confidence"), n_boot, random_state)

    @property
    def is_bootstrap(self) -> bool:
        return self.se.endswith("boot")

    def listed(self, which: Flags) -> str:
        return ", ".join(f"{level:g}" for level in self.levels[which])


class Reading(NamedTuple):
    formula: Formula
    sample: Sample
    n_dropped: int
    weight_unit: float  # what the user calls a weight of one

    def report(
        self,
        options: Options,
        faults: list[str],
        cautions: Sequence[str] = (),
        rank: int = 0,
        n_rows: int = 0,
    ) -> dict[str, Any]:
        """Warn of the faults, and return the fields that every `QuantileFit` has alike."""
        sample, levels, rank = self.sample, options.levels, rank or self.sample.rank
        n = n_rows or sample.n
        for fault in faults:
            warnings.warn(fault, stacklevel=4)
        notes = [*faults, *cautions]
        if (is_thin := n * np.minimum(levels, 1 - levels) < 5 * rank).any():
            notes.append(
                f"At {options.listed(is_thin)}, fewer than five rows for each term lie beyond the "
                "fit, so standard errors are rough."
            )
        n_clusters = None if sample.clusters is None else int(sample.clusters.max() + 1)
        if n_clusters and n_clusters < _FEW_CLUSTERS:
            notes.append(f"With only {n_clusters} clusters, standard errors may be too small.")
        return {
            "quantiles": levels,
            "se": options.se,
            "confidence": options.confidence,
            "n_rows": round(n),
            "n_dropped": self.n_dropped,
            "n_clusters": n_clusters,
            "df_residual": float(max(n_clusters - 1 if n_clusters else n - rank, 1)),
            "notes": tuple(notes),
        }

    def linear_part(self, fits: Iterable[Floats]) -> dict[str, Any]:
        """The fields of a `FormulaFit`, from each level's standard coefficients."""
        formula, sample = self.formula, self.sample
        estimates = np.vstack([sample.problem.original(fit) for fit in fits])
        return {
            "formula": formula,
            "terms": formula.terms,
            "estimates": estimates[:, 1 - formula.has_intercept :],
            "aliases": sample.aliases(),
            "to_terms": sample.to_terms,
        }

    def redundancy(self) -> list[str]:
        redundant = np.array(self.formula.terms)[~self.sample.is_estimable].tolist()
        fault = (
            f"Not estimable, being constant or made up of earlier terms: {list_some(redundant)}."
        )
        return [fault] if redundant else []


def read_samples(
    texts: Sequence[str],
    data: Any,
    scope: Mapping[str, Any] | None,
    n_jobs: int | None,
    weights: Any = None,
    weight_type: str = "sampling",
    cluster: Any = None,
    is_incomplete: Flags | bool = False,
) -> list[Reading]:
    """A reading for each formula, all of the same rows: those that none has a gap in."""
    if weight_type not in ("sampling", "frequency"):
        raise ValueError(f"weight_type must be 'sampling' or 'frequency', not {weight_type!r}.")
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of threads, or None for all cores.")
    for name, values in (("weights", weights), ("cluster", cluster)):
        is_labelled = isinstance(values, pd.Series) and isinstance(data, pd.DataFrame)
        if is_labelled and len(values) == len(data) and not values.index.equals(data.index):
            raise ValueError(f"{name} has another index than the table. Add it as a column.")
    if len(table := as_frame(data)) == 0:
        raise ValueError("The table is empty. At least one row is needed.")
    given = np.ones(len(table)) if weights is None else column_of(table, weights, "weights")
    labels = np.zeros(len(table)) if cluster is None else column_of(table, cluster, "cluster")
    has_gap = pd.isna(given) | pd.isna(labels) | is_incomplete
    if has_gap.all():
        raise ValueError("Every row has a gap in a column that the fit needs.")
    amounts = read_weights(np.where(has_gap, 0, given), len(table), "weights")
    assert amounts is not None

    # Columns that say how to weigh or group the rows are no part of a formula's `.`.
    aside = [name for name in (weights, cluster) if isinstance(name, str)]
    rows = np.flatnonzero(amounts)
    while True:
        kept = table if len(rows) == len(table) else table.iloc[rows].reset_index(drop=True)
        applied = [apply_formula(text, kept, scope or {}, aside) for text in texts]
        n_complete = np.bincount(np.concatenate([encoded.rows for _, encoded, _ in applied]))
        rows = rows[np.flatnonzero(n_complete == len(applied))]
        if all(len(encoded.rows) == len(rows) for _, encoded, _ in applied):
            break

    counts, sizes, unit = np.ones(len(rows)), np.ones(len(rows)), 1.0
    if weight_type == "sampling":
        unit = amounts[rows].mean()
        sizes = amounts[rows] / unit
    elif ((counts := amounts[rows]) % 1).any():
        raise ValueError(
            "Frequencies must be whole numbers. Use weight_type='sampling' for others."
        )
    clusters = None if cluster is None else pd.factorize(labels[rows])[0].astype(np.int64)
    if clusters is not None and clusters.max() == 0:
        raise ValueError("The rows form only one cluster. At least two clusters are needed.")

    n_dropped, readings = int(has_gap.sum() + np.count_nonzero(amounts)) - len(rows), []
    for formula, (X, _), y in applied:
        own = Data(X, y, None if weights is None else counts * sizes, formula.has_intercept, n_jobs)
        sample = Sample(table, rows, own, pose(own, may_stay_sparse=False), counts, sizes, clusters)
        readings.append(Reading(formula, sample, n_dropped, float(unit)))
    return readings
