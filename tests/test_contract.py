"""The rules that every model keeps. A new model joins by adding a line to MODELS."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fractile as fr
from fractile import names
from tests.helpers import forest, noisy_line

MODELS = {
    "auto": fr.AutoQuantileRegressor(
        None,
        models={"forest": forest(), "residual": fr.ResidualQuantileRegressor()},
        random_state=0,
    ),
    "boosted": fr.BoostedQuantileRegressor(random_state=0),
    "bootstrap": fr.BootstrapQuantileRegressor(n_boot=20, random_state=0),
    "conformal": fr.ConformalQuantileRegressor(
        fr.ResidualQuantileRegressor(), "cqr-tails", random_state=0
    ),
    "forest": forest(),
    "gaussian-process": fr.GaussianProcessQuantileRegressor(),
    "least-squares": fr.LeastSquaresQuantileRegressor(),
    "linear": fr.LinearQuantileRegressor(),
    "neighbors": fr.NeighborsQuantileRegressor(random_state=0),
    "neural": fr.NeuralQuantileRegressor((32, 32), random_state=0),
    "per-quantile": fr.PerQuantileRegressor(random_state=0),
    "residual": fr.ResidualQuantileRegressor(random_state=0),
    "ridge": fr.RidgeQuantileRegressor(),
    "screened-forest": fr.ScreenedForestQuantileRegressor(n_estimators=30, random_state=0),
    "transformed": fr.TransformedQuantileRegressor(forest(), (np.arcsinh, np.sinh)),
}
pytestmark = pytest.mark.filterwarnings("ignore:Not estimable", "ignore:With as many terms")
BASELINES = "bootstrap", "gaussian-process", "least-squares", "ridge"  # one shape for all rows
DECILES = np.arange(1, 10) / 10


def without(*excluded):
    return pytest.mark.parametrize("model", sorted(set(MODELS) - set(excluded)), indirect=True)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def slowest_kind(model):
    return "equal-tailed" if isinstance(model, fr.ConformalQuantileRegressor) else "shortest"


def configure(model, name, value):
    """Set a parameter on the model, or on the one that it wraps."""
    keys = [key for key in model.get_params() if key.split("__")[-1] == name]
    assert keys
    return clone(model).set_params(**dict.fromkeys(keys, value))


def mixed_table(n_rows=400):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 1000, n_rows)
    X = pd.DataFrame(
        {
            "size": rng.random(n_rows),
            "town": rng.choice(["a", "b", "c"], n_rows),
            "garden": rng.random(n_rows) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    y = X["size"] + 10 * (X.town == "b") + 3 * X.garden + days / 200 + rng.random(n_rows)
    return X, y


def test_every_named_model_is_here():
    assert {type(model) for model in MODELS.values()} == set(names.MODELS.values())


@parametrize_with_checks(
    list(MODELS.values()),
    expected_failed_checks=lambda model: (
        {"check_sample_weight_equivalence_on_dense_data": "a repeated row counts as new evidence"}
        if not isinstance(model, fr.LinearQuantileRegressor | fr.LeastSquaresQuantileRegressor)
        else {}
    ),
    xfail_strict=False,  # the check's three target values can make two medians agree by chance
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_answers_have_their_shapes_and_agree(model):
    X, y = noisy_line(300)
    model.fit(X, y)
    quantiles = model.predict_quantiles(X, [0.95, 0.05, 0.5])
    assert_array_equal(model.predict(X), quantiles[:, 2])
    assert_array_equal(model.predict_interval(X, 0.9), quantiles[:, [1, 0]])
    assert model.predict_quantiles(X, 0.5).shape == (300, 1)
    assert model.predict_interval(X[:0]).shape == (0, 2)
    assert_allclose(model.predict_quantiles(X[7:8], [0.95, 0.05, 0.5]), quantiles[7:8], rtol=1e-12)


def test_quantiles_never_cross(model):
    X, y = noisy_line(300)
    order = np.random.default_rng(0).permutation(9)
    quantiles = model.fit(X, y).predict_quantiles(noisy_line(500, 1)[0] * 9 - 4, DECILES[order])
    assert (np.diff(quantiles[:, np.argsort(order)]) >= 0).all()


@without("conformal")  # whose bounds are each guaranteed by themselves
def test_cdf_inverts_quantile(model):
    X, y = noisy_line(300)
    law = model.fit(X, y).predict_distribution(X[:50])
    quantiles = law.quantile(DECILES)
    assert (law.cdf(quantiles + 1e-9) >= DECILES - 1e-9).all()
    assert (law.cdf(quantiles - 1e-9) <= DECILES + 1e-9).all()
    assert_array_equal(law.cdf([[-np.inf, np.inf]]), [[0, 1]] * 50)


@without("conformal")  # which rounds up; tests/conformal has its exact coverage
def test_intervals_cover_what_was_asked(model):
    covered = []
    for seed in range(40):
        X, y = noisy_line(1300, seed)
        law = model.fit(X[:300], y[:300]).predict_distribution(X[300:])
        covered.append([fr.metrics.coverage(y[300:], law.interval(c)) for c in (0.5, 0.8, 0.9)])
    half, *usual = np.mean(covered, axis=0)
    assert half == pytest.approx(0.5, abs=0.025)  # per-quantile covers 48% from 300 rows
    assert_allclose(usual, [0.8, 0.9], atol=0.015)


def test_extreme_level_stays_near_the_truth(model):
    rng = np.random.default_rng(0)
    X = rng.random((500, 1))
    model.fit(X, 100 * X[:, 0] + rng.normal(size=500))
    assert model.predict_quantiles([[0.1]], 0.99)[0, 0] == pytest.approx(12.3, abs=3)


def test_one_level_is_what_predict_and_score_use(model):
    X, y = noisy_line(300)
    model = configure(model, "quantiles", 0.9).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_quantiles(X, 0.9)[:, 0])
    assert model.score(X, y) == pytest.approx(d2_pinball_score(y, model.predict(X), alpha=0.9))


def test_works_in_a_pipeline_and_a_search(model):
    X, y = noisy_line(300)
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {"standardscaler__with_mean": [True, False]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.1
    assert_array_equal(fr.predict_distribution(search, X).quantile(0.5), search.predict(X))
    assert fr.evaluate(search.best_estimator_, X, y).coverage.n_rows == 300


def test_pickles_with_its_distribution(model):
    X, y = mixed_table()
    law = model.fit(X, y).predict_distribution(X)
    expected = law.interval(0.8, slowest_kind(model))
    assert_array_equal(pickle.loads(pickle.dumps(law)).interval(0.8, slowest_kind(model)), expected)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_interval(X, 0.8, slowest_kind(model)), expected)


def test_saves_and_loads(model, tmp_path):
    X, y = mixed_table()
    if "transformation" in model.get_params():
        model.set_params(transformation="log")
    fr.save(model.fit(X, y, 1 + X["size"]), tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict_quantiles(X), model.predict_quantiles(X))
    assert_array_equal(*(m.predict_interval(X, kind=slowest_kind(model)) for m in (loaded, model)))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, lambda X: X.to_numpy()])
def test_the_container_does_not_matter(model, convert):
    X, y = mixed_table()
    expected = model.fit(X, y).predict_quantiles(X)
    assert_allclose(model.predict_quantiles(convert(X)), expected)
    assert_allclose(model.fit(convert(X), pl.Series(y)).predict_quantiles(X), expected)


def test_strings_booleans_and_dates_are_used(model):
    X, y = mixed_table()
    homes = pd.DataFrame(
        {
            "size": 0.5,
            "town": ["a", "b", "a", "a"],
            "garden": [False, False, True, False],
            "sold": [datetime.date(2020, 6, 1)] * 3 + [datetime.date(2022, 5, 1)],
        }
    )
    base, *others = model.fit(X, y).predict(homes)
    assert_allclose(np.array(others) - base, [10, 3, 3.5], atol=1.2)


def test_columns_and_categories_match_by_label(model):
    X, y = mixed_table()
    expected = model.fit(X, y).predict(X)[X.town == "b"]
    only_b = X[X.town == "b"].iloc[:, ::-1].assign(extra=1)
    only_b["town"] = pd.Categorical(only_b.town, categories=["z", "b"])
    assert_allclose(model.predict(only_b), expected)
    unseen = model.predict(only_b.assign(town="z"))
    assert ((unseen > y.min()) & (unseen < y.max())).all()


@without("transformed")  # whose purpose is to depend on the scale
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1e200, 0), (1, 1e9)])
def test_units_and_offset_of_y_do_not_matter(model, factor, offset):
    X, y = noisy_line(300)
    expected = model.fit(X, y).predict_quantiles(X, DECILES)
    moved = model.fit(X, y * factor + offset).predict_quantiles(X, DECILES)
    assert_allclose((moved - offset) / factor, expected, atol=1e-5)


def test_only_the_proportions_of_weights_matter(model):
    X, y = noisy_line(300)
    weights = np.random.default_rng(1).exponential(size=300)
    expected = model.fit(X, y, weights).predict_quantiles(X)
    for factor in (1e-200, 7, 1e200):
        assert_allclose(model.fit(X, y, weights * factor).predict_quantiles(X), expected)
    assert_allclose(model.fit(X, y, np.full(300, 3)).predict(X), model.fit(X, y).predict(X))


def test_weight_zero_deletes_the_row(model):
    X, y = mixed_table()
    kept = (X.town != "c") & (X["size"] > 0.1)
    expected = model.fit(X[kept], y[kept]).predict_quantiles(X)
    assert_allclose(model.fit(X, y.where(kept), kept).predict_quantiles(X), expected)


@without(*BASELINES)
def test_weights_shape_the_distribution(model):
    model.fit(np.ones((200, 1)), np.repeat([0.0, 10.0], 100), np.repeat([1, 9], 100))
    assert_allclose(model.predict_quantiles([[1]], [0.05, 0.3]), [[0, 10]], atol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
@without(*BASELINES)
def test_ties_keep_their_atoms(model, sign):
    X = np.repeat([[0], [1]], [700, 300], axis=0)
    y = sign * np.append(np.zeros(700), np.random.default_rng(0).uniform(-20, -10, 300))
    model.fit(X, y)
    assert_array_equal(model.predict_quantiles([[0]], [0.05, 0.5, 0.95]), [[0, 0, 0]])
    spread = np.sort(sign * model.predict_quantiles([[1]], [0.05, 0.5, 0.95])[0])
    assert_allclose(spread, np.quantile(sign * y[700:], [0.05, 0.5, 0.95]), atol=0.7)


@pytest.mark.filterwarnings("ignore:.*infinite bound")
@without("linear", "least-squares", "ridge")  # the classical estimators
def test_a_target_never_negative_is_never_predicted_so(model):
    X, y = noisy_line(300)
    lowest = model.fit(X, np.exp(y)).predict_quantiles(X, [1e-9, 0.02])
    assert lowest[lowest > -np.inf].min() >= 0


@without("gaussian-process")  # which has none, and would take long
def test_threads_change_nothing(model):
    X, y = noisy_line(5000)
    alone = configure(model, "n_jobs", 1).fit(X, y).predict_quantiles(X)
    model = configure(model, "n_jobs", 3).fit(X, y)
    with ThreadPoolExecutor(3) as pool:
        for answer in pool.map(model.predict_quantiles, [X] * 3):
            assert_array_equal(answer, alone)


@without("conformal")  # which answers these with infinite bounds
@pytest.mark.parametrize("n_rows", [1, 2, 3, 10])
def test_tiny_and_constant_data(model, n_rows):
    X, y = noisy_line(n_rows)
    assert np.isfinite(model.fit(X, y).predict_quantiles(X, DECILES)).all()
    assert_allclose(model.fit(X, np.full(n_rows, 4.2)).predict_quantiles(X, DECILES), 4.2)


X10, Y10 = noisy_line(10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X10[:0], Y10[:0]), "empty"),
        ((X10[:, :0], Y10), "empty"),
        ((X10, Y10[:9]), "9 values for 10 rows"),
        ((X10, np.append(Y10[:9], np.nan)), "nan at row 9"),
        ((X10, np.append(Y10[:9], np.inf)), "inf at row 9"),
        ((X10, np.ma.masked_equal(Y10, Y10[3])), "nan at row 3"),
        ((X10, ["high"] * 10), "y must hold numbers"),
        ((X10[:, 0], Y10), "Reshape"),
        ((np.where(X10 > 0.9, np.inf, X10), Y10), "Column 'x0' holds an infinity, at row 3"),
        ((X10, Y10, -np.ones(10)), "cannot be negative"),
        ((X10, Y10, np.zeros(10)), "zero"),
    ],
)
def test_bad_training_data_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_bad_questions_are_named(model):
    X, y = mixed_table()
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.fit(X, y)
    with pytest.raises(ValueError, match=r"no column 'town'\. Did you mean 'towns'"):
        model.predict(X.rename(columns={"town": "towns"}))
    with pytest.raises(ValueError, match="'size' must hold numbers"):
        model.predict(X.assign(size="big"))
    with pytest.raises(ValueError, match=r"got 50. For 50%, pass 0\.5"):
        model.predict_quantiles(X, [0.1, 50])
    for level in (0, 1, np.nan):
        with pytest.raises(ValueError, match="coverage must lie strictly between 0 and 1"):
            model.predict_interval(X, level)
