"""What the exact solver asks of all rows: each partition's part of it, and how the parts add up."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.threads import row_blocks
from fractile.solver.finish import Check, check_sides
from fractile.solver.newton import Survey, band_curvature, survey
from fractile.solver.problem import Kinks, Problem
from fractile.solver.sweep import Sweep, sweep

NO_SIDES = np.empty(0, np.int8)  # they stay on the workers, which work them out afresh

_BLOCK_CELLS = 50_000
_ROW_BITS = 36  # a term is its partition's number, followed by this many bits for its row


class Look(NamedTuple):
    """Asks for a survey, and its band's targets without their jitter."""

    level: float
    coefficients: Floats
    reach: float
    jitter: float

    def of(self, problem: Problem, partition: int) -> tuple[Survey, Floats]:
        found = survey(problem.at_level(self.level), *self[1:])
        swept, terms = found.sweep._replace(sides=NO_SIDES), found.terms + (partition << _ROW_BITS)
        return found._replace(sweep=swept, terms=terms), problem.y[found.terms]

    def add(self, parts: list[tuple[Survey, Floats]]) -> tuple[Survey, Floats]:
        surveys, targets = zip(*parts, strict=True)
        _, sweeps, _, terms, bands, leverages = zip(*surveys, strict=True)
        swept = Sweep(
            math.fsum(own.loss for own in sweeps), np.sum([own.pull for own in sweeps], 0), NO_SIDES
        )
        whole = Survey(
            self.coefficients,
            swept,
            self.reach,
            np.concatenate(terms),
            _stack(bands),
            np.concatenate(leverages),
        )
        return whole, np.concatenate(targets)


class Verify(NamedTuple):
    """Asks for a check of the sides that a survey assumed, and for the curvature at the fit."""

    assumed: Look
    added: Indices  # the terms that have joined its band since
    coefficients: Floats
    unit: float
    share: float  # of a partition's rows that may be sent back
    width: float  # the reach over which to measure the curvature

    def of(self, problem: Problem, partition: int) -> tuple[Check, Floats]:
        problem, first = problem.at_level(self.assumed.level), partition << _ROW_BITS
        sides = sweep(problem, *self.assumed[1:]).sides
        own = self.added[self.added >> _ROW_BITS == partition] - first
        at_most = math.ceil(self.share * len(sides)) + problem.n_coefficients
        found = check_sides(problem, sides, self.unit, own, self.coefficients, at_most)
        near = survey(problem, self.coefficients, self.width, self.assumed.jitter)
        return found._replace(crossed=found.crossed + first), band_curvature(near)[0] / self.width

    def add(self, parts: list[tuple[Check, Floats]]) -> tuple[Check, Floats]:
        checks, curvatures = zip(*parts, strict=True)
        losses, gaps, crossed, kinks, pulls = zip(*checks, strict=True)
        whole = Check(
            math.fsum(losses), sum(gaps), np.concatenate(crossed), _stack(kinks), np.sum(pulls, 0)
        )
        return whole, np.sum(curvatures, 0)


class Gram(NamedTuple):
    """Asks for the sum of weight² z z' over the whitened rows z, and their number."""

    def of(self, problem: Problem, partition: int) -> tuple[Floats, int]:
        total = np.zeros((problem.n_coefficients,) * 2)
        for rows in row_blocks(len(problem.y), 1 + _BLOCK_CELLS // len(total)):
            standard = problem.design.standard_rows(rows)
            if problem.weights is not None:
                standard *= problem.weights[rows, None]
            total += standard.T @ standard
        return problem.whitening.T @ total @ problem.whitening, len(problem.y)

    def add(self, parts: list[tuple[Floats, int]]) -> tuple[Floats, int]:
        totals, counts = zip(*parts, strict=True)
        return np.sum(totals, 0), sum(counts)


def _stack(parts: Iterable[Kinks]) -> Kinks:
    return Kinks(*map(np.concatenate, zip(*parts, strict=True)))
