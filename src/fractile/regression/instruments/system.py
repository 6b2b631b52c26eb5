"""An equation split into its exogenous and endogenous terms, and their first stage."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from fractile.core.arrays import Flags, Floats
from fractile.core.schema import list_some
from fractile.regression.covariance import between_clusters, sum_by_cluster
from fractile.regression.reading import Reading
from fractile.regression.sample import Sample
from fractile.solver.design import dense_rows
from fractile.solver.problem import Problem


@dataclass(frozen=True, eq=False)
class System:
    structural: Sample  # y on the exogenous and endogenous terms
    reduced: Sample  # y on the exogenous terms and the instruments
    exogenous: Sample  # y on the exogenous terms alone
    is_endogenous: Flags  # for each structural term but the intercept
    controls: Floats  # the exogenous rows, whitened
    endogenous: Floats  # (n, k)
    instruments: Floats  # (n, m): orthonormal on average, and orthogonal to the controls

    @classmethod
    def of(cls, structural: Reading, reduced: Reading) -> "System":
        sample, terms = structural.sample, np.array(structural.formula.terms[1:])
        is_endogenous = ~np.isin(terms, reduced.formula.terms)
        names, X = terms[is_endogenous].tolist(), sample.data.X
        if not names:
            raise ValueError(
                "No term is endogenous. Name it before the ~ in the brackets, and nowhere else."
            )
        exogenous = sample.with_columns(X[:, np.flatnonzero(~is_endogenous)], sample.data.y, True)
        if sample.rank - exogenous.rank < len(names):
            raise ValueError(
                f"The effect of {list_some(names)} is not identified: a term is constant, or made "
                "up of the others. Drop it."
            )
        if (n_instruments := reduced.sample.rank - exogenous.rank) < len(names):
            raise ValueError(
                f"The effect of {list_some(names)} is not identified: that needs {len(names)} "
                f"instruments beyond the exogenous terms, and there are {n_instruments}."
            )
        controls, weights = exogenous.whitened(slice(None)), sample.weights
        rest = residualise(reduced.sample.whitened(slice(None)), controls, weights)
        values, vectors = np.linalg.eigh((rest.T * weights) @ rest / sample.n)
        instruments = rest @ (vectors[:, -n_instruments:] / np.sqrt(values[-n_instruments:]))
        endogenous = dense_rows(X[:, np.flatnonzero(is_endogenous)], slice(None))
        system = cls(
            sample, reduced.sample, exogenous, is_endogenous, controls, endogenous, instruments
        )
        shares = system.first_stage_slopes() / endogenous.std(axis=0)
        if np.linalg.svd(shares, compute_uv=False)[-1] < 1e-9:
            raise ValueError(
                f"The effect of {list_some(names)} is not identified: the instruments do not move "
                "each of them at all. Use other instruments."
            )
        return system

    def first_stage_slopes(self) -> Floats:
        """(m, k), by least squares."""
        sample = self.structural
        return np.asarray((self.instruments.T * sample.weights) @ self.endogenous / sample.n)

    def two_stage_least_squares(self) -> tuple[Floats, Floats, float]:
        """The effects, their rough standard errors, and the size of a residual."""
        sample, slopes = self.structural, self.first_stage_slopes()
        reduced_form = (sample.weights * sample.data.y) @ self.instruments / sample.n
        effects = np.linalg.pinv(slopes) @ reduced_form
        net = (sample.data.y - self.endogenous @ effects)[:, None]
        spread = float(np.abs(residualise(net, self.controls, sample.weights)).mean()) or 1.0
        errors = spread * np.linalg.norm(np.linalg.pinv(slopes), axis=1) / sample.n**0.5
        return effects, errors, spread

    def net_of(self, problem: Problem, effects: Floats) -> Problem:
        """With these effects of the endogenous terms taken off the outcome."""
        return replace(problem, y=problem.y - self.endogenous @ effects)

    def score_covariance(self, scores: Floats, rows: Floats) -> Floats:
        """Of the sum of score * row, allowing for unequal variance and any clusters."""
        clusters = self.structural.clusters
        if clusters is None:
            return np.asarray((rows.T * scores**2) @ rows)
        return between_clusters([sum_by_cluster(clusters, scores, rows)])

    def first_stage(self) -> Floats:
        """(k, 3): each term's robust F statistic, its p-value, and the partial R².

        With several terms, the part that the others explain is taken out first (Sanderson and
        Windmeijer 2016), so that two terms cannot both lean on one instrument.
        """
        sample, slopes = self.structural, self.first_stage_slopes()
        (m, k), weights = slopes.shape, sample.weights
        rest, found = residualise(self.endogenous, self.controls, weights), []
        n_units = sample.n - self.reduced.rank if sample.clusters is None else sample.clusters.max()
        for j in range(k):
            mix = np.insert(-np.linalg.pinv(np.delete(slopes, j, axis=1)) @ slopes[:, j], j, 1)
            own, errors = slopes @ mix, rest @ mix - self.instruments @ (slopes @ mix)
            covariance = self.score_covariance(weights * errors, self.instruments) / sample.n**2
            statistic = own @ np.linalg.pinv(covariance, hermitian=True) @ own / (m - k + 1)
            statistic = statistic if covariance.any() else np.inf
            explained = sample.n * (own @ own) / (weights @ (rest @ mix) ** 2)
            found.append([statistic, fdtrc(m - k + 1, max(n_units, 1), statistic), explained])
        return np.array(found)


def residualise(columns: Floats, controls: Floats, weights: Floats) -> Floats:
    """What weighted least squares on the controls leaves of the columns."""
    weighted = controls.T * weights
    fit = np.linalg.pinv(weighted @ controls, hermitian=True) @ (weighted @ columns)
    return np.asarray(columns - controls @ fit)
