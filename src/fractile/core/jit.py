"""The one decorator that turns a function into a compiled kernel."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels work in arrays that their caller owns. Without numba's reference counting (`_nrt`) they
# cannot allocate, compile faster, and pay no atomic operation for each array they pass on.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

# In a kernel, `int` leaves an unsigned number unsigned, and mixing the two kinds gives a float.
signed = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it on disk where possible."""
    # numba notices edits to a kernel's own file only, and would keep running a stale callee from
    # the file next door. The cache is named after the function, so the name carries them all.
    function.__qualname__ += "_" + _fingerprint(Path(inspect.getfile(function)).parent)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install with no writable cache directory
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subroutine(function: Function, **options: Any) -> Function:
    """Compile `function` as part of the kernels that call it. Python cannot call it."""
    options |= {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def summation(function: Function) -> Function:
    """A subroutine whose additions may be reordered, so that they can run side by side."""
    return subroutine(function, fastmath={"reassoc", "contract"})


@functools.cache
def _fingerprint(package: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    return f"{zlib.crc32(sources):08x}"
