"""Read a matrix of any layout in chunks of rows, so that each kernel is written once.

A chunk is (n_columns, CHUNK_ROWS), centred, and small enough to stay in cache. Every loop over it
runs along the rows, which vectorises however few the columns are.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fractile.core.arrays import Floats, Indices, read_only
from fractile.core.jit import subroutine, summation

BY_ROW, BY_COLUMN, SPARSE = range(3)
CHUNK_ROWS = 120  # not a power of two, or a chunk's columns would compete for cache sets

_NO_INDICES = np.empty(0, np.int64)


class Matrix(NamedTuple):
    layout: int
    values: Floats  # (n, p) by row, (p, n) by column, or (1, n_stored) in CSR order
    columns: Indices
    row_starts: Indices


def as_matrix(X: Any) -> Matrix:
    """A view of a float64 array or CSR matrix."""
    if scipy.sparse.issparse(X):
        indices = X.indices.astype(np.int64), X.indptr.astype(np.int64)
        return Matrix(SPARSE, read_only(X.data[None]), *indices)
    if X.flags.f_contiguous:
        return Matrix(BY_COLUMN, read_only(X.T), _NO_INDICES, _NO_INDICES)
    return Matrix(BY_ROW, read_only(X), _NO_INDICES, _NO_INDICES)


@subroutine
def load_chunk(matrix: Matrix, start: int, size: int, centre: Floats, chunk: Floats) -> None:
    if matrix.layout == BY_ROW:
        block = matrix.values[start : start + size]
        # The processor does not foresee reads that go down columns, so the next chunk is asked for.
        ahead = (start + size) * len(centre)
        for j in range(len(centre)):
            middle = centre[j]
            for line in range(CHUNK_ROWS // 8):
                _prefetch(matrix.values, ahead + j * CHUNK_ROWS + 8 * line)
            for i in range(size):
                chunk[j, i] = block[i, j] - middle
    elif matrix.layout == BY_COLUMN:
        for j in range(len(centre)):
            column, middle = matrix.values[j, start : start + size], centre[j]
            for line in range(CHUNK_ROWS // 8):
                _prefetch(matrix.values, j * matrix.values.shape[1] + start + size + 8 * line)
            for i in range(size):
                chunk[j, i] = column[i] - middle
    else:
        for j in range(len(centre)):
            for i in range(size):
                chunk[j, i] = -centre[j]
        for i in range(size):
            for k in range(matrix.row_starts[start + i], matrix.row_starts[start + i + 1]):
                chunk[matrix.columns[k], i] += matrix.values[0, k]


@subroutine
def combine(columns: Floats, factors: Floats, constant: float, result: Floats) -> None:
    """`result = constant + factors @ columns[:, :len(result)]`, four columns to a pass."""
    for i in range(len(result)):
        result[i] = constant
    for group in range(len(factors) // 4):
        j = 4 * group
        a, b, c, d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        w, x, y, z = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        for i in range(len(result)):
            result[i] += (a * w[i] + b * x[i]) + (c * y[i] + d * z[i])
    for j in range(len(factors) // 4 * 4, len(factors)):
        a, w = factors[j], columns[j]
        for i in range(len(result)):
            result[i] += a * w[i]


@summation
def dot(first: Floats, second: Floats) -> float:
    """Over the length of `first`."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@intrinsic
def _prefetch(typing_context: Any, values: Any, position: Any) -> Any:
    """Hint that `values.flat[position]` will be read soon. Any position is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(2), flag(1)])  # a read, into L2, of data

    return types.void(values, types.int64), generate
