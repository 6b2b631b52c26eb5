"""Names for the kinds of array passed around. Model files are checked against these dtypes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


def for_kernel(values: Floats) -> Floats:
    """Float64, C-ordered and writable, since any other form would compile a kernel afresh."""
    return np.require(values, np.float64, ["C", "W", "E"])


def fitted_values(X: Any, coefficients: Floats) -> Floats:
    """`coefficients` is one linear fit, or a row for each of several, with the intercept first."""
    return np.asarray(X @ coefficients[..., 1:].T + coefficients[..., 0])


def is_sorted(values: Floats | Indices) -> bool:
    """Finite, and never falling."""
    return bool(np.isfinite(values).all() and (values[1:] >= values[:-1]).all())


def require(condition: bool | np.bool_, what: str) -> None:
    """For checking a loaded model, where `assert` could be switched off."""
    if not condition:
        raise ValueError(f"inconsistent {what}")


def read_only(values: Floats) -> Floats:
    """The one form for a kernel's large inputs, which may not be ours to copy or to write."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
