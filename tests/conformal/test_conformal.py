import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fractile as fr
from fractile.conformal import jackknife
from fractile.conformal.selection import select_from_shifted
from tests.helpers import forest, noisy_line

Conformal = fr.ConformalQuantileRegressor
METHODS = ["cqr", "cqr-tails", "scaled", "cps", "cv+", "oob"]


class Times(BaseEstimator):
    """Predicts a multiple of the first column, and needs no fit."""

    def __init__(self, factor):
        self.factor = factor

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.factor * np.asarray(X)[:, 0]

    def __sklearn_is_fitted__(self):
        return True


def fan(n_rows, seed=0):
    X, _ = noisy_line(n_rows, seed)
    return X, X[:, 1] + (0.2 + 2 * X[:, 0]) * np.random.default_rng([seed]).standard_t(5, n_rows)


@pytest.mark.parametrize(
    ("method", "coverage", "n_covered"),
    [
        ("cqr", 0.9, 27),
        ("cqr", 0.75, 23),
        ("scaled", 0.9, 27),
        ("cqr-tails", 0.9, 28),
        ("cps", 0.8, 24),
    ],
)
def test_with_a_useless_model_coverage_is_exactly_k_in_m_plus_one(method, coverage, n_covered):
    """Each of 30 rows in turn is the new one, which averages over all ways to exchange them."""
    X, y = noisy_line(30)
    model, covered = Conformal((Times(-1), Times(0.5)), method), 0
    for row in range(30):
        model.calibrate(np.delete(X, row, axis=0), np.delete(y, row))
        covered += fr.metrics.coverage(y[[row]], model.predict_interval(X[[row]], coverage))
    assert covered == n_covered


def test_ranks_round_up_to_infinity():
    model = Conformal(Times(0), allow_negative=True)
    for n_rows, expected in (9, 9), (19, 18):
        model.calibrate(np.ones((n_rows, 1)), np.arange(1, n_rows + 1))
        assert_array_equal(model.predict_interval([[1]]), [[-expected, expected]])
    model.calibrate(np.ones((8, 1)), np.arange(8))
    with pytest.warns(UserWarning, match="needs at least 9 calibration rows, and has 8"):
        assert_array_equal(model.predict_interval([[1]]), [[-np.inf, np.inf]])


@pytest.mark.parametrize("method", METHODS[:4])
def test_a_negative_correction_leaves_the_bounds_in_order(method):
    model = Conformal((Times(-1), Times(1)), method).calibrate(np.full((50, 1), 10), np.zeros(50))
    assert_allclose(model.predict_interval([[1]]), [[0, 0]], atol=1e-12)


@pytest.mark.parametrize("method", ["cqr", "cqr-tails"])
def test_split_bounds_equal_mapies(method):
    from mapie.regression import ConformalizedQuantileRegressor

    X, y = fan(1000)
    models = [
        QuantileRegressor(quantile=q, alpha=0).fit(X[:200], y[:200]) for q in (0.05, 0.95, 0.5)
    ]
    theirs = ConformalizedQuantileRegressor(models, 0.9, prefit=True).conformalize(
        X[200:699], y[200:699]
    )
    expected = theirs.predict_interval(X[699:], symmetric_correction=method == "cqr")[1][..., 0]
    ours = Conformal(models[:2], method).calibrate(X[200:699], y[200:699])
    assert_allclose(ours.predict_interval(X[699:]), expected, rtol=1e-12)


def test_our_own_model_is_corrected_at_each_coverages_levels():
    X, y = fan(900)
    inner = forest(calibrate=False).fit(X[:400], y[:400])
    model = Conformal(inner).calibrate(X[400:800], y[400:800])
    for coverage in 0.8, 0.95:
        lower, upper = inner.predict_interval(X[400:800], coverage).T
        scores = np.sort(np.maximum(lower - y[400:800], y[400:800] - upper))
        expected = (
            inner.predict_interval(X[800:], coverage)
            + np.array([-1, 1]) * scores[math.ceil(coverage * 401) - 1]
        )
        assert_allclose(model.predict_interval(X[800:], coverage), expected)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 3)), min_size=1), st.data())
def test_selection_equals_sorting(rows, data):
    scores, folds = np.array(rows).T
    shifts = np.random.default_rng(len(rows)).integers(-30, 30, (6, 4)) / 10
    rank = data.draw(st.integers(0, len(rows) - 1))
    found = select_from_shifted(scores / 10, folds, shifts, rank)
    assert_array_equal(found, np.sort(scores / 10 + shifts[:, folds])[:, rank])


def test_cv_plus_equals_mapies():
    from mapie.regression import CrossConformalRegressor

    X, y = fan(600)
    theirs = CrossConformalRegressor(LinearRegression(), 0.9, cv=KFold(7)).fit_conformalize(
        X[:499], y[:499]
    )
    ours = Conformal(LinearRegression(), "cv+", cv=KFold(7)).fit(X[:499], y[:499])
    assert_allclose(ours.predict_interval(X[499:]), theirs.predict_interval(X[499:])[1][..., 0])


def test_cv_plus_on_100000_by_100000_takes_little_memory_in_blocks_or_not():
    X, y = noisy_line(200_000)
    tracemalloc.start()
    model = Conformal(LinearRegression(), "cv+", random_state=0).fit(X[::2], y[::2])
    intervals = model.predict_interval(X[1::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert fr.metrics.coverage(y[1::2], intervals) == pytest.approx(0.9, abs=0.005)
    assert_allclose(model.predict_interval(X[1:15:2]), intervals[:7], rtol=1e-12)


def test_the_jackknife_equals_a_loop_over_rows_for_any_block_size(monkeypatch):
    X, y = fan(70)
    model = Conformal(forest(30, min_samples_leaf=4), "oob", random_state=0).fit(X[:60], y[:60])
    grown = model.bands_[0][0].model.forest_

    def band(point, trees):
        leaves = jackknife.ForestDistribution.for_new_rows(grown, point[None], 1)._leaves(slice(1))
        values = [grown.rows.y[grown.members[t, leaves[t, 0, 1] : leaves[t, 0, 2]]] for t in trees]
        mean = np.mean([v.mean() for v in values])
        deviation = np.sqrt(np.mean([np.mean((v - mean) ** 2) for v in values]))
        return mean + np.array([-1, 1]) * stats.norm.ppf(0.95) * deviation

    ends = []
    for point, outcome in zip(X[:60], y[:60], strict=True):
        is_in_bag = np.unpackbits(grown.in_bag, axis=1, bitorder="little")[
            :, np.sum(y[:60] < outcome)
        ]
        lower, upper = band(point, trees := np.flatnonzero(is_in_bag == 0))
        ends.append(band(X[65], trees) + np.array([-1, 1]) * max(lower - outcome, outcome - upper))
    ends = np.sort(ends, axis=0)
    for cells in (10**6, 1):
        monkeypatch.setattr(jackknife, "_BLOCK_CELLS", cells)
        assert_allclose(model.predict_interval(X[60:])[5], [ends[5, 0], ends[54, 1]])


@pytest.mark.parametrize("method", METHODS)
def test_one_fit_serves_every_coverage_and_can_be_saved(method, tmp_path):
    X, y = fan(9000)
    model = Conformal(
        forest(40, min_samples_leaf=15, calibrate=False),
        method,
        cv=5,
        calibration_size=0.5,
        random_state=0,
    )
    law = model.fit(X[:4000], y[:4000]).predict_distribution(X[4000:])
    for coverage in 0.6, 0.873, 0.99:
        covered = fr.metrics.coverage(y[4000:], law.interval(coverage))
        assert covered == pytest.approx(coverage, abs=0.03 if coverage < 0.9 else 0.008)
    few = law[:200]
    assert (np.diff(few.quantile(np.linspace(0.01, 0.99, 30))) >= 0).all()
    assert np.isfinite(few.sample(50, 0)).all()
    assert few.mean().mean() == pytest.approx(0.5, abs=0.15)
    assert fr.evaluate(model, X[-200:], y[-200:]).crps < 1

    fr.save(model, tmp_path / "model")
    assert_array_equal(fr.load(tmp_path / "model").predict_interval(X[4000:4200]), few.interval())


def test_the_predictive_system_is_uniform_even_for_a_bad_forest():
    bad, found = forest(2, min_samples_leaf=1, calibrate=False).fit(*fan(40)), []
    for seed in range(1, 601):
        X, y = fan(61, seed)
        model = Conformal(bad, "cps", allow_negative=True).calibrate(X[1:], y[1:])
        found.append(model.predict_distribution(X[:1]).cdf(y[0])[0])
    assert stats.kstest(found, "uniform").pvalue > 0.05


@pytest.mark.parametrize("method", ["cqr", "cps", "cv+"])
def test_each_group_is_covered(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(["calm", "wild"], 12_000, p=[0.8, 0.2])})
    y = np.where(X.town == "wild", 10, 1) * rng.normal(size=12_000)
    model = Conformal(DummyRegressor(), method, random_state=0)
    for by, expected in (None, 0.54), ("town", 0.9):
        result = fr.evaluate(
            model.set_params(by=by).fit(X[:8000], y[:8000]), X[8000:], y[8000:], by="town"
        )
        assert result.by_column["town"].groups["wild"].observed == pytest.approx(
            expected, abs=0.045
        )
    with pytest.warns(UserWarning, match=r"1 of 2 rows .* where town is missing or new.* has 0"):
        assert_array_equal(
            np.isinf(model.predict_interval(pd.DataFrame({"town": ["calm", "new"]}))),
            [[0, 0], [1, 1]],
        )


def test_likelihood_ratios_restore_coverage_after_a_shift():
    X, y = fan(30_000)
    moved = np.random.default_rng(1).random(20_000) < X[10_000:, 0] ** 4
    model = Conformal(LinearRegression(), calibration_size=0.8, random_state=0)
    for ratio, expected in (None, 0.77), (lambda X: 5 * X[:, 0] ** 4, 0.9):
        model.set_params(likelihood_ratio=ratio).fit(X[:10_000], y[:10_000])
        covered = fr.metrics.coverage(y[10_000:][moved], model.predict_interval(X[10_000:][moved]))
        assert covered == pytest.approx(expected, abs=0.025)


def test_a_fitted_model_is_used_as_it_is_and_a_fit_can_be_recalibrated(ames, ames_forest, tmp_path):
    X, y = ames
    model = Conformal(ames_forest).calibrate(X[1::4].iloc[:, ::-1], y[1::4])
    assert_array_equal(model.predict(X), ames_forest.predict(X))
    fr.save(model, tmp_path / "model")
    assert_array_equal(fr.load(tmp_path / "model").predict_interval(X), model.predict_interval(X))

    X, y = noisy_line(2000)
    model = Conformal(make_pipeline(StandardScaler(), fr.LinearQuantileRegressor([0.05, 0.95])))
    before = fr.metrics.width(model.fit(X[:1000], y[:1000]).predict_interval(X))
    assert (
        fr.metrics.width(model.calibrate(X[1000:], y[1000:] + 5).predict_interval(X)) > before + 8
    )


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (Conformal(LinearRegression(), "oob"), TypeError, "needs a ForestQuantileRegressor"),
        (Conformal(LinearRegression(), "scaled"), ValueError, "needs a model with a width"),
        (Conformal(method="cv+", likelihood_ratio=len), ValueError, "no weighted guarantee"),
        (Conformal([Times(1)] * 4), ValueError, r"\(lower, upper\)"),
        (Conformal(by="town"), ValueError, "no column 'town'"),
        (Conformal(calibration_size=50), ValueError, "leaves none of 50 rows"),
    ],
)
def test_what_cannot_work_is_named(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(*noisy_line(50))


def test_no_more_is_claimed_than_is_guaranteed():
    X, y = noisy_line(50)
    with pytest.raises(NotFittedError, match="takes a fitted LinearRegression"):
        Conformal(LinearRegression()).calibrate(X, y)
    with pytest.raises(ValueError, match="equal-tailed intervals only"):
        Conformal(Times(1)).calibrate(X, y).predict_interval(X, kind="shortest")
