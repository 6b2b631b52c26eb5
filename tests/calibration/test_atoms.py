import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fractile.calibration.atoms import Atoms


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_a_value_moves_to_the_atom_of_the_last_window_that_holds_it(seed, n_atoms):
    rng = np.random.default_rng(seed)
    windows = np.sort(rng.integers(20, size=3 * n_atoms)).reshape(-1, 3).astype(float)
    table = np.sort(rng.integers(-2, 42, size=(6, 9)) / 2)
    expected = table.copy()
    for low, atom, high in windows:
        expected[(low <= table) & (table <= high)] = atom
    assert_array_equal(Atoms(windows).snap(table), expected)
