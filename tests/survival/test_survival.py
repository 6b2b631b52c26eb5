"""R's values are from survival's survfit and concordance, ranger, and quantreg's crq."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from sklearn.model_selection import GridSearchCV

import fractile as fr
from fractile.survival import CensoredQuantileRegressor, SurvivalForest, concordance, pinball
from tests.helpers import forest, saved_and_loaded

ONE_TREE = {"n_estimators": 1, "max_samples": 1.0, "max_features": None, "calibrate": False}


def log_normal(n_rows, seed=0, slope=1, censoring=lambda x, rng: rng.exponential(15, len(x))):
    rng = np.random.default_rng(seed)
    x = rng.random(n_rows)
    true, lost = np.exp(1 + slope * x + 0.5 * rng.normal(size=n_rows)), censoring(x, rng)
    return x[:, None], np.minimum(true, lost), true <= lost


def linear(levels=0.5, **options):
    return CensoredQuantileRegressor(fr.LinearQuantileRegressor(levels), **options)


def line(model):
    return [model.estimator_.intercept_, *model.estimator_.coef_]


def test_a_tree_without_splits_equals_survfit(veteran):
    X, time, event = veteran
    tree = SurvivalForest(**ONE_TREE, min_samples_leaf=137).fit(X, time, event=event)
    times = [1, 8, 25, 100, 231, 500, 999]
    survival = [
        0.9854014599,
        0.9124087591,
        0.7299270073,
        0.4179945072,
        0.1710857028,
        0.0360180427,
        0,
    ]
    hazard = [
        0.01459854015,
        0.09072245578,
        0.31173471955,
        0.86331612241,
        1.74042747974,
        3.20483380355,
        5.28816713689,
    ]
    assert_allclose(tree.predict_survival(X[:1], times)[0], survival, atol=1e-9)
    assert_allclose(tree.predict_cumulative_hazard(X[:1], times[::-1])[0], hazard[::-1])
    assert_array_equal(tree.predict_quantiles(X[:1], [0.1, 0.3, 0.7, 0.9]), [[10, 31, 140, 340]])
    assert_array_equal(tree.event_times_, np.unique(time[event == 1]))
    assert tree.predict_survival(X[:2]).shape == (2, len(tree.event_times_))


@given(st.integers(0, 10_000))
def test_a_split_has_the_largest_log_rank_statistic(seed):
    rng = np.random.default_rng(seed)
    x, time, event = rng.permutation(20), rng.integers(1, 9, 20), rng.random(20) < 0.7

    def statistic(is_left):
        expected = sum(is_left[time >= t].mean() for t in time[event])
        return (event[is_left].sum() - expected) ** 2 / (expected * (event.sum() - expected) + 1e-9)

    tree = SurvivalForest(**ONE_TREE, min_samples_leaf=4, max_depth=1)
    hazards = tree.fit(x[:, None], time, event=event).predict_cumulative_hazard(x[:, None])
    is_left = (hazards == hazards[x.argmin()]).all(axis=1)
    assert statistic(is_left) == pytest.approx(max(statistic(x < k) for k in range(4, 17)), 1e-5)


def test_the_forest_ranks_veterans_as_well_as_ranger(veteran):
    X, time, event = veteran
    out_of_bag = SurvivalForest(random_state=0).fit(X, time, event=event).oob_distribution()
    assert concordance(time, out_of_bag, event=event) == pytest.approx(0.702, abs=0.03)


def test_the_forest_finds_exponential_quantiles_and_covers():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    true, lost = rng.exponential(np.exp(-2 * X[:, 0])), rng.exponential(size=8000)
    model = SurvivalForest(100, random_state=0)
    model.fit(X[::2], np.minimum(true, lost)[::2], event=(true <= lost)[::2])
    levels = np.array([0.1, 0.5, 0.75])
    predicted = model.predict_quantiles(X[1::2], levels)
    truth = -np.log1p(-levels) * np.exp(-2 * X[1::2, :1])
    assert np.nanmedian(np.abs(np.log(predicted / truth))) < 0.15
    assert_allclose(np.mean(~(true[1::2, None] > predicted), axis=0), levels, atol=0.02)


def test_weights_undo_censoring():
    samples = [log_normal(5000, seed) for seed in range(10)]
    fits = [line(linear().fit(X, time, event=event)) for X, time, event in samples]
    assert_allclose(np.mean(fits, axis=0), [1, 1], atol=0.025)


def test_weights_agree_with_crq_on_veterans(veteran):
    X, time, event = veteran
    model = linear([0.25, 0.5, 0.75]).fit(X[["karno", "age"]], time, event=event)
    portnoy = np.array(
        [
            [0.542856, 0.04218, 0.008989],
            [1.32094, 0.038439, 0.009349],
            [2.323453, 0.035279, 0.007725],
        ]
    )
    typical = pd.DataFrame({"karno": [40, 60, 80], "age": 58})
    expected = np.exp(portnoy[:, 0] + typical.to_numpy() @ portnoy[:, 1:].T)
    assert_allclose(model.predict_quantiles(typical), expected, rtol=0.15)


def test_without_censoring_it_is_the_plain_fit():
    X, time, _ = log_normal(200)
    model, plain = linear().fit(X, time, event=np.ones(200)), fr.LinearQuantileRegressor(0.5)
    assert_allclose(model.predict(X * 9), np.exp(plain.fit(X, np.log(time)).predict(X * 9)))


def test_censoring_that_depends_on_the_features():
    X, time, event = log_normal(20_000, censoring=lambda x, rng: rng.exponential(40 / 7**x))
    assert line(linear().fit(X, time, event=event))[1] < 0.93
    modelled = linear(censoring=SurvivalForest(50, min_samples_leaf=200, random_state=0))
    assert_allclose(line(modelled.fit(X, time, event=event)), [1, 1], atol=0.04)


@pytest.mark.parametrize(
    "model",
    [
        CensoredQuantileRegressor(),
        linear([0.25, 0.5, 0.75]),
        CensoredQuantileRegressor(forest()),
        CensoredQuantileRegressor(fr.BoostedQuantileRegressor(random_state=0)),
        SurvivalForest(50, random_state=0),
    ],
    ids=["process", "linear", "forest", "boosted", "survival-forest"],
)
def test_a_quantile_beyond_follow_up_is_unknown(model, tmp_path):
    X, time, event = log_normal(
        4000, slope=3, censoring=lambda x, rng: rng.exponential(40, len(x)).clip(0, 12)
    )
    model, levels, grid = (
        model.fit(X, time, event=event),
        [0.25, 0.5, 0.75],
        np.linspace(0.02, 1, 99)[:, None],
    )
    predicted, truth = (
        model.predict_quantiles(grid, levels),
        np.exp(1 + 3 * grid + 0.5 * ndtri(levels)),
    )
    assert np.isnan(predicted[truth > 17]).all()
    assert np.abs(np.log(predicted / truth)[truth < 9]).mean() < 0.08
    assert 0.2 < model.score(X, time, event=event) < 1
    assert_array_equal(saved_and_loaded(model, tmp_path).predict_quantiles(grid, levels), predicted)


def test_a_group_followed_briefly_has_its_own_horizon():
    X, time, event = log_normal(4000, slope=0, censoring=lambda x, rng: np.where(x < 0.5, 2, 9))
    table = pd.DataFrame({"site": np.where(X[:, 0] < 0.5, "brief", "long")})
    model = linear([0.1, 0.5], censoring=SurvivalForest(50, random_state=0)).fit(
        table, time, event=event
    )
    predicted = model.predict_quantiles(pd.DataFrame({"site": ["brief", "long"]}))
    assert_allclose(predicted, [[1.43, np.nan], [1.43, 2.72]], rtol=0.06)


def test_a_search_tunes_the_composite_network():
    X, time, event = log_normal(400)
    network = fr.NeuralQuantileRegressor(
        (8,), composite=True, quantiles=[0.25, 0.5, 0.75], cv=2, random_state=0
    )
    search = GridSearchCV(
        CensoredQuantileRegressor(network), {"estimator__learning_rate": [1e-7, 0.01]}, cv=2
    )
    search.fit(X, np.column_stack([time, event]))
    assert search.best_params_ == {"estimator__learning_rate": 0.01}
    assert_allclose(search.predict([[0.2], [0.8]]), np.exp([1.2, 1.8]), rtol=0.15)


def test_a_search_routes_the_events():
    X, time, event = log_normal(300)
    search = GridSearchCV(linear(), {"log_time": [True, False]}, cv=2)
    together = search.fit(X, np.column_stack([time, event])).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, time, event=event).best_score_ == together


@pytest.mark.parametrize("model", [linear(), SurvivalForest(20, random_state=0)])
def test_weight_zero_deletes_and_units_do_not_matter(model):
    X, time, event = log_normal(300)
    expected = model.fit(X[100:], time[100:], event=event[100:]).predict(X)
    model.fit(X, 1000 * time, np.arange(300) >= 100, event=event)
    assert_allclose(model.predict(X), 1000 * expected)


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans(), st.integers(0, 3)), min_size=1))
def test_concordance_counts_every_pair(rows):
    rows = [(1, True, 1), (2, False, 1), *rows]
    pairs = [
        (np.sign(b[2] - a[2]) + 1) / 2
        for a in rows
        for b in rows
        if a[1] and (b[0] > a[0] or (b[0] == a[0] and not b[1]))
    ]
    time, event, predicted = zip(*rows, strict=True)
    assert concordance(time, predicted, event=event) == pytest.approx(np.mean(pairs))


def test_concordance_equals_rs(veteran):
    X, time, event = veteran
    assert concordance(time, X.karno, event=event) == pytest.approx(0.7092798728)


def test_weighted_loss_estimates_the_uncensored_loss():
    X, time, event = log_normal(50_000)
    true = log_normal(50_000, censoring=lambda x, rng: np.full(len(x), np.inf))[1]
    median = np.exp(1 + X[:, 0])
    expected = fr.metrics.pinball(true, median, 0.5)
    assert pinball(time, median, 0.5, event=event) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, 2, 3], None, "pass event="),
        ([1, 2, 3], [1, 2, 2], "status == 2"),
        ([1, 2, 3], ["dead", "alive", "dead"], "holds 'dead'"),
        ([1, 2, 3], [0, 0, 0], "Every time is censored"),
        ([1, -2, 3], [1, 1, 0], "cannot be negative"),
        ([0, 2, 3], [1, 1, 0], "log_time=False"),
        ([1, 2, 3], [1, 1], "must match"),
    ],
)
def test_bad_outcomes_are_named(time, event, message):
    with pytest.raises(ValueError, match=message):
        linear().fit([[1], [2], [4]], time, event=event)


@pytest.mark.parametrize(
    "model",
    [
        CensoredQuantileRegressor(),
        CensoredQuantileRegressor(forest()),
        SurvivalForest(50, random_state=0),
    ],
)
def test_a_trial_too_short_for_a_median_gives_next_to_none(model):
    known = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, true, lost = rng.normal(size=(300, 5)), rng.exponential(20, 300), rng.uniform(0, 8, 300)
        model.fit(X, np.minimum(true, lost), event=true < lost)
        known.append(np.isfinite(model.predict_quantiles(X, [0.5, 0.9])).mean(axis=0))
    assert (np.mean(known, axis=0) <= [0.05, 0]).all()


def test_survival_at_the_very_end_of_a_study_is_known():
    X, time, event = log_normal(3000, slope=0, censoring=lambda x, rng: np.full(len(x), np.e))
    model = CensoredQuantileRegressor().fit(X, time, event=event)
    assert_allclose(model.predict_survival([[0.5]], [np.e, 3]), [[0.5, np.nan]], atol=0.03)
