import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fractile as fr
from fractile.learners.neighborhoods import Neighborhoods
from tests.helpers import noisy_line

LEVELS = np.array([0.025, 0.3, 0.5, 0.95])


@given(st.integers(0, 2**32), st.integers(1, 70))
def test_quantiles_equal_those_of_the_nearest_rows(seed, size):
    rng = np.random.default_rng(seed)
    points, queries = rng.normal(size=(60, 3)), rng.normal(size=(5, 3))
    y, weights = rng.normal(size=60), rng.exponential(size=60)
    found = Neighborhoods.learn(points, y, weights).quantiles(queries, [size], LEVELS)[0]
    for query, row in zip(queries, found, strict=True):
        near = np.argsort(((points - query) ** 2).sum(axis=1))[:size]
        assert_array_equal(
            row, np.quantile(y[near], LEVELS, weights=weights[near], method="inverted_cdf")
        )


def test_all_rows_as_neighbours_give_the_plain_quantiles():
    X, y = noisy_line(201)
    model = fr.NeighborsQuantileRegressor(201, calibrate=False).fit(X, y)
    assert_array_equal(
        model.predict_quantiles(X[:2], LEVELS), [np.quantile(y, LEVELS, method="inverted_cdf")] * 2
    )


def test_noisier_targets_get_more_neighbours():
    X, y = noisy_line(1000)
    noisy, clean = (fr.NeighborsQuantileRegressor(random_state=0).fit(X, t) for t in (y, X[:, 0]))
    assert noisy.n_neighbors_ > 2 * clean.n_neighbors_
