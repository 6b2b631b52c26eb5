"""Notice repeated rows, which make held-out rows look easier than new ones."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fractile.core.arrays import Floats


@contextlib.contextmanager
def expecting_repeats() -> Iterator[None]:
    """For a caller that calibrates on rows of its own, and whose rows may well repeat."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*exact copies of others")
        yield


def warn_of_copies(codes: NDArray[np.integer[Any]], y: Floats) -> None:
    """A row whose copy was trained on is not held out, but only the user knows if copies recur."""
    n_rows = len(y)
    _, targets, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(counts) > 0.95 * n_rows or counts.max() > 0.2 * n_rows or n_rows < 100:
        return
    factors = np.random.default_rng(0).integers(2**62, size=codes.shape[1] + 1)
    features = np.einsum("ij,j->i", codes, factors[1:], dtype=np.int64)
    n_repeats = n_rows - len(pd.unique(features))
    n_copies = n_rows - len(pd.unique(features + targets * factors[0]))
    # With few distinct rows, or repeats whose targets differ too, copies are natural.
    if 0.05 * n_rows < n_copies < 0.8 * n_rows and n_copies > 0.9 * n_repeats:
        warnings.warn(
            f"{n_copies:,} of {n_rows:,} rows are exact copies of others, so intervals will be too "
            "narrow for rows that are really new. Drop the copies, or turn them into weights.",
            stacklevel=2,
        )
