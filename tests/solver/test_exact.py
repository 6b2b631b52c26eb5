import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fractile.solver import exact, finish
from fractile.solver.fitting import Data, pose, solve_levels
from fractile.solver.problem import SolverError
from tests.solver.oracle import highs_loss, summed_loss, with_ones

COLUMNS = {
    "normal": lambda rng, n, X: rng.normal(size=n),
    "cauchy": lambda rng, n, X: rng.standard_cauchy(n),
    "dummy": lambda rng, n, X: rng.random(n) < 0.5,
    "rare": lambda rng, n, X: np.isin(np.arange(n), rng.integers(n, size=rng.integers(1, 4))),
    "small integers": lambda rng, n, X: rng.integers(0, 4, n),
    "trend": lambda rng, n, X: np.arange(n) / n,
    "constant": lambda rng, n, X: np.full(n, rng.integers(0, 2)),
    "collinear": lambda rng, n, X: X.sum(axis=1),
    "lever": lambda rng, n, X: rng.normal(size=n) * np.where(np.arange(n) == n // 2, 1e4, 1),
}
TARGETS = {
    "heavy tails": lambda rng, signal: signal + rng.standard_t(1.5, len(signal)),
    "rounded": lambda rng, signal: (signal + rng.normal(size=len(signal))).round(),
    "mostly zero": lambda rng, signal: np.abs(signal) * (rng.random(len(signal)) < 0.3),
    "binary": lambda rng, signal: 1.0 * (signal > rng.normal(size=len(signal))),
    "exact": lambda rng, signal: signal,
    "exact but for a few": lambda rng, signal: signal + 9 * (rng.random(len(signal)) < 0.05),
    "fanning out": lambda rng, signal: np.exp(signal.clip(-4, 4)) * rng.normal(size=len(signal)),
}


@st.composite
def problems(draw, sizes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(sizes)
    X = np.empty((n_rows, 0))
    for kind in draw(st.lists(st.sampled_from(sorted(COLUMNS)), max_size=9)):
        X = np.column_stack([X, COLUMNS[kind](rng, n_rows, X)])
    y = TARGETS[draw(st.sampled_from(sorted(TARGETS)))](rng, X @ rng.integers(-2, 3, X.shape[1]))
    if draw(st.booleans()):
        X, y = X[np.argsort(y)], np.sort(y)
    weights = draw(
        st.sampled_from([None, rng.integers(1, 4, n_rows) * 1.0, rng.lognormal(0, 2, n_rows)])
    )
    level = draw(st.sampled_from([0.001, 0.02, 0.25, 0.5, 0.5, 0.7, 0.9, 0.99]))
    return Data(X, y, weights, draw(st.booleans()) or not X.any(), 2), level


def fit(data, level):
    problem = pose(data).at_level(level)
    solution = exact.solve(problem)
    return problem.original(solution.coefficients)[0], solution, problem


@settings(max_examples=400)
@given(problems(st.integers(1, 60) | st.integers(1001, 2500)))
def test_loss_equals_highs_optimum(drawn):
    data, level = drawn
    coefficients, solution, _ = fit(data, level)
    weights = 1.0 if data.weights is None else data.weights
    best = highs_loss(with_ones(data.X) if data.intercept else data.X, data.y, level, weights)
    loss = summed_loss(data.y - with_ones(data.X) @ coefficients, level, weights)
    rounding = 1e-11 * np.sum(weights * np.abs(data.y))
    assert loss == pytest.approx(best, rel=1e-9, abs=rounding)
    assert solution.loss == pytest.approx(loss, rel=1e-9, abs=rounding)


@given(problems(st.integers(1, 300)))
def test_a_grid_of_levels_solved_in_turn_has_each_levels_optimum(drawn):
    data, levels = drawn[0], np.arange(1, 12) / 12
    problem, weights = pose(data), 1.0 if data.weights is None else data.weights
    for level, found in zip(levels, solve_levels(problem, levels), strict=True):
        residuals = data.y - with_ones(data.X) @ problem.original(found.coefficients)[0]
        best = highs_loss(with_ones(data.X) if data.intercept else data.X, data.y, level, weights)
        rounding = 1e-11 * np.sum(weights * np.abs(data.y))
        assert summed_loss(residuals, level, weights) == pytest.approx(best, rel=1e-9, abs=rounding)


@settings(max_examples=150)
@given(problems(st.integers(20_000, 80_000)))
def test_duals_prove_large_fits_optimal(drawn):
    """Feasible duals bound the loss from below, however they were found."""
    data, level = drawn
    coefficients, solution, problem = fit(data, level)
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    duals, rows = solution.duals(problem)[0], with_ones(data.X)
    assert ((level - 1) * weights <= duals).all()
    assert (duals <= level * weights).all()
    balance = (duals @ rows)[1 - data.intercept :]
    assert (np.abs(balance) <= 1e-11 * (weights @ np.abs(rows))[1 - data.intercept :]).all()
    loss = summed_loss(data.y - rows @ coefficients, level, weights)
    assert loss == pytest.approx(duals @ data.y, rel=1e-9, abs=1e-11 * weights @ np.abs(data.y))


def tall(n_rows=150_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8))
    return Data(X, X.sum(axis=1) + rng.standard_t(3, n_rows), None, True, 1)


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, scipy.sparse.csr_array, lambda X: np.repeat(X, 2, axis=1)[:, ::2]],
)
def test_layout_and_threads_change_nothing(arrange):
    data = tall()
    expected = fit(data, 0.9)[0]
    assert_array_equal(fit(data._replace(n_jobs=3), 0.9)[0], expected)
    assert_allclose(fit(data._replace(X=arrange(data.X)), 0.9)[0], expected, rtol=1e-12)


@pytest.mark.parametrize("kind", sorted(TARGETS))
def test_few_rows_reach_the_simplex(kind):
    data, rng = tall(), np.random.default_rng(1)
    X = np.column_stack([data.X, COLUMNS["rare"](rng, len(data.y), None)])
    y = TARGETS[kind](rng, X[:, 0])
    order = np.argsort(y)
    assert len(fit(data._replace(X=X[order], y=y[order]), 0.6)[1].band) < len(y) / 20


def test_a_bad_start_costs_only_time():
    problem = pose(tall(20_000))
    expected = exact.solve(problem).coefficients
    assert_allclose(exact.solve(problem, np.full(9, 1e6)).coefficients, expected, rtol=1e-12)


def test_a_fit_that_is_not_optimal_is_never_returned(monkeypatch):
    def slightly_off(*arguments):
        found = solve_band(*arguments)
        return found._replace(coefficients=found.coefficients + 1e-6)

    solve_band = finish.solve_band
    monkeypatch.setattr(finish, "solve_band", slightly_off)
    with pytest.raises(SolverError, match="could not be proved optimal"):
        fit(tall(3000), 0.5)
