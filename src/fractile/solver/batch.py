"""The least losses of very many small regressions, without a return to Python for each."""

import numpy as np

from fractile.core.arrays import Floats, Indices
from fractile.core.jit import kernel
from fractile.solver.chunks import dot
from fractile.solver.simplex import FLAT, FREE, State, walk
from fractile.solver.sweep import noise

_DEPENDENT = 1e-10


def least_losses(designs: Floats, residuals: Floats, levels: Floats, weights: Floats) -> Floats:
    """(n_designs, n_levels), for designs of shape (n_designs, n_columns, n_rows).

    `residuals` has a row for each level, from any fit that all the designs can reproduce.
    """
    values, vectors = np.linalg.eigh(designs @ designs.mT)
    ranks = np.count_nonzero(values > _DEPENDENT * values[:, -1:], axis=1)
    losses, n_rows = np.empty((len(levels), len(designs))), designs.shape[2]
    # Ties would stall the simplex, and this much jitter does not show in a ranking of losses.
    jitter = 1e-9 * (np.abs(residuals).mean() or 1) * noise(np.arange(n_rows))
    for rank in np.unique(ranks).tolist():
        own = np.flatnonzero(ranks == rank)
        columns = (vectors[own, :, -rank:] / np.sqrt(values[own, None, -rank:])).mT @ designs[own]
        lengths, found = np.linalg.norm(columns, axis=1), np.empty(len(own))
        for k, level in enumerate(levels):
            state = State(
                columns[0],
                lengths[0],
                weights * (level - 1),
                weights * level,
                np.empty(n_rows),
                np.empty(n_rows),
                np.empty(rank, np.int64),
                np.empty((rank, rank)),
                np.empty(rank),
            )
            work, order = np.empty((2, n_rows)), np.empty(n_rows, np.int64)
            _solve_each(columns, lengths, residuals[k] + jitter, state, work, order, found)
            losses[k, own] = found
    return losses.T


@kernel
def _solve_each(
    columns: Floats,
    lengths: Floats,
    start: Floats,
    scratch: State,
    work: Floats,
    order: Indices,
    losses: Floats,
) -> None:
    _, _, low, high, residuals, sides, basis, edges, pull = scratch
    for design in range(len(losses)):
        duals, forces = work[0], 0.0
        for i in range(len(start)):
            residuals[i], sides[i] = start[i], 1.0 if start[i] > 0 else -1.0
            duals[i] = high[i] if start[i] > 0 else low[i]
            forces += abs(duals[i]) * lengths[design, i]
        for j in range(len(basis)):
            basis[j], pull[j] = FREE, dot(duals, columns[design, j])
            for k in range(len(basis)):
                edges[j, k] = j == k
        state = State(
            columns[design], lengths[design], low, high, residuals, sides, basis, edges, pull
        )
        walk(state, FLAT * forces, 200 + 20 * len(basis), work, order)
        losses[design] = 0.0
        for i in range(len(start)):
            losses[design] += residuals[i] * abs(sides[i]) * (high[i] if sides[i] > 0 else low[i])
