import json

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import KFold

import fractile as fr
from tests.helpers import forest, noisy_line

LEVELS = np.arange(1, 20) / 20


def test_figures_equal_those_of_a_plain_loop():
    X, y = noisy_line(200)
    models = {"trees": forest(), "line": fr.LeastSquaresQuantileRegressor()}
    result = fr.compare(models, X, y, cv=KFold(4), coverage=0.8)

    losses, intervals = {}, {}
    for name, model in models.items():
        laws = [
            clone(model).fit(X[a], y[a]).predict_distribution(X[b]) for a, b in KFold(4).split(X)
        ]
        errors = y[:, None] - np.vstack([law.quantile(LEVELS) for law in laws])
        losses[name] = np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1)
        intervals[name] = np.vstack([law.interval(0.8) for law in laws])
    trees, gaps = result.standings["trees"], losses["trees"] - losses["line"]
    assert list(result.to_frame().index) == ["line", "trees"]
    assert (trees.pinball, trees.pinball_gap, trees.pinball_se) == pytest.approx(
        (losses["trees"].mean(), gaps.mean(), stats.sem(gaps))
    )
    assert trees.interval_score == pytest.approx(
        fr.metrics.interval_score(y, intervals["trees"], 0.8)
    )
    assert trees.coverage == pytest.approx(fr.metrics.coverage(y, intervals["trees"]))
    assert trees.width == pytest.approx(fr.metrics.width(intervals["trees"]))
    assert json.loads(json.dumps(result.to_dict()))["n_rows"] == 200


def test_copies_in_one_group_count_once():
    X, y = noisy_line(100)
    models, groups = ["least-squares", "ridge"], np.arange(100)
    once = fr.compare(models, X, y, groups=groups)
    often = fr.compare(models, X.repeat(9, axis=0), y.repeat(9), groups=groups.repeat(9))
    errors = [result.standings["ridge"].coverage_se for result in (once, often)]
    assert errors[1] == pytest.approx(errors[0], rel=0.3)


def test_a_row_of_weight_zero_is_not_there():
    X, y = noisy_line(120)
    weighted = fr.compare(["ridge"], X, y, sample_weight=np.arange(120) < 100)
    plain = fr.compare(["ridge"], X[:100], y[:100])
    assert weighted.standings["ridge"].pinball == pytest.approx(plain.standings["ridge"].pinball)


def test_models_are_named_and_mistakes_too():
    X, y = noisy_line(60)
    assert set(fr.compare([forest(5), forest(9), "ridge"], X, y).standings) == {
        "forest",
        "forest 2",
        "ridge",
    }
    with pytest.raises(ValueError, match="no model called 'frost'"):
        fr.compare(["frost"], X, y)
    with pytest.raises(ValueError, match=r"'linear' answers only its own.*0\.05"):
        fr.compare([fr.LinearQuantileRegressor(0.5)], X, y)
    with pytest.raises(TypeError, match="list or dict"):
        fr.compare(forest(), X, y)
