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


def effective_size(weights: Floats) -> int:
    """Kish's: how many equally weighted rows would tell as much."""
    return round(float(weights.sum() ** 2 / (weights**2).sum()))


def evenly_spaced(n_items: int, at_most: int) -> Indices:
    n_taken = min(at_most, n_items)
    return (2 * np.arange(n_taken, dtype=np.int64) + 1) * n_items // (2 * n_taken)


def are_offsets(offsets: Indices, n_parts: int, total: int) -> bool:
    spans_all = offsets.shape == (n_parts + 1,) and offsets[0] == 0 and offsets[-1] == total
    return bool(spans_all) and is_sorted(offsets)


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
