import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

import fractile as fr
from tests.helpers import saved_and_loaded

LEVELS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])


def height(ages, scores):
    return (50 + 30 * np.sqrt(ages)) * (1 + 0.04 * scores)


def children(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    ages = rng.uniform(0, 18, n_rows)
    return ages, height(ages, rng.normal(size=n_rows))


def test_centiles_are_near_the_truth_in_every_age_band():
    ages, heights = children(5000)
    chart, grid = fr.GrowthChart(monotone=True).fit(ages, heights), np.linspace(0.5, 17.5, 50)
    assert_allclose(chart.predict_quantiles(grid), height(grid[:, None], ndtri(LEVELS)), rtol=0.015)
    is_below = pd.DataFrame(heights[:, None] <= chart.predict_quantiles(ages))
    assert np.abs(is_below.groupby(ages // 3).mean() - LEVELS).max(axis=None) < 0.035


@pytest.mark.parametrize("seed", range(3))
def test_the_constraints_hold_on_few_rows(seed):
    ages, heights = children(60, seed)
    chart = fr.GrowthChart(monotone=True, n_knots=6).fit(
        ages, heights.clip(max=140) + 9 * np.sin(9 * ages)
    )
    assert np.diff(chart.charts_[0].coefficients, axis=0).min() > -1e-9
    assert np.diff(chart.predict_quantiles(np.sort(ages)), axis=0).min() > -1e-9


def test_a_child_is_assessed_on_the_right_chart(tmp_path):
    ages, heights = children(8000)
    sex = np.where(np.arange(8000) % 2, "girl", "boy")
    chart = fr.GrowthChart().fit(
        pd.DataFrame({"sex": sex, "age": ages}), heights + 20 * (sex == "boy")
    )
    child = pd.DataFrame({"age": 9.0, "sex": ["girl", "boy", "girl", "girl"]})
    found = saved_and_loaded(chart, tmp_path).assess(child, height(9, np.array([1, 1, -0.3, 3])))
    assert_allclose(found.z_score, [1, np.nan, -0.3, np.nan], atol=0.12)
    assert found.centile[0] == pytest.approx(84, abs=3)
    assert_array_equal(
        found.band, ["75th to 90th", "below the 3rd", "25th to 50th", "above the 97th"]
    )
    with pytest.raises(ValueError, match="has age 25, but its chart runs from"):
        chart.assess({"age": 25, "sex": "boy"}, 180)
    with pytest.raises(ValueError, match="one column of numbers"):
        fr.GrowthChart().fit(np.column_stack([ages, ages > 3]), heights)
