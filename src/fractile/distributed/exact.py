"""The exact linear solver, on rows that stay with the workers.

The steps are those of `solver.exact`, and so is the code that takes them. A sample stands in for
the rows wherever a rough answer will do. All levels share each pass.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from fractile.core.arrays import Flags, Floats, Indices, evenly_spaced
from fractile.core.threads import row_blocks
from fractile.distributed.lockstep import Ask, in_lockstep
from fractile.distributed.partitions import scan
from fractile.distributed.questions import NO_SIDES, Gram, Look, Verify
from fractile.regression.covariance import between_rows, invert
from fractile.regression.densities import inner_bandwidth
from fractile.regression.inference import find_obstacle
from fractile.regression.sample import Sample
from fractile.solver.certificate import Outcome
from fractile.solver.conditioning import rows_outside, with_null_space
from fractile.solver.exact import JITTER, UNPROVED, band_size
from fractile.solver.finish import Check, Fold, finish
from fractile.solver.fitting import Data, pose, solve_levels
from fractile.solver.newton import Survey, approach, reach_for
from fractile.solver.problem import Problem, SolverError
from fractile.solver.start import typical_residual

Encode = Callable[[pd.DataFrame], Data]

_MOST_TERMS = 2_000
_PILOT_CELLS, _BAND_CELLS = 25_000_000, 50_000_000
_EVERYTHING = 1e100  # as a reach


class Solved(NamedTuple):
    pilot: Sample  # with the design that all partitions share
    n_rows: int
    outcomes: list[Outcome]
    covariance: Floats  # in whitened coordinates
    has_error: Flags
    faults: list[str]


def pilot_size(n_rows: int, n_columns: int) -> int:
    size = min(0.5 * n_columns**0.5 * n_rows ** (2 / 3), _PILOT_CELLS / n_columns)
    return int(min(max(size, 100 * n_columns, 2_000), n_rows))


def solve_partitions(
    client: Any, frame: Any, encode: Encode, sample: Data, share: float, n_rows: int, levels: Floats
) -> Solved:
    """`sample` is this `share` of the `n_rows` or so that `encode` makes of the frame."""
    if sample.X.shape[1] > _MOST_TERMS:
        raise ValueError(
            f"The model has {sample.X.shape[1]:,} terms, and a distributed fit takes up to "
            f"{_MOST_TERMS:,}. Merge or leave out categories."
        )
    pilot = _spanning(client, frame, encode, sample._replace(weights=_weights(sample) / share))
    template = replace(
        pilot.problem,
        design=replace(pilot.problem.design, X=None),
        y=np.empty(0),
        weights=None,
        n_jobs=1,
    )
    size = 2 * max(band_size(n_rows, pilot.rank), 30 * pilot.rank)

    def answer_all(questions: list[Any]) -> list[Any]:
        work = functools.partial(_answer, encode, template, questions)
        by_question = zip(*filter(None, scan(client, frame, work, "Fitting")), strict=True)
        return [
            question.add(list(parts))
            for question, parts in zip(questions, by_question, strict=True)
        ]

    starts = [found.coefficients for found in solve_levels(pilot.problem, levels)]
    searches: list[Callable[[Ask], Any]] = [lambda ask: ask(Gram())]
    searches += [
        functools.partial(_search, pilot, n_rows, size, *at)
        for at in zip(levels, starts, strict=True)
    ]
    batches = row_blocks(len(searches), 2 + _BAND_CELLS // (min(size, n_rows) * (pilot.rank + 6)))
    (meat, n_used), *found = [
        result for batch in batches for result in in_lockstep(searches[batch], answer_all)
    ]

    outcomes, whitening = [outcome for outcome, _ in found], pilot.problem.whitening
    breads, gaps = zip(
        *(invert(whitening.T @ curvature @ whitening) for _, curvature in found), strict=True
    )
    obstacles = [
        find_obstacle(pilot, level, pilot.residuals(outcome.coefficients), False)
        for level, outcome in zip(levels, outcomes, strict=True)
    ]
    has_error = np.array([~pilot.terms_moved_by(gap) for gap in gaps]) & pilot.is_estimable
    has_error[np.array(obstacles, bool)] = False
    fault = "At {:g} so many outcomes are tied on the fit that there are no standard errors."
    faults = [
        fault.format(level) for level, obstacle in zip(levels, obstacles, strict=True) if obstacle
    ]
    return Solved(pilot, n_used, outcomes, between_rows(levels, breads, meat), has_error, faults)


def _answer(
    encode: Encode, template: Problem, questions: list[Any], part: pd.DataFrame, number: int
) -> list[Any] | None:
    if len(part) == 0 or len((data := encode(part)).y) == 0:
        return None
    design = replace(template.design, X=data.X)
    problem = replace(template, design=design, y=data.y - template.offset, weights=data.weights)
    return [question.of(problem, number) for question in questions]


def _search(
    pilot: Sample, n_rows: int, size: int, level: float, start: Floats, ask: Ask
) -> tuple[Outcome, Floats]:
    """One level's exact fit, and the loss's curvature there."""
    problem = pilot.problem.at_level(level)
    unit, terms = typical_residual(problem, start), np.arange(len(problem.y))
    jitter, targets, curvature = JITTER * unit, {}, np.empty(0)

    def reach(share: float, coefficients: Floats) -> float:
        # A fit passes through some of the pilot's rows, which says nothing about the others.
        share += pilot.rank / len(terms)
        return reach_for(share, problem, terms, problem.y - pilot.fitted(coefficients), jitter)

    def look(coefficients: Floats) -> Survey:
        question = Look(
            level, coefficients, min(reach(size / n_rows, coefficients), _EVERYTHING), jitter
        )
        found, targets[coefficients.tobytes()] = ask(question)
        return Survey(*found)

    def check(band: Indices, coefficients: Floats) -> Check:
        nonlocal curvature
        assumed = Look(level, last.coefficients, last.reach, jitter)
        width = reach(min(2 * inner_bandwidth(level, n_rows), 0.5), coefficients)
        question = Verify(
            assumed, band[len(last.terms) :], coefficients, unit, size / n_rows, width
        )
        found, curvature = ask(question)
        return Check(*found)

    for _ in range(3):
        last, start = approach(problem, start, look, size, size / 8 if size < n_rows else np.inf)
        band = last.band._replace(targets=targets[last.coefficients.tobytes()])
        is_whole = last.reach == _EVERYTHING
        radius = np.inf if is_whole else last.reach + 2 * jitter
        fold = Fold(last.terms, band, NO_SIDES, last.sweep.pull, radius)
        if solution := finish(problem, fold, last.coefficients if is_whole else start, unit, check):
            return Outcome.of(solution), curvature
        size *= 8
    raise SolverError(UNPROVED)


def _spanning(client: Any, frame: Any, encode: Encode, sample: Data) -> Sample:
    """A sample can miss a rare value, so add rows from outside its span until there are none."""
    rank = -1
    while True:
        design, null_space = with_null_space(sample.X, sample.intercept, sample.n_jobs)
        if len(null_space) == 0 or design.rank == rank:
            break
        rank, work = (
            design.rank,
            functools.partial(_strays, encode, replace(design, X=None), null_space),
        )
        if not (strays := list(filter(None, scan(client, frame, work, "Looking for rare values")))):
            break
        sample = _stack([sample, *strays])
    ones = np.ones(len(sample.y))
    problem = pose(sample, may_stay_sparse=False)
    return Sample(pd.DataFrame(), np.arange(len(ones)), sample, problem, ones, ones, None)


def _strays(
    encode: Encode, design: Any, null_space: Floats, part: pd.DataFrame, _: int
) -> Data | None:
    if len(part) == 0 or len((data := encode(part)).y) == 0:
        return None
    rows = rows_outside(replace(design, X=data.X), null_space, 1)
    return data.take(rows[evenly_spaced(len(rows), 20 * len(null_space))]) if len(rows) else None


def _weights(data: Data) -> Floats:
    return np.ones(len(data.y)) if data.weights is None else data.weights


def _stack(parts: list[Data]) -> Data:
    join = (
        functools.partial(scipy.sparse.vstack, format="csr")
        if scipy.sparse.issparse(parts[0].X)
        else np.vstack
    )
    weights = [_weights(part) for part in parts]
    y = np.concatenate([part.y for part in parts])
    return parts[0]._replace(
        X=join([part.X for part in parts]), y=y, weights=np.concatenate(weights)
    )
