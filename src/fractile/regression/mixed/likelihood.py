"""Maximise the likelihood of a quantile mixed model (Geraci and Bottai 2014; Geraci 2019).

Given its cluster's normal random effects, a row has an asymmetric Laplace density whose quantile
is the fitted value. Both kinds of effect are integrated out, as in restricted maximum likelihood,
by expectation propagation. Unlike quadrature, that costs little more for each added effect, and
stays accurate when a cluster has many rows. A curve is linearised afresh in every round.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.loss import pinball
from fractile.regression.mixed.posterior import Posterior, solve_posterior
from fractile.regression.mixed.sites import Sites, refine

# From the fixed effects and each row's random effects, to fitted values and their derivatives.
Surface = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]

_MOST_ROUNDS = 600
_TOLERANCE = 1e-3  # of a standard error
_SHARE = 0.7  # of each update; all rows move at once, so a whole one would overshoot
_NUDGE = 0.01  # of a standard deviation, for second derivatives
_NEARLY = 0.05  # of a standard error: enough, if the rounds run out


class State(NamedTuple):
    fixed: Floats
    effects: Floats  # (n_clusters, q)
    root: Floats  # times its transpose, the covariance of the effects
    scale: float  # of the working density
    sites: Sites


class Pace:
    """The share of its move that each cluster takes: less after turning back, more after not."""

    def __init__(self) -> None:
        self.shares, self.last = np.array(_SHARE), np.zeros(1)

    def of(self, moves: Floats) -> Floats:
        turns_back = np.sum(moves * self.last, axis=-1, keepdims=True) < 0
        self.shares = (self.shares * np.where(turns_back, 0.5, 1.2)).clip(0.02, _SHARE)
        self.last = moves
        return np.asarray(self.shares)


class Maximum(NamedTuple):
    state: State
    posterior: Posterior
    cavity: tuple[Floats, Floats]
    log_likelihood: float
    converged: bool


@dataclass(frozen=True, eq=False)
class MixedModel:
    y: Floats
    clusters: Indices
    surface: Surface
    n_effects: int
    is_correlated: bool
    is_linear: bool

    def start(self, fixed: Floats, level: float) -> State | None:
        """From a fit that ignores the clusters. None if that leaves nothing to explain."""
        effects = np.zeros((self.clusters.max() + 1, self.n_effects))
        fitted, _, Z = self.surface(fixed, effects[self.clusters])
        residuals = self.y - fitted
        spread = np.abs(residuals - np.median(residuals)).mean()
        if spread <= 1e-10 * np.abs(self.y).mean() or not Z.any(axis=0).all():
            return None
        moments = Z.T @ Z * self.n_effects / len(Z)
        if not (self.is_linear and self.is_correlated):
            moments = np.diag(moments.diagonal())
        root = spread * np.linalg.inv(np.linalg.cholesky(moments)).T
        sites = Sites(np.full(len(Z), spread**-2), np.zeros(len(Z)))
        return State(fixed, effects, root, float(pinball(residuals, level).mean()), sites)

    def maximise(self, state: State, level: float, copies: Floats | None = None) -> Maximum | None:
        """A cluster counts `copies` times. Returns None if the arithmetic breaks down at once."""
        copies = np.ones(len(state.effects)) if copies is None else copies
        paces, report, least = (Pace(), Pace()), None, np.inf
        for _ in range(_MOST_ROUNDS):
            try:
                with np.errstate(all="ignore"):
                    state, distance, summarise = self._round(state, level, copies, *paces)
            except np.linalg.LinAlgError:
                break
            if distance < least:
                report, least = summarise, distance
            if not distance > _TOLERANCE:
                break
        return report(least < _NEARLY) if report else None

    def _round(
        self, state: State, level: float, copies: Floats, fixed_pace: Pace, own_pace: Pace
    ) -> tuple[State, float, Callable[[bool], Maximum]]:
        """The next state, how many standard errors it moved, and a way to report this one."""
        clusters, own = self.clusters, state.effects[self.clusters]
        fitted, X, Z = self.surface(state.fixed, own)
        targets = self.y - fitted + np.einsum("ij,ij->i", Z, own)
        bend = None if self.is_linear else functools.partial(self._bend, state, X, Z)
        found = solve_posterior(targets, X, Z @ state.root, clusters, copies, state.sites, bend)
        refined = refine(state.sites, found.residuals, found.variances, level, state.scale)
        scale = float(np.average(refined.losses, weights=copies[clusters]))
        growth, imbalance = self._growth(found, copies)

        moves = found.effects @ state.root.T - state.effects
        step = found.step
        if not self.is_linear:  # a curve is only straight for a short way
            standard = np.asarray(np.linalg.solve(state.root, moves.T).T, np.float64)
            reach = 1 + np.linalg.norm(found.effects - standard, axis=1, keepdims=True)
            lengths = np.linalg.norm(standard, axis=1, keepdims=True)
            moves = moves * own_pace.of(standard) / np.maximum(lengths / reach, 1)
            step = step * fixed_pace.of(step / np.sqrt(found.covariance.diagonal()))
        following = State(
            state.fixed + step,
            state.effects + moves,
            state.root @ growth,
            scale,
            state.sites.towards(refined.sites, _SHARE),
        )
        n_rows, lag = copies[clusters].sum(), found.residuals - (self.y - fitted)
        distances: list[Any] = [
            np.sqrt(np.abs(found.step @ np.linalg.solve(found.covariance, found.step))),
            np.sqrt(
                np.average(lag**2 / (found.variances + 1e-6 * scale**2), weights=copies[clusters])
            ),
            np.abs(np.log(scale / state.scale)) * n_rows**0.5,
            imbalance,
        ]

        def summarise(converged: bool) -> Maximum:
            log_likelihood = float(refined.log_evidence.sum()) + found.log_volume()
            return Maximum(state, found, refined.cavity, log_likelihood, converged)

        return following, float(np.max(distances)), summarise

    def _bend(self, state: State, X: Floats, Z: Floats, spreads: Floats) -> Floats:
        """On a curve, the parameters also set how much the random effects blur each row.

        Leaving that out, as plain linearisation does, rewards them for making the effects cheap:
        a decay rate can then drift to zero. The direction of a row's blur is all that is needed.
        """
        covariances = (state.root @ spreads @ state.root.T)[self.clusters]
        directions = np.einsum("ijk,ik->ij", covariances, Z)
        lengths = np.sqrt(np.einsum("ij,ij->i", directions, Z).clip(1e-300))[:, None] / _NUDGE
        _, moved_X, moved_Z = self.surface(
            state.fixed, state.effects[self.clusters] + directions / lengths
        )
        return np.asarray(np.hstack([(moved_Z - Z) @ state.root, moved_X - X]) * lengths)

    def _growth(self, found: Posterior, copies: Floats) -> tuple[Floats, float]:
        """At the maximum, the estimated effects vary as much as their information says they should.

        Scaling the covariance by the ratio of the two (MacKay 1992) keeps it positive, and reaches
        a variance of zero far sooner than EM does. Also returns how far the two are apart.
        """
        floor = 1e-5 * np.eye(self.n_effects)
        seen = (found.effects.T * copies) @ found.effects + floor
        expected = np.tensordot(copies, found.information, 1) + floor
        if not self.is_correlated:
            seen, expected = np.diag(seen.diagonal()), np.diag(expected.diagonal())
        whitening = _power(expected, -0.5)
        growth = _power(whitening @ seen @ whitening, 0.5, 0.25, 4)
        return growth, float(np.abs(seen - expected).max() / copies.sum() ** 0.5)


def _power(matrix: Floats, exponent: float, low: float = 1e-12, high: float = np.inf) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * values.clip(low, high) ** exponent @ vectors.T)
