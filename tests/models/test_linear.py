import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor

import fractile as fr
from fractile import LinearQuantileRegressor as Linear
from tests.solver.oracle import highs_loss, input_b, summed_loss, with_ones

x, y = input_b()
X = x[:, None]
EXACT = {
    0.25: (112 / 3, 17 / 12, 18971 / 48),
    0.5: (416 / 9, 43 / 18, 6481 / 12),
    0.9: (2491 / 29, 66 / 29, 51401 / 290),
}
seeds = st.integers(0, 2**32)
sizes = st.sampled_from([15, 80, 1500])


def line(model):
    return model.intercept_, *model.coef_, model.certificate_.loss[0]


def fanning(seed, n_rows, n_columns=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * rng.uniform(0.5, 20, n_columns) + 3
    y = X[:, 0] - X[:, 1] + X[:, 0] * rng.normal(size=n_rows)
    return (
        X,
        y.round() if seed % 3 == 0 else y,
        rng.exponential(size=n_rows) if seed % 2 else np.ones(n_rows),
    )


def total_loss(model, X, y, weights):
    residuals = y[:, None] - X @ model.coef_.T - model.intercept_
    return summed_loss(residuals, model.quantiles_, weights[:, None])


@pytest.mark.parametrize("factor", [1, 1e-10, 1e-8, 1e12])
@pytest.mark.parametrize("level", EXACT)
def test_known_fits_at_any_scale_of_y(level, factor):
    model = Linear(level).fit(X, y * factor)
    assert_allclose(line(model), np.multiply(EXACT[level], factor), rtol=1e-12)
    assert model.certificate_.is_unique
    assert model.certificate_.gap < 1e-12 * model.certificate_.loss


def test_coefficients_follow_the_order_asked():
    model = Linear([0.9, 0.25]).fit(X, y)
    assert_allclose(model.coef_, [[66 / 29], [17 / 12]])
    assert_allclose(model.predict_quantiles([[0]]), [model.intercept_])


def test_an_extreme_level_is_exact_and_warned_of():
    with pytest.warns(UserWarning, match="under one of the 41 rows is expected below"):
        assert_allclose(line(Linear(0.02).fit(X, y)), [379 / 19, 23 / 19, 19322 / 475])


@pytest.mark.parametrize(
    ("columns", "loss"),
    [
        (1.7e9 + 86400 * X, 6481 / 12),
        (1e-12 * X, 6481 / 12),
        (1e200 * X, 6481 / 12),
        ((300 * X) ** [1, 2, 3], 501.094140625),
        ((X + 1980) ** [1, 2, 3], 501.094140625),
    ],
)
def test_the_scale_of_a_column_does_not_matter(columns, loss):
    residuals = y - Linear(0.5).fit(columns, y).predict(columns)
    assert summed_loss(residuals, 0.5) == pytest.approx(loss, rel=1e-9)


def test_a_collinear_column_is_named():
    with pytest.warns(UserWarning, match="Not estimable.*'double'"):
        model = Linear(0.5).fit(pd.DataFrame({"x": x, "double": 2 * x}), y)
    assert model.redundant_ == ("double",)
    assert_allclose(line(model), [416 / 9, 43 / 18, 0, 6481 / 12])


def test_an_outlying_row_does_not_make_columns_look_collinear():
    columns, targets, _ = fanning(1, 200)
    columns[0, :2] = 1e12
    assert Linear(0.5).fit(columns, targets).redundant_ == ()


def test_perfect_fits_ties_and_a_flat_optimum():
    assert_array_equal(line(Linear(0.5).fit(X, 3 + 2 * x)), [3, 2, 0])
    assert_array_equal(line(Linear(0.5).fit(X, np.full(41, 5))), [5, 0, 0])
    assert_array_equal(line(Linear(0.5).fit(X, x * (x % 5 == 0))), [0, 0, 90])
    groups, values = np.repeat([[0], [1]], 4, axis=0), [1, 2, 3, 4, 11, 12, 15, 20]
    first, second = (Linear(0.5).fit(groups, values) for _ in range(2))
    assert line(first) == line(second)
    assert first.certificate_.loss == 8
    assert not first.certificate_.is_unique


def test_weights():
    model = Linear(0.5).fit(X, y, np.where(x <= 10, 5, 1))
    assert_allclose(line(model), [325 / 9, 28 / 9, 17261 / 18])


@pytest.mark.parametrize("n_groups", [200, 20_000])
def test_a_sparse_design_stays_sparse(n_groups):
    group = np.repeat(np.arange(n_groups), 3)
    indicators = scipy.sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    tracemalloc.start()
    model = Linear(0.5, fit_intercept=False).fit(indicators, group + np.tile([0, 1, 5], n_groups))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.coef_, np.arange(n_groups) + 1)
    assert model.certificate_.loss == pytest.approx(2.5 * n_groups)
    assert peak < 1000 * len(group) + 1e6


@pytest.mark.parametrize("n_towns", [4, 60, 300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_categories_become_dummies(n_towns, fit_intercept):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": pd.Categorical(np.arange(1500) % n_towns), "x": rng.random(1500)})
    targets = table.town.astype(int) + table.x + rng.normal(size=1500)
    model = Linear(0.7, fit_intercept=fit_intercept).fit(table, targets)
    assert len(model.terms_) == len(model.coef_) == n_towns + 1 - fit_intercept
    best = highs_loss(pd.get_dummies(table).to_numpy(float), targets, 0.7)
    assert summed_loss(targets - model.predict(table), 0.7) == pytest.approx(best, rel=1e-9)


def test_gaps_and_new_categories_have_the_average_effect(ames):
    homes, prices = ames
    model = Linear(0.5).fit(homes, prices)
    unknown = homes.assign(neighborhood="Atlantis", basement_area=np.nan)
    assert model.predict(unknown).mean() == pytest.approx(model.predict(homes).mean())


def test_the_default_grid_answers_any_level_with_the_exact_median():
    rng = np.random.default_rng(0)
    columns = rng.uniform(0, 2, (40_001, 1))
    targets = 1 + columns[:, 0] + (1 + columns[:, 0]) * rng.normal(size=len(columns))
    model, levels = Linear().fit(columns, targets), [0.001, 0.033, 0.5, 0.777, 0.999]
    assert_allclose(model.predict_quantiles([[1]], levels), [2 + 2 * norm.ppf(levels)], atol=0.4)
    assert_allclose(
        model.predict_distribution([[1]]).cdf(model.predict_quantiles([[1]], levels)), [levels]
    )
    assert_allclose(
        model.predict([[-9], [9]]), Linear(0.5).fit(columns, targets).predict([[-9], [9]])
    )


def test_a_list_of_levels_refuses_others_by_name():
    model = Linear([0.05, 0.5, 0.95]).fit(X, y)
    assert fr.evaluate(model, X, y).crps is None
    with pytest.raises(
        ValueError, match=r"\[0.05, 0.5, 0.95\] only, so it cannot give level 0.1\."
    ):
        model.predict_interval(X, 0.8)
    with pytest.raises(ValueError, match="cannot give probabilities"):
        model.predict_distribution(X).cdf(0)


def test_lines_that_cross_give_ordered_predictions():
    model = Linear([0.1, 0.9]).fit(X, (42 - x) * ((37 * x**2) % 101 - 50))
    lower, upper = model.coef_[:, 0] * 50 + model.intercept_
    assert lower > upper
    assert_allclose(model.predict_interval([[50]], 0.8), [[upper, lower]])


@given(seeds, sizes)
def test_constrained_fit_is_optimal(seed, n_rows):
    X, y, weights = fanning(seed, n_rows)
    rng = np.random.default_rng(seed)
    R = rng.integers(-1, 2, (3, 4)) * 1.0
    r = R @ rng.normal(size=4) - rng.integers(0, 2, 3)
    model = Linear([0.7], constraints=(R, r)).fit(X, y, weights)
    assert (R @ np.append(model.intercept_, model.coef_) >= r - 1e-9).all()
    best = highs_loss(with_ones(X), y, 0.7, weights, R, r)
    assert total_loss(model, X, y, weights) == pytest.approx(best, rel=1e-9)


@settings(max_examples=25)
@given(seeds, sizes)
def test_composite_fit_is_optimal(seed, n_rows):
    X, y, weights = fanning(seed, n_rows)
    levels = [0.25, 0.5, 0.8]
    model = Linear(levels, composite=True).fit(X, y, weights)
    assert (model.coef_ == model.coef_[0]).all()
    rows = np.hstack([np.repeat(np.eye(3), n_rows, axis=0), np.tile(X, (3, 1))])
    best = highs_loss(rows, np.tile(y, 3), np.repeat(levels, n_rows), np.tile(weights, 3))
    assert total_loss(model, X, y, weights) == pytest.approx(best, rel=1e-9)


@settings(max_examples=25)
@given(seeds, st.sampled_from([15, 80, 400]))
def test_non_crossing_fit_is_optimal(seed, n_rows):
    X, y, weights = fanning(seed, n_rows)
    levels, ones = [0.4, 0.5, 0.8], with_ones(X)
    model = Linear(levels, non_crossing=True).fit(X, y, weights)
    assert (np.diff(X @ model.coef_.T + model.intercept_) > -1e-8).all()
    R = np.kron([[-1, 1, 0], [0, -1, 1]], ones)
    stacked = np.tile(y, 3), np.repeat(levels, n_rows), np.tile(weights, 3)
    best = highs_loss(scipy.linalg.block_diag(ones, ones, ones), *stacked, R, np.zeros(len(R)))
    assert total_loss(model, X, y, weights) == pytest.approx(best, rel=1e-9)


@settings(max_examples=40)
@given(seeds, sizes, st.sampled_from([3, 60]), st.sampled_from([0.003, 0.05, 1]), st.booleans())
def test_lasso_equals_scikit_learns_on_standardised_columns(
    seed, n_rows, n_columns, penalty, sparse
):
    X, y, _ = fanning(seed, n_rows, n_columns)
    model = Linear(0.7, penalty=penalty).fit(scipy.sparse.csr_array(X) if sparse else X, y)
    other = QuantileRegressor(quantile=0.7, alpha=penalty).fit(X / X.std(axis=0), y)
    ours = summed_loss(y - model.predict(X), 0.7) / n_rows + penalty * abs(model.coef_) @ X.std(
        axis=0
    )
    theirs = summed_loss(y - other.predict(X / X.std(axis=0)), 0.7) / n_rows
    assert ours == pytest.approx(theirs + penalty * abs(other.coef_).sum(), rel=1e-9)
    assert not ((model.coef_ != 0) & (abs(model.coef_) < 1e-12)).any()


@pytest.mark.parametrize(("n_rows", "l1_ratio"), [(40, 0.5), (40, 0), (20_000, 0.5)])
def test_elastic_net_cannot_be_improved(n_rows, l1_ratio):
    X, y, _ = fanning(2, n_rows)
    spread = abs(y - np.median(y)).mean()

    def objective(b):
        slopes = b[1:] * X.std(axis=0)
        penalty = l1_ratio * abs(slopes).sum() + (1 - l1_ratio) * slopes @ slopes / (2 * spread)
        return summed_loss(y - with_ones(X) @ b, 0.7) / n_rows + 0.1 * penalty

    model = Linear(0.7, penalty=0.1, l1_ratio=l1_ratio).fit(X, y)
    found = np.append(model.intercept_, model.coef_)
    polished = minimize(
        objective, found, method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13}
    )
    assert objective(found) == pytest.approx(polished.fun, rel=1e-10)
    assert n_rows == 40 or model.coef_[2] == 0
    assert_allclose(model.fit(X, 1e-9 * y).coef_, 1e-9 * found[1:], rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [1, 0.8])
def test_cross_validation_finds_the_few_columns_that_matter(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 400))
    model = Linear(0.5, penalty="cv", l1_ratio=l1_ratio)
    model.fit(X, X[:, -3:] @ [2, -2, 2] + rng.normal(size=120))
    assert_allclose(model.coef_[-3:], [2, -2, 2], atol=0.8)
    assert np.count_nonzero(model.coef_) < 60


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_a_vanishing_penalty_gives_the_plain_fit(l1_ratio):
    assert_allclose(Linear(0.5, penalty=1e-8, l1_ratio=l1_ratio).fit(X, y).coef_, 43 / 18)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_a_penalised_path_through_tied_zeros(l1_ratio):
    X, y, _ = fanning(4, 300)
    model = Linear([0.1, 0.5, 0.9], penalty=0.01, l1_ratio=l1_ratio).fit(X, np.maximum(y - 15, 0))
    assert_allclose(model.coef_[0], 0, atol=1e-6)


def test_own_folds_count_rows_of_weight_zero():
    X, y, _ = fanning(1, 100)
    rows = np.arange(100)
    weighted = Linear(0.5, penalty="cv", cv=[(rows[:60], rows[60:])]).fit(X, y, rows >= 10)
    deleted = Linear(0.5, penalty="cv", cv=[(rows[:50], rows[50:90])]).fit(X[10:], y[10:])
    assert_allclose(weighted.coef_, deleted.coef_)


def test_restrictions_combine():
    X, y, _ = fanning(1, 3000)
    model = Linear(
        [0.45, 0.5], penalty="cv", l1_ratio=0.5, non_crossing=True, constraints=(np.eye(3), 0)
    )
    assert model.fit(X, y).coef_.min() > -1e-9
    assert (np.diff(X @ model.coef_.T + model.intercept_) > -1e-7).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"quantiles": 0}, "got 0"),
        ({"quantiles": 1}, "got 1"),
        ({"quantiles": 50}, "got 50"),
        ({"composite": True}, "needs its levels"),
        ({"quantiles": 0.5, "constraints": ([[1], [-1]], [1, 0])}, "contradict"),
        ({"constraints": ([[1, 2, 3]], [0])}, "each of the 1 terms"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        Linear(**parameters).fit(X, y)
    with pytest.raises(TypeError, match="'quantile'"):
        Linear(quantile=0.9)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_factor_of_many_levels_takes_the_short_way_to_the_same_loss(level, monkeypatch):
    rng = np.random.default_rng(0)
    firm, size = rng.integers(1200, size=5000), rng.random(5000)
    X, y = (
        pd.DataFrame({"firm": pd.Categorical(firm), "size": size}),
        firm % 7 + size + rng.normal(size=5000),
    )
    expected = Linear(level).fit(X, y).certificate_.loss
    sizes, linprog = [], scipy.optimize.linprog
    monkeypatch.setattr("fractile.solver.sparse._MANY_TERMS", 0)
    monkeypatch.setattr(
        "fractile.solver.sparse.linprog", lambda c, **k: sizes.append(len(c)) or linprog(c, **k)
    )
    assert summed_loss(y - Linear(level).fit(X, y).predict(X), level) == pytest.approx(
        expected, 1e-10
    )
    assert max(sizes) < 1500


@pytest.mark.parametrize("is_tied", [False, True])
def test_wide_designs_start_from_an_interior_point_and_reach_the_same_loss(is_tied, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 25)), rng.standard_t(3, 300)
    X, y = (X.round(), y.round()) if is_tied else (X, y)
    expected = Linear(0.8).fit(X, y).certificate_.loss
    monkeypatch.setattr("fractile.solver.band._WIDE", 0)
    assert summed_loss(y - Linear(0.8).fit(X, y).predict(X), 0.8) == pytest.approx(expected, 1e-10)
