import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fractile as fr
from tests.helpers import forest, noisy_line


def test_the_blend_beats_the_forest_and_can_be_saved(ames, ames_forest, tmp_path):
    X, y = ames
    model = fr.AutoQuantileRegressor(None, random_state=0).fit(X[::2], y[::2])
    board = model.leaderboard_
    assert board.index[0] == "blend"
    assert len(board.dropna()) == 7
    assert board.weight[1:].sum() == pytest.approx(1)
    assert model.score(X[1::2], y[1::2]) > ames_forest.score(X[1::2], y[1::2]) + 0.01
    covered = fr.metrics.coverage(y[1::2], model.predict_interval(X[1::2]))
    assert covered == pytest.approx(0.9, abs=0.025)

    fr.save(model, tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.leaderboard_.equals(board)


def test_the_right_model_gets_the_weight():
    X, y = noisy_line(1000)
    models = {
        "line": make_pipeline(StandardScaler(), fr.RidgeQuantileRegressor()),
        "trees": forest(),
    }
    model = fr.AutoQuantileRegressor(models=models, random_state=0)
    assert model.fit(X, y + 30 * X.sum(axis=1)).leaderboard_.weight["line"] > 0.95
    assert model.fit(X, y + 30 * (np.abs(X[:, 0] - 0.5) < 0.2)).leaderboard_.weight["trees"] > 0.95


def test_with_no_time_the_first_model_still_answers():
    X, y = noisy_line(3000)
    model = fr.AutoQuantileRegressor(1e-9, random_state=0).fit(X[:1000], y[:1000])
    assert (model.leaderboard_.note == "skipped for time").sum() == 5
    covered = fr.metrics.coverage(y[1000:], model.predict_interval(X[1000:]))
    assert covered == pytest.approx(0.9, abs=0.03)
