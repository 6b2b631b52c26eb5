"""Pool a row's leaves into its survival curve: Kaplan and Meier's, under the forest's weights.

Targets are the keys of `layout`, and so are the points asked about and the quantiles returned.
"""

from dataclasses import dataclass

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.jit import kernel, subroutine
from fractile.trees.distribution import ForestDistribution
from fractile.trees.layout import Nodes, Ranks, is_event
from fractile.trees.pooling import QUANTILE, ROUNDING, Pool, add_masses, collect_atoms, count_up_to

HAZARD = 2  # a third question, beside those of `pooling`

# Once censoring has left less than this share of the survivors, one event can drop the curve past
# any level, so no quantile is read from it.
_LEAST_OBSERVED = 0.2


@kernel
def _answer(
    question: int,
    points: Floats,
    leaves: Nodes,
    members: Ranks,
    keys: Floats,
    weights: Floats,
    pool: Pool,
    answers: Floats,
) -> None:
    """As `pooling.answer`. A quantile that the curve never reaches is NaN."""
    for row in range(len(answers)):
        n_trees = add_masses(leaves[:, row], members, weights, pool)
        n_steps = _trace_curve(pool, collect_atoms(keys, n_trees, pool), question)
        steps, heights = pool.values[:n_steps], pool.cumulative[:n_steps]
        row_points = points[row if len(points) > 1 else 0]
        step, last = 0, -np.inf
        for k, point in enumerate(row_points):
            if question == QUANTILE:
                step = count_up_to(heights, point - ROUNDING)
                answers[row, k] = steps[step] if step < n_steps else np.nan
                continue
            if not last <= point <= last + 16:  # a whole curve is asked for in order
                step = count_up_to(steps, point)
            while step < n_steps and steps[step] <= point:
                step += 1
            answers[row, k], last = (heights[step - 1] if step else 0.0), point
        if n_trees == 0:
            for k in range(len(row_points)):
                answers[row, k] = np.nan


@subroutine
def _trace_curve(pool: Pool, n_atoms: int, question: int) -> int:
    """Overwrite the atoms with the events' keys, and the probability or hazard up to each."""
    n_steps, gone, survival, hazard = 0, 0.0, 1.0, 0.0
    for atom in range(n_atoms):
        key, passed = pool.values[atom], pool.cumulative[atom]
        if atom + 1 < n_atoms and pool.values[atom + 1] == key:
            continue
        if question == QUANTILE and 1 - gone < _LEAST_OBSERVED * survival - ROUNDING:
            break
        if is_event(key):
            share = min((passed - gone) / max(1 - gone, 1e-300), 1.0)
            survival, hazard = survival * (1 - share), hazard + share
            pool.values[n_steps] = key
            pool.cumulative[n_steps] = hazard if question == HAZARD else 1 - survival
            n_steps += 1
        gone = passed
    return n_steps


@dataclass(frozen=True, eq=False, repr=False)
class KeyDistribution(ForestDistribution):
    _kernel = staticmethod(_answer)

    def cumulative_hazard(self, keys: Floats) -> Floats:
        """Nelson and Aalen's."""
        return self._answer(HAZARD, keys)
