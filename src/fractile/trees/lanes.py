"""Two vector operations that the compiler does not find by itself.

Both take C-contiguous arrays as flat and check no bounds. LLVM lowers them for any processor.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fractile.core.arrays import Floats

CODE_LANES = 16


def aligned_ones(*shape: int) -> Floats:
    """An array for `add_four`, placed so that no group of four straddles two cache lines."""
    buffer = np.ones(math.prod(shape) + 3)
    start = -buffer.ctypes.data % 32 // 8
    return buffer[start : start + math.prod(shape)].reshape(shape)


@intrinsic
def add_four(typing_context: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    """`target[i : i + 4] += source[j : j + 4]`, in float64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, i, source, j = _unpack(context, builder, signature, values)
        vector = ir.VectorType(ir.DoubleType(), 4)
        sums, addends = _address(builder, target, i, vector), _address(builder, source, j, vector)
        total = builder.fadd(builder.load(sums, align=8), builder.load(addends, align=8))
        builder.store(total, sums, align=8)

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic
def find_ranges(
    typing_context: Any, codes: Any, rows: Any, first: Any, lowest: Any, highest: Any
) -> Any:
    """For CODE_LANES columns from `first`, store the minimum and maximum of `codes[rows]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes, rows, first, lowest, highest = _unpack(context, builder, signature, values)
        vector = ir.VectorType(ir.IntType(16), CODE_LANES)
        low = cgutils.alloca_once_value(builder, vector([0xFFFF] * CODE_LANES))
        high = cgutils.alloca_once_value(builder, vector([0] * CODE_LANES))
        n_columns = builder.extract_value(codes.shape, 1)
        with cgutils.for_range(builder, rows.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), n_columns.type)
            offset = builder.add(builder.mul(row, n_columns), first)
            new = builder.load(_address(builder, codes, offset, vector), align=2)
            for extreme, beats in (low, "<"), (high, ">"):
                old = builder.load(extreme)
                keep = builder.icmp_unsigned(beats, old, new)
                builder.store(builder.select(keep, old, new), extreme)
        for extreme, result in (low, lowest), (high, highest):
            builder.store(builder.load(extreme), _address(builder, result, first, vector), align=2)

    return types.void(codes, rows, types.int64, lowest, highest), generate


def _unpack(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if kind != types.int64 else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _address(builder: Any, array: Any, offset: Any, vector: ir.VectorType) -> Any:
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
