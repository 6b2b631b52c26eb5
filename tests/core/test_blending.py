import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fractile.core.blending import blend_weights

MEDIAN, ONES = np.array([0.5]), np.ones(20_000)
NOISE = np.random.default_rng(0).normal(size=(3, 20_000, 1))


def test_independent_errors_are_weighted_by_precision():
    errors = NOISE * np.array([1, 2, 2])[:, None, None]
    assert_allclose(blend_weights(errors, MEDIAN, ONES, 0), [4 / 6, 1 / 6, 1 / 6], atol=0.02)


def test_a_model_that_adds_little_is_dropped():
    errors = NOISE[:2] * np.array([1, 10])[:, None, None]
    assert blend_weights(errors, MEDIAN, ONES, 0)[1] > 0
    assert_array_equal(blend_weights(errors, MEDIAN, ONES, 0.01), [1, 0])
