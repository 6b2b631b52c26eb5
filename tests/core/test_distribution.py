import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fractile as fr
from tests.helpers import Shifted


def test_shapes_follow_the_question():
    law = Shifted([0, 10, 20])
    assert_allclose(law.quantile(0.5), [0, 10, 20])
    assert law.quantile([0.5]).shape == (3, 1)
    assert_allclose(law.cdf(10), [1, 0.5, 0], atol=1e-9)
    assert_allclose(law.cdf([0, 10, 20]), [0.5] * 3)
    assert_allclose(law.cdf([[0, 20]]), [[0.5, 1], [0, 1], [0, 0.5]], atol=1e-9)
    assert_allclose(law[1].cdf([10, 30]), [0.5, 1])
    with pytest.raises(ValueError, match=r"shape \(2,\) for 3 rows"):
        law.cdf([1, 2])


@pytest.mark.parametrize("rows", [1, -1, slice(1, None), [2, 0], [True, False, True], []])
def test_rows_are_picked_as_from_an_array(rows):
    shifts = np.array([0.0, 10, 20])
    assert_allclose(Shifted(shifts)[rows].quantile(0.5), np.atleast_1d(shifts[rows]))


def test_draws_follow_the_law_and_the_seed():
    law = Shifted([0, 10])
    draws = law.sample(2000, random_state=0)
    assert stats.kstest(draws[1], stats.norm(10).cdf).pvalue > 0.01
    assert abs(np.corrcoef(draws)[0, 1]) < 0.06
    assert_array_equal(draws, law.sample(2000, random_state=0))


def test_mean_of_a_skewed_law_over_several_blocks():
    shifts = np.arange(9000)
    law = Shifted(shifts, stats.lognorm(1).ppf)
    assert_allclose(law.mean() - shifts, np.exp(0.5), rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "length"), [("equal-tailed", 2.944), ("shortest", 2.303), ("highest-density", 2.303)]
)
def test_interval_lengths_for_the_exponential(kind, length):
    ends = Shifted([0], stats.expon.ppf).interval(0.9, kind)
    assert fr.metrics.width(ends) == pytest.approx(length, abs=0.001)


def test_region_of_two_modes_has_two_pieces():
    values = np.linspace(-12, 12, 100_001)
    levels = (stats.norm.cdf(values + 4) + stats.norm.cdf(values - 4)) / 2
    law = Shifted([0], lambda level: np.interp(level, levels, values))
    region = law.region(0.9)
    assert_allclose(region[0], [[-5.645, -2.355], [2.355, 5.645]], atol=0.03)
    assert fr.metrics.width(region) == pytest.approx(6.58, abs=0.02)
    assert_array_equal(law.interval(0.9, "highest-density"), [[region.min(), region.max()]])


def test_a_point_mass_has_point_intervals_and_its_exact_mean():
    law = Shifted([0.1, 7], np.zeros_like)
    assert_array_equal(law.mean(), [0.1, 7])
    for kind in ("shortest", "highest-density"):
        assert_array_equal(law.interval(0.9, kind), [[0.1, 0.1], [7, 7]])
        assert law[:0].interval(0.9, kind).shape == (0, 2)


def test_unknown_kind_lists_the_known():
    with pytest.raises(ValueError, match="highest-density"):
        Shifted([0]).interval(kind="hdr")
