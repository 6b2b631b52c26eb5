"""Minimise a sum of kinks, less `pull @ coefficients`, by the simplex method.

The fit passes through as many kinks as it has coefficients: the *basis*. Each step releases the one
whose dual is furthest out of bounds and moves to the lowest point along that edge, however many
kinks it crosses (Barrodale and Roberts 1973). Rows are whitened, so that the length of an edge
measures how far the fitted values move, and the steepest edge comes free.
"""

from typing import NamedTuple

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.jit import kernel, signed, subroutine
from fractile.solver.chunks import combine, dot

OPTIMAL, MOVED, UNBOUNDED = range(3)
FREE = -1  # a place in the basis that no kink holds yet
FLAT = 1e-13  # a slope below this share of all the forces is rounding error
_PARALLEL = 1e-11  # likewise for a row's movement along an edge


class Vertex(NamedTuple):
    basis: Indices
    duals: Floats


class State(NamedTuple):
    columns: Floats  # (n_coefficients, n_kinks)
    lengths: Floats  # of the rows
    low: Floats
    high: Floats
    residuals: Floats
    sides: Floats  # 1 or -1, and 0 in the basis
    basis: Indices
    edges: Floats  # edges[k] moves the fit by one at basis[k], and by nothing at the others
    pull: Floats  # of everything outside the basis


def find_vertex(
    columns: Floats, residuals: Floats, low: Floats, high: Floats, pull: Floats, basis: Indices
) -> Vertex | None:
    """Start from the fit that has these residuals, none of them tied, and its basis if it has one.

    Returns None if the loss falls without end, or the steps go round in circles.
    """
    size, n_kinks = columns.shape
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    sides, edges = np.where(residuals > 0, 1.0, -1.0), np.eye(size)
    if len(basis) == size:
        sides[basis], edges[:], basis = 0, np.linalg.inv(columns[:, basis]), basis.copy()
    else:
        basis = np.full(size, FREE, np.int64)
    state = State(columns, lengths, low, high, residuals.copy(), sides, basis, edges, pull.copy())
    work, order = np.empty((2, max(n_kinks, size))), np.empty(n_kinks, np.int64)
    most_steps = size + 200
    for _ in range(100):
        # Each round starts from sums made afresh, and only a round without a step proves anything.
        duals = np.where(sides > 0, high, low) * np.abs(sides)
        state.pull[:] = pull + columns @ duals
        flat = FLAT * (np.abs(duals) @ lengths + np.abs(pull).sum())
        status = walk(state, flat, most_steps, work, order)
        if status == OPTIMAL:
            duals[basis] = np.clip(-state.edges @ state.pull, low[basis], high[basis])
            return Vertex(basis, duals)
        if status == UNBOUNDED:
            return None
        try:
            state.edges[:] = np.linalg.inv(columns[:, basis])
        except np.linalg.LinAlgError:
            return None
    return None


@kernel
def walk(state: State, flat: float, most_steps: int, work: Floats, order: Indices) -> int:
    residuals, sides, basis = state.residuals, state.sides, state.basis
    moves, times = work[0, : len(sides)], work[1]
    for step in range(most_steps):
        place, sign, fall, length = _choose_edge(state, flat)
        if place < 0:
            return MOVED if step else OPTIMAL
        combine(state.columns, state.edges[place], 0.0, moves)
        n_ahead = _kinks_ahead(state, moves, sign, length, times, order)
        if n_ahead == 0 and fall <= flat * length:  # level ground: the other way will do
            sign = -sign
            n_ahead = _kinks_ahead(state, moves, sign, length, times, order)
        n_crossed = _lowest_point(state, moves, fall - flat * length, times, order, n_ahead)
        if n_crossed == n_ahead:
            return UNBOUNDED

        entering, distance = order[n_crossed], sign * times[n_crossed]
        for i in range(len(sides)):
            residuals[i] -= distance * moves[i]
        for i in range(n_crossed):
            _set_side(state, order[i], -sides[order[i]])
        if basis[place] != FREE:
            residuals[basis[place]] = -distance
            _set_side(state, basis[place], -sign)
        _set_side(state, entering, 0.0)
        _exchange(state, place, entering, times)
    return MOVED


@subroutine
def _choose_edge(state: State, flat: float) -> tuple[int, float, float, float]:
    """Return (place, sign, rate of fall, length); the place is -1 if no edge leads down."""
    best, steepest, filling = (-1, 0.0, 0.0, 0.0), flat, False
    for place in range(len(state.basis)):
        kink, edge = state.basis[place], state.edges[place]
        if kink == FREE and not filling:  # every place is filled first, even on level ground
            steepest, filling = -1.0, True
        if filling and kink != FREE:
            continue
        dual, length = -dot(edge, state.pull), np.sqrt(dot(edge, edge))
        under = (0.0 if filling else state.low[kink]) - dual
        over = dual - (0.0 if filling else state.high[kink])
        if max(under, over) > steepest * length:
            steepest = max(under, over) / length
            best = place, 1.0 if under > over else -1.0, max(under, over), length
    return best


@subroutine
def _kinks_ahead(
    state: State, moves: Floats, sign: float, length: float, times: Floats, order: Indices
) -> int:
    """List the kinks that the edge runs into, and how far along it each lies."""
    n_ahead = np.uint64(0)
    for i in range(len(moves)):
        order[n_ahead] = i
        approach = sign * moves[i] * state.sides[i]
        n_ahead += np.uint64(approach > _PARALLEL * length * state.lengths[i])
    for k in range(n_ahead):
        kink = np.uint64(order[k])
        times[k] = max(state.residuals[kink] * state.sides[kink], 0.0) / abs(moves[kink])
    return signed(n_ahead)


@subroutine
def _lowest_point(
    state: State, moves: Floats, fall: float, times: Floats, order: Indices, n_ahead: int
) -> int:
    """A weighted quickselect: put first the kinks that are crossed before the fall is used up."""
    first, stop = 0, n_ahead
    while first < stop:
        # The answer is usually near the front, so the earliest of three makes a good pivot.
        pivot = first
        for other in ((first + stop) // 2, stop - 1):
            pivot = other if times[other] < times[pivot] else pivot
        _swap(times, order, pivot, stop - 1)
        middle, bound = first, times[stop - 1]
        for k in range(first, stop - 1):
            earlier = (times[k] < bound) | ((times[k] == bound) & (k & 1 == 1))  # ties split evenly
            _swap(times, order, k, middle)
            middle += earlier
        _swap(times, order, middle, stop - 1)

        rise = 0.0
        for k in range(first, middle):
            rise += _rise(state, moves, order[k])
        if middle > first and rise >= fall:
            stop = middle
            continue
        fall -= rise + _rise(state, moves, order[middle])
        if fall <= 0:
            return middle
        first = middle + 1
    return first


@subroutine
def _rise(state: State, moves: Floats, kink: int) -> float:
    return float((state.high[kink] - state.low[kink]) * abs(moves[kink]))


@subroutine
def _swap(times: Floats, order: Indices, first: int, second: int) -> None:
    i, j = np.uint64(first), np.uint64(second)
    times[i], times[j] = times[j], times[i]
    order[i], order[j] = order[j], order[i]


@subroutine
def _set_side(state: State, kink: int, side: float) -> None:
    old = state.sides[kink]
    change = state.high[kink] * ((side > 0) - (old > 0)) + state.low[kink] * (
        (side < 0) - (old < 0)
    )
    state.sides[kink] = side
    for j in range(len(state.pull)):
        state.pull[j] += change * state.columns[j, kink]


@subroutine
def _exchange(state: State, place: int, entering: int, scratch: Floats) -> None:
    row, edge = scratch[: len(state.basis)], state.edges[place]
    for j in range(len(row)):
        row[j] = state.columns[j, entering]
    shrink = 1 / dot(row, edge)
    for j in range(len(row)):
        edge[j] *= shrink
    for k in range(len(row)):
        if k != place:
            other = state.edges[k]
            overlap = dot(row, other)
            for j in range(len(row)):
                other[j] -= overlap * edge[j]
    state.basis[place] = entering
