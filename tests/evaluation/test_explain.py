import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import fractile as fr
from tests.helpers import forest

DECILES = np.arange(1, 10) / 10


@pytest.fixture(scope="module")
def fan():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((20_000, 3)), columns=["noise", "spread", "centre"])
    y = 3 * X.centre + (0.2 + 2 * X.spread) * rng.normal(size=20_000)
    return fr.LinearQuantileRegressor().fit(X, y), X, y


def test_a_feature_of_the_spread_matters_in_the_tails_and_the_width(fan):
    found = fr.permutation_importance(*fan)
    assert list(found.index) == ["centre", "spread", "noise"]
    assert (found.loc["spread", ["q0.1", "q0.9"]] > 0.03).all()
    assert found.loc["spread", "q0.5"] == pytest.approx(0, abs=0.005)
    # Two uniform draws differ by a third on average.
    assert_allclose(found.width, [0, 2 * stats.norm.ppf(0.95) * 2 / 3, 0], atol=0.1)


def test_partial_dependence_is_the_true_line(fan):
    found = fr.partial_dependence(fan[0], fan[1], "spread", [0.9], values=[0, 1], max_rows=5000)
    assert_allclose(found["q0.9"], 1.5 + np.array([0.2, 2.2]) * stats.norm.ppf(0.9), atol=0.1)


def test_the_container_and_unused_columns_do_not_matter(ames, ames_forest):
    X, y = (part[1::10] for part in ames)
    other = pl.from_pandas(X.assign(extra=1))
    assert_frame_equal(*(fr.permutation_importance(ames_forest, t, y) for t in (X, other)))
    assert_allclose(*(fr.partial_dependence(ames_forest, t, "neighborhood") for t in (X, other)))
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        fr.partial_dependence(ames_forest, X, "aeg")


def two_arms(n_rows, shift, scale, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.choice(["new", "old"], n_rows), "x": rng.random(n_rows)})
    noise = rng.normal(size=n_rows)
    return X, X.x + np.where(X.arm == "new", shift + scale * noise, noise)


def compare(X, y, model=None, **options):
    return fr.compare_distributions(model, X, y, {"arm": "new"}, {"arm": "old"}, **options)


def test_a_shift_has_the_known_distance_and_a_flat_effect():
    result = compare(*two_arms(8000, 1, 1), n_boot=99)
    assert result.ks_distance == pytest.approx(0.3829, abs=0.03)
    assert result.effects.eval("conf_low < 1 < conf_high").all()
    assert result.p_value == 0.01 < 0.05 < result.shift_p_value
    assert "KS distance 0." in repr(result)


@pytest.mark.parametrize(
    "model", [None, forest(20, min_samples_leaf=200)], ids=["linear", "forest"]
)
def test_a_doubled_spread_has_the_normal_scores_as_its_effect(model):
    result = compare(*two_arms(8000, 0, 2), model, n_boot=39)
    assert_allclose(result.effects.effect, stats.norm.ppf(DECILES), atol=0.4 if model else 0.15)
    assert result.shift_p_value < 0.05


def test_a_mistyped_category_is_refused():
    with pytest.raises(ValueError, match="'arm' has no 'New'"):
        fr.compare_distributions(None, *two_arms(50, 0, 1), {"arm": "New"}, {"arm": "old"})


def test_an_irrelevant_setting_is_rarely_rejected():
    arms = (two_arms(500, 0, 1, seed) for seed in range(100))
    arrays = ((np.column_stack([X.arm == "new", X.x]), y) for X, y in arms)
    found = [
        fr.compare_distributions(None, *data, {0: 1}, {0: 0}, [0.2, 0.5, 0.8], n_boot=39).p_value
        for data in arrays
    ]
    assert 0.01 <= np.mean(np.array(found) <= 0.05) <= 0.08
