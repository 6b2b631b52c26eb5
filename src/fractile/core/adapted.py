"""Distributions that change one thing about another."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.distribution import Distribution, Evidence, Rows
from fractile.core.levels import find_levels


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedDistribution(Distribution):
    """Passes on to `inner` whatever a subclass does not change."""

    inner: Distribution

    def __len__(self) -> int:
        return len(self.inner)

    def _take(self, rows: Rows) -> Self:
        return replace(self, inner=self.inner._take(rows))

    def _finite(self) -> Self:
        finite = self.inner._finite()
        return self if finite is self.inner else replace(self, inner=finite)

    def _evidence(self) -> Evidence | None:
        return self.inner._evidence()

    def _only_levels(self) -> Floats | None:
        return self.inner._only_levels()

    def _n_outcomes(self) -> float:
        return self.inner._n_outcomes()


@dataclass(frozen=True, eq=False, repr=False)
class BoundedDistribution(AdaptedDistribution):
    """The probability beyond each bound sits on the bound."""

    lowest: float
    highest: float = np.inf

    def _quantile(self, levels: Floats) -> Floats:
        quantiles = self.inner._quantile(levels)
        return np.clip(quantiles, self.lowest, self.highest, out=quantiles)

    def _cdf(self, values: Floats) -> Floats:
        levels = np.where(values >= self.highest, 1.0, self.inner._cdf(values))
        return np.where(values < self.lowest, 0.0, levels)


@dataclass(frozen=True, eq=False, repr=False)
class FixedLevels(AdaptedDistribution):
    """Answers the levels that a model was fitted at, and refuses the rest by name."""

    levels: Floats  # increasing

    def _only_levels(self) -> Floats:
        return self.levels

    def _quantile(self, levels: Floats) -> Floats:
        positions, is_found = find_levels(self.levels, levels)
        if not is_found.all():
            raise self._refusal(f"level {levels[~is_found][0]:g}" if len(levels) == 1 else "draws")
        return self.inner._quantile(self.levels[positions])

    def _cdf(self, values: Floats) -> Floats:
        raise self._refusal("probabilities")

    def _refusal(self, wanted: str) -> ValueError:
        return ValueError(
            f"This model was fitted at quantiles={self.levels.tolist()} only, so it cannot give "
            f"{wanted}. Fit it with the levels you need; most models take quantiles=None for any."
        )
