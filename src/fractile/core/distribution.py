"""`Distribution`: what every model predicts, and everything else is written against."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fractile.core import regions
from fractile.core.arrays import Floats, Indices
from fractile.core.levels import check_level, check_levels, graded_levels, tail_levels
from fractile.core.threads import row_blocks

Rows = slice | Indices
IntervalKind = Literal["equal-tailed", "shortest", "highest-density"]

_BLOCK_ROWS = 1024
_CELL_EDGES = graded_levels(512)


class Distribution(ABC):
    """The predicted distribution of the target, for each of several rows.

    Get one from a model's `predict_distribution`. Index it like a one-dimensional array to pick
    rows; the result is always another `Distribution`.

    A subclass supplies the four abstract methods, on two-dimensional arrays that have a row for
    each of its rows, or one row for all. One that is to be calibrated may let its levels run on
    below 0 and above 1, to reach outcomes beyond its own support.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _take(self, rows: Rows) -> "Distribution": ...

    @abstractmethod
    def _quantile(self, levels: Floats) -> Floats: ...

    @abstractmethod
    def _cdf(self, values: Floats) -> Floats: ...

    def _evidence(self) -> "Evidence | None":
        """Held-out rows on which to check the coverage of short intervals, if there are any."""
        return None

    def _only_levels(self) -> Floats | None:
        """The levels that can be answered, if not all can."""
        return None

    def _n_outcomes(self) -> float:
        """How many outcomes the tails rest on, if that limits the coverage that can be reached."""
        return math.inf

    def _finite(self) -> "Distribution":
        """A stand-in to integrate and draw from, for one that has infinite quantiles."""
        return self

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Distribution":
        if isinstance(rows, slice):
            return self._take(rows)
        return self._take(np.arange(len(self))[np.atleast_1d(rows) if np.size(rows) else []])

    def __repr__(self) -> str:
        return f"<Distribution of {len(self):,} row{'s' * (len(self) != 1)}>"

    def quantile(self, quantiles: ArrayLike) -> Floats:
        """The smallest value with at least this probability at or below it.

        One level gives shape (n,). A list gives (n, n_levels), in the order asked.
        """
        answers = self._quantile(check_levels(quantiles)[None])
        return answers[:, 0] if np.ndim(quantiles) == 0 else answers

    def cdf(self, values: ArrayLike) -> Floats:
        """The probability of an outcome at or below `values`.

        One value, or a flat array with a value for each row, gives shape (n,). An array of shape
        (n, k), or (1, k) for the same k values in every row, gives (n, k).
        """
        points = np.asarray(values, dtype=np.float64)
        if np.isnan(points).any():
            raise ValueError("cdf got NaN among its values. Drop those rows first.")
        if points.ndim == 1 and len(self) == 1:
            return self.cdf(points[None]).ravel()
        table = points if points.ndim > 1 else points.reshape(-1, 1)
        if table.ndim > 2 or len(table) not in (1, len(self)):
            raise ValueError(
                f"cdf got values of shape {points.shape} for {len(self)} rows. Pass one value, "
                "one for each row, or [[a, b, ...]] for the same values in every row."
            )
        answers = np.clip(self._cdf(table), 0, 1)
        return answers if points.ndim > 1 else answers[:, 0]

    def interval(self, coverage: float = 0.9, kind: IntervalKind = "equal-tailed") -> Floats:
        """Lower and upper ends, both included, of shape (n, 2).

        "equal-tailed" misses equally often on each side. "shortest" is the narrowest interval,
        which differs when the distribution is skewed. "highest-density" spans all the pieces of
        `region`.
        """
        if kind == "equal-tailed":
            return self._quantile(tail_levels(self._check_coverage(coverage))[None])
        if kind == "shortest":
            return self._pieces(regions.shortest, coverage)[:, 0]
        if kind == "highest-density":
            pieces = self.region(coverage)
            return np.column_stack([pieces[:, 0, 0], np.fmax.reduce(pieces[:, :, 1], axis=1)])
        raise ValueError(f"kind must be one of {get_args(IntervalKind)}, not {kind!r}.")

    def region(self, coverage: float = 0.9) -> Floats:
        """The highest-density region: the likeliest values, which may lie in separate pieces.

        Returns the pieces' ends in increasing order, with shape (n, most pieces in any row, 2).
        Rows with fewer pieces are padded with NaN.
        """
        return self._pieces(regions.highest_density, coverage)

    def sample(
        self, size: int = 1, random_state: int | np.random.Generator | None = None
    ) -> Floats:
        """Independent draws, of shape (n, size)."""
        levels = np.random.default_rng(random_state).random((len(self), size))
        return self._finite()._quantile(np.maximum(levels, 2.0**-54, out=levels))

    def mean(self) -> Floats:
        """The expected outcome, of shape (n,), by integrating the quantiles over 512 levels."""
        return self._integrate(lambda rows, levels, quantiles: quantiles)

    def expected_shortfall(self, quantile: float) -> Floats:
        """The mean outcome below one level's quantile, or above it for a level over 0.5."""
        level = check_level(quantile, "quantile")
        end = float(level > 0.5)
        return self._integrate(lambda rows, levels, q: q, end + (level - end) * _CELL_EDGES)

    def _quantiles_and_interval(
        self, levels: Floats, coverage: float, kind: IntervalKind
    ) -> Floats:
        if kind == "equal-tailed":  # one pass through the model gives both
            return self.quantile([*levels, *tail_levels(self._check_coverage(coverage))])
        return np.hstack([self.quantile(levels), self.interval(coverage, kind)])

    def _integrate(
        self, integrand: Callable[[slice, Floats, Floats], Floats], edges: Floats = _CELL_EDGES
    ) -> Floats:
        """Average `integrand(rows, levels, quantiles)` over these cells of levels, for each row."""
        levels, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / (edges[-1] - edges[0])
        integrals = np.empty(len(self))
        for rows in row_blocks(len(self), _BLOCK_ROWS):
            heights = integrand(rows, levels, self[rows]._finite().quantile(levels))
            # Summing differences from one height returns a constant exactly.
            middle = heights[:, len(levels) // 2]
            integrals[rows] = middle + np.einsum("ij,j->i", heights - middle[:, None], widths)
        return integrals

    def _check_coverage(self, coverage: float) -> float:
        coverage = check_level(coverage, "coverage")
        # A new outcome falls outside the range of n others with probability 2 / (n + 1).
        needed = math.ceil(2 / (1 - coverage) - 1 - 1e-6)
        if self._n_outcomes() < needed:
            warnings.warn(
                f"A {100 * coverage:g}% interval needs at least {needed:,} training rows, and this "
                f"model had {self._n_outcomes():,}, allowing for any weights. "
                "Its coverage cannot be trusted.",
                stacklevel=3,
            )
        return coverage

    def _pieces(self, build: regions.Builder, coverage: float) -> Floats:
        coverage = self._check_coverage(coverage)
        evidence = self._evidence()
        n_cells = evidence.cells_for(build, coverage) if evidence else regions.cells_for(coverage)
        blocks = row_blocks(len(self), _BLOCK_ROWS) or [slice(0)]
        return regions.stack_pieces(
            [build(self[rows].quantile(regions.GRID_LEVELS), n_cells) for rows in blocks]
        )


@dataclass(frozen=True, eq=False)
class Evidence:
    """Predictions for rows that a model did not train on, beside their outcomes.

    Picking each row's narrowest window also picks its luckiest errors, so short intervals cover
    less than their probability says. These rows tell how much more to ask for.
    """

    predicted: Distribution
    outcomes: Floats
    weights: Floats
    memo: dict[Any, Any] = field(default_factory=dict)

    def cells_for(self, build: regions.Builder, coverage: float) -> int:
        if (build, coverage) not in self.memo:
            grid = self.predicted.quantile(regions.GRID_LEVELS)
            # Held-out predictions are a little noisier than new ones and all kinds cover less on
            # them, so the mark to reach is what the calibrated equal-tailed interval covers here.
            equal_tailed = self.predicted.quantile(tail_levels(coverage))[:, None]
            mark = min(coverage, self._share_covered(equal_tailed))
            low, high = regions.cells_for(coverage), regions.N_CELLS
            while low < high:
                middle = (low + high) // 2
                if self._share_covered(build(grid, middle)) >= mark:
                    high = middle
                else:
                    low = middle + 1
            self.memo[build, coverage] = low
        return int(self.memo[build, coverage])

    def _share_covered(self, pieces: Floats) -> float:
        return float(np.average(regions.contains(pieces, self.outcomes), weights=self.weights))
