import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fractile.learners.lightgbm_text import read_lightgbm
from fractile.trees.boosted import add_up, constant


def rows(seed, gap_share):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 4)) + np.array([0, 1, -1, 0])
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(size=1500)
    X[rng.random(X.shape) < gap_share] = np.nan
    return X, y


@pytest.mark.parametrize(
    "settings",
    [{}, {"linear_tree": True}, {"objective": "quantile"}, {"min_gain_to_split": 1e9}],
    ids=["plain", "linear leaves", "pinball", "one leaf"],
)
def test_predictions_equal_lightgbms(settings):
    X, y = rows(0, gap_share=np.array([0.1, 0, 0, 0.3]))
    booster = lightgbm.train(settings | {"verbose": -1}, lightgbm.Dataset(X, y), 30)
    trees, new = read_lightgbm(booster.model_to_string()), rows(1, gap_share=0.2)[0]
    trees.validate(4)
    assert_allclose(trees.predict(new), booster.predict(new), atol=1e-12)
    assert_array_equal([trees.predict(row[None])[0] for row in new[:50]], trees.predict(new)[:50])

    total = add_up([constant(2), trees.scaled(0.5), trees, constant(-1)])
    total.validate(4)
    assert_allclose(total.predict(new), 1 + 1.5 * booster.predict(new), atol=1e-12)
