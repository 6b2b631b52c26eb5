"""From arrays to problems, and from one level to many."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.threads import row_blocks, run_tasks
from fractile.solver.certificate import Outcome
from fractile.solver.conditioning import condition
from fractile.solver.design import spread_sample, take_rows
from fractile.solver.exact import FEW_TERMS, solve, solve_in_turn
from fractile.solver.problem import Problem
from fractile.solver.sparse import should_stay_sparse, sparse_design

Result = TypeVar("Result")

NEIGHBOURING = 0.021  # levels this close make a better start than a pilot does
_GRID_LEVELS = 10  # with fewer, a fit that is not unique is the same whatever else was asked
_CELLS_WORTH_A_THREAD = 300_000  # smaller fits spend their time in Python, under the GIL


class Data(NamedTuple):
    X: Any  # float64 and finite; dense or CSR
    y: Floats
    weights: Floats | None  # positive
    intercept: bool
    n_jobs: int | None

    def take(self, rows: Indices) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(X=take_rows(self.X, rows), y=self.y[rows], weights=weights)


def pose(data: Data, anchors: Floats | None = None, may_stay_sparse: bool = True) -> Problem:
    """The plain problem at the median. See `condition` for `anchors`."""
    if may_stay_sparse and should_stay_sparse(data.X):
        design = sparse_design(data.X, data.intercept)
    else:
        is_strided = isinstance(data.X, np.ndarray) and not data.X.flags.forc
        X = np.ascontiguousarray(data.X) if is_strided else data.X
        design = condition(X, data.intercept, data.n_jobs, anchors)
    if design.rank == 0:
        raise ValueError(
            "Every column is zero and there is no intercept, so nothing can be fitted."
        )

    # Taking off an offset saves digits when it is large, but would blur exact zeros otherwise.
    sample = np.sort(data.y[spread_sample(len(data.y), 101)])
    low, middle, high = (
        sample[len(sample) // 10],
        sample[len(sample) // 2],
        sample[-1 - len(sample) // 10],
    )
    offset = float(middle) if data.intercept and abs(middle) > 100 * (high - low) else 0.0
    y = data.y - offset if offset else data.y
    slots = np.arange(design.rank)[None]
    return Problem(design, y, data.weights, np.array([0.5]), slots, data.n_jobs, offset)


def solve_levels(problem: Problem, levels: Floats) -> list[Outcome]:
    """Solve at each of the increasing levels."""
    is_small = problem.n_terms <= FEW_TERMS and not problem.design.is_left_sparse
    if is_small and len(levels) >= _GRID_LEVELS:
        return list(map(Outcome.of, solve_in_turn(problem, levels)))

    def solve_run(problem: Problem, run: slice) -> list[Outcome]:
        kept, previous, start = [], -1.0, None
        for level in levels[run]:
            solution = solve(
                problem.at_level(level), start if level - previous < NEIGHBOURING else None
            )
            kept.append(Outcome.of(solution))
            previous, start = level, solution.coefficients
        return kept

    runs = row_blocks(len(levels), 1 + len(levels) // 16)
    return [result for run in for_variants(problem, solve_run, runs) for result in run]


def for_variants(
    problem: Problem, work: Callable[[Problem, Any], Result], tasks: list[Any]
) -> Iterator[Result]:
    """`work(problem, task)` for each task, with the threads among the tasks or within them."""
    design = problem.design
    if len(tasks) < 4 or design.n_rows * design.rank < _CELLS_WORTH_A_THREAD:
        return (work(problem, task) for task in tasks)
    if not design.is_left_sparse:
        design.leverage(problem.n_jobs)  # once for all
    serial = replace(problem, n_jobs=1)
    return run_tasks(lambda task: work(serial, task), tasks, problem.n_jobs)
