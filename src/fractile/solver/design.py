"""A design matrix, seen in coordinates in which the solver's tolerances make sense.

*Standard* coordinates are a leading 1 for the intercept, if there is one, and then the independent
columns, each centred and divided by a power of two. Multiplying such rows by `whitening` makes
their columns orthonormal on average. X itself is never copied or changed.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from fractile.core.arrays import Floats, Indices
from fractile.core.jit import kernel
from fractile.core.threads import row_blocks, run_tasks
from fractile.solver.chunks import CHUNK_ROWS, Matrix, as_matrix, combine, load_chunk

_BLOCK_CELLS = 500_000  # enough work to repay a thread
_SKETCH_SIZE = 4


@dataclass(frozen=True, eq=False)
class Design:
    X: Any  # float64, dense or CSR
    intercept: bool
    centre: Floats  # these two have an entry for every column of X
    scale: Floats
    kept: Indices  # the columns of X that do not depend on earlier ones
    whitening: Floats  # upper triangular

    @property
    def n_rows(self) -> int:
        return int(self.X.shape[0])

    @property
    def rank(self) -> int:
        return len(self.kept) + self.intercept

    @property
    def is_left_sparse(self) -> bool:
        """Too wide to whiten, so that HiGHS must solve it."""
        return len(self.whitening) < self.rank

    @functools.cached_property
    def matrix(self) -> Matrix:
        return as_matrix(self.X)

    @functools.cached_property
    def blocks(self) -> list[slice]:
        """Fixed by the shape alone, so that sums do not depend on the number of threads."""
        pairs = self.n_rows * self.X.shape[1] / (2 * _BLOCK_CELLS)
        n_blocks = max(1, 2 * int(pairs**0.6))  # few, since each takes a turn at the GIL
        return row_blocks(self.n_rows, -(-self.n_rows // n_blocks))

    def take(self, rows: Indices) -> "Design":
        return replace(self, X=take_rows(self.X, rows))

    def standard_rows(self, rows: Indices | slice) -> Floats:
        values, kept = dense_rows(self.X, rows), self.kept
        is_by_column = isinstance(rows, slice) and values.strides[0] < values.strides[1]
        standard = np.empty((len(values), self.rank), order="F" if is_by_column else "C")
        standard[:, : self.intercept] = 1
        columns = standard[:, self.intercept :]
        np.subtract(
            values if len(kept) == values.shape[1] else values[:, kept],
            self.centre[kept],
            out=columns,
        )
        columns *= 1 / self.scale[kept]
        return standard

    def slopes(self, standard: Floats) -> Floats:
        """Coefficients for all the columns of X, from standard ones."""
        slopes = np.zeros((*standard.shape[:-1], len(self.centre)))
        slopes[..., self.kept] = standard[..., self.intercept :] / self.scale[self.kept]
        return slopes

    def original(self, standard: Floats) -> Floats:
        """The intercept (0 if there is none) and then all the slopes, along the last axis."""
        slopes = self.slopes(standard)
        intercept = standard[..., : self.intercept].sum(axis=-1) - slopes @ self.centre
        return np.concatenate([intercept[..., None], slopes], axis=-1)

    def standard_combinations(self, original: Floats) -> Floats:
        """Rows that combine the intercept and slopes, as rows for standard coefficients."""
        slopes = (original[:, 1:] - original[:, :1] * self.centre) / self.scale
        return np.hstack([original[:, : self.intercept], slopes[:, self.kept]])

    def norms(self, directions: Floats, n_jobs: int | None) -> Floats:
        """Each standard row's length after projection on the rows of `directions`."""
        slopes, constants = self.slopes(directions), directions[:, : self.intercept].sum(axis=1)
        norms = np.empty(self.n_rows)

        def measure(block: slice) -> None:
            chunk = np.empty((len(self.centre) + 1, CHUNK_ROWS))
            _norms(self.matrix, block.start, self.centre, slopes, constants, chunk, norms[block])

        list(run_tasks(measure, self.blocks, n_jobs))
        return norms

    def leverage(self, n_jobs: int | None) -> Floats:
        """Roughly how far each row's fitted value moves with the fit; about 1 for a typical row."""
        if "_leverage" not in self.__dict__:
            sketch = np.random.default_rng(0).normal(size=(_SKETCH_SIZE, self.rank))
            sketch /= np.linalg.norm(sketch, axis=0) * self.rank**0.5
            norms = self.norms(sketch @ self.whitening.T, n_jobs)
            # A sketch can miss most of a row's length, so none is trusted to be short.
            self.__dict__["_leverage"] = np.maximum(norms, 0.8, out=norms)
        leverage: Floats = self.__dict__["_leverage"]
        return leverage


def take_rows(X: Any, rows: Indices | slice) -> Any:
    if isinstance(X, np.ndarray) and not isinstance(rows, slice):
        return X.T.take(rows, axis=1).T if X.flags.f_contiguous else X.take(rows, axis=0)
    return X[rows]


def dense_rows(X: Any, rows: Indices | slice) -> Floats:
    taken = take_rows(X, rows)
    return np.asarray(taken.toarray() if scipy.sparse.issparse(taken) else taken)


@functools.lru_cache(maxsize=16)
def spread_sample(n_rows: int, size: int) -> Indices:
    """One row from each of `size` equal stretches, which neither sorting nor a period can bias.

    The result is shared between callers, which must not write to it.
    """
    size = min(size, n_rows)
    edges = np.arange(size + 1) * n_rows // size
    return edges[:-1] + (np.random.default_rng(size).random(size) * np.diff(edges)).astype(np.int64)


@kernel
def _norms(
    matrix: Matrix,
    first: int,
    centre: Floats,
    slopes: Floats,
    constants: Floats,
    chunk: Floats,
    norms: Floats,
) -> None:
    for start in range(0, len(norms), CHUNK_ROWS):
        squares = norms[start : start + CHUNK_ROWS]
        projected = chunk[-1, : len(squares)]
        load_chunk(matrix, first + start, len(squares), centre, chunk)
        for i in range(len(squares)):
            squares[i] = 0.0
        for k in range(len(constants)):
            combine(chunk, slopes[k], constants[k], projected)
            for i in range(len(squares)):
                squares[i] += projected[i] * projected[i]
        for i in range(len(squares)):
            squares[i] = np.sqrt(squares[i])
