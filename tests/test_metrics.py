import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

from fractile import metrics
from tests.helpers import Shifted


@given(st.integers(0, 999), st.floats(0.01, 0.99))
def test_pinball_and_d2_equal_scikit_learns(seed, level):
    y, predicted, weights = np.random.default_rng(seed).exponential(size=(3, 30))
    for ours, theirs in (metrics.pinball, mean_pinball_loss), (metrics.d2, d2_pinball_score):
        expected = theirs(y, predicted, alpha=level, sample_weight=weights)
        assert ours(y, predicted, level, sample_weight=weights) == pytest.approx(expected)


@given(st.integers(0, 999), st.floats(0.01, 0.99))
def test_interval_score_is_a_multiple_of_two_pinball_losses(seed, coverage):
    rng = np.random.default_rng(seed)
    y, ends = rng.normal(size=30), np.sort(rng.normal(size=(30, 2)))
    both = 2 * metrics.pinball(y, ends, [(1 - coverage) / 2, (1 + coverage) / 2])
    assert metrics.interval_score(y, ends, coverage) == pytest.approx(2 / (1 - coverage) * both)


def test_crps_of_the_normal():
    assert metrics.crps([0], Shifted([0])) == pytest.approx(0.233695, abs=1e-5)
    assert metrics.crps([100], Shifted([0])) == pytest.approx(100 - np.pi**-0.5, abs=1e-3)


def test_coverage_includes_the_ends_and_skips_the_gap_between_pieces():
    assert metrics.coverage([0, 1, 2], [[0, 1]] * 3, sample_weight=[1, 1, 2]) == 0.5
    pieces = [[[0, 1], [4, 6]], [[0, 5], [np.nan, np.nan]]]
    assert metrics.coverage([2, 2], pieces) == 0.5
    assert metrics.width(pieces) == 4
    assert metrics.hit_rate([1, 2, 3, 4], [2, 2, 2, 2]) == 0.5


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (metrics.pinball, ([1, 2], [1, 2], [0.1, 0.9]), "1 columns for 2 levels"),
        (metrics.pinball, ([1, 2, 3], [1, 2], 0.5), "3 values for 2 rows"),
        (metrics.pinball, ([1], [np.nan], 0.5), "NaN"),
        (metrics.coverage, ([1], [[2, 1]]), "lower end above"),
        (metrics.width, ([[1, 2, 3]],), r"shape \(n, 2\)"),
    ],
)
def test_bad_arguments_are_named(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments)
