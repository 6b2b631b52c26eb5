"""What a mixed model has learned about its clusters, and how it predicts with that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fractile.core.arrays import Flags, Floats, Indices, require
from fractile.core.columns import Table, as_labels
from fractile.regression.frames import as_frame
from fractile.regression.mixed.likelihood import Maximum, MixedModel

NEW = -1


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """At one level. See `Posterior` for `spreads` and `couplings`."""

    effects: Floats
    root: Floats
    spreads: Floats
    couplings: Floats
    scale: float
    log_likelihood: float
    noise: float  # the variance of a row about its cluster's curve
    known_multiple: float  # see `_reach`
    new_multiple: float

    @classmethod
    def of(cls, model: MixedModel, found: Maximum, level: float) -> "LevelEffects":
        state, posterior = found.state, found.posterior
        deviations = np.abs(posterior.residuals - np.median(posterior.residuals))
        noise = float(np.pi / 2 * deviations.mean() ** 2 + posterior.variances.mean())
        typical, _, Z = model.surface(state.fixed, np.zeros((len(model.y), model.n_effects)))

        def multiple(errors: Floats, variances: Floats) -> float:
            reach = _reach(variances, noise) + 1e-12 * noise**0.5
            return float(np.quantile(errors / reach, level))

        return cls(
            state.effects,
            state.root,
            posterior.spreads,
            posterior.couplings,
            state.scale,
            found.log_likelihood,
            noise,
            multiple(*found.cavity),
            multiple(model.y - typical, np.sum((Z @ state.root) ** 2, axis=1)),
        )

    def widening(self, variances: Floats, is_new: Flags) -> Floats:
        """From a fitted value that is this uncertain to the quantile of a new outcome."""
        return np.where(is_new, self.new_multiple, self.known_multiple) * _reach(
            variances, self.noise
        )


@dataclass(frozen=True, eq=False)
class RandomEffects:
    groups: str  # the column that names each row's cluster
    labels: tuple[str, ...]
    names: tuple[str, ...]
    levels: tuple[LevelEffects, ...]

    def find(self, data: Any, rows: Indices) -> Indices:
        """Each of these rows' cluster. Without the column, all are NEW."""
        names = list(data) if isinstance(data, Mapping) else Table(data).names or []
        if self.groups not in names:
            return np.full(len(rows), NEW)
        positions, labels = as_labels(as_frame(data, (self.groups,))[self.groups].array)
        return np.append(pd.Index(self.labels).get_indexer(labels), NEW)[positions[rows]]

    def validate(self, n_levels: int, rank: int) -> None:
        shape = _, n_effects = len(self.labels), len(self.names)
        require(len(self.levels) == n_levels and len(self.labels) > 0, "random effects")
        for own in self.levels:
            require(
                own.effects.shape == shape and own.root.shape == shape[1:] * 2, "random effects"
            )
            require(own.spreads.shape == (*shape, n_effects), "random effects")
            require(own.couplings.shape == (*shape, rank), "random effects")


def _reach(variances: Floats, noise: float) -> Floats:
    """How much the standard deviation of an outcome grows when its effects are this uncertain.

    With normal noise, its quantile would move by a normal quantile times this. The multiple is
    fitted instead, on rows with their own influence taken out, so that it suits other noise too.
    """
    return np.asarray(np.sqrt(variances + noise) - np.sqrt(noise))
