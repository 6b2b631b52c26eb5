"""What is kept of a solution's proof."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Flags, Floats
from fractile.solver.problem import Solution


class Outcome(NamedTuple):
    """A solution without its arrays of rows, so that a hundred of them take no room."""

    coefficients: Floats
    loss: float
    gap: float
    is_unique: bool

    @classmethod
    def of(cls, solution: Solution) -> "Outcome":
        return cls(solution.coefficients, solution.loss, solution.gap, solution.is_unique)


@dataclass(frozen=True, eq=False)
class Certificate:
    """An entry for each level, or a single one for levels that were fitted jointly."""

    loss: Floats  # the summed, weighted pinball loss
    gap: Floats  # between that and the dual bound, over all rows: no fit is better by more
    is_unique: Flags  # False if another fit may be as good

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], weight_unit: float = 1.0) -> "Certificate":
        _, loss, gap, is_unique = zip(*outcomes, strict=True)
        return cls(
            np.array(loss) * weight_unit, np.maximum(gap, 0.0) * weight_unit, np.array(is_unique)
        )
