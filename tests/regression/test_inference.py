"""Errors and tests against simulations with a known truth, and where they must not be given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import fractile as fr
from tests.solver.oracle import input_b

B = pd.DataFrame(dict(zip("xy", input_b(), strict=True)))


def fanning(seed, n_rows=500, fan=1):
    """The slope at level t is 1 + fan * z_t."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, n_rows)
    return pd.DataFrame({"x": x, "y": 1 + x + (1 + fan * x) * rng.normal(size=n_rows)})


def covers(table, truth):
    return ((table.conf_low <= truth) & (truth <= table.conf_high)).to_numpy()


def test_default_intervals_bands_and_tests_hold_their_level():
    levels = np.array([0.1, 0.5, 0.9])
    truth, results = np.repeat(1 + norm.ppf(levels), 2), []
    for seed in range(1000):
        fit = fr.quantreg("y ~ x", fanning(seed), levels)
        joint = fit.wald_test(np.eye(6)[1::2], truth[1::2]).p_value > 0.05
        results.append(
            [*covers(fit.tidy(), truth), covers(fit.uniform_bands(), truth)[1::2].all(), joint]
        )
    rates = np.mean(results, axis=0)
    assert ((rates[:6] >= 0.93) & (rates[:6] <= 0.97)).all(), rates
    assert_allclose(rates[6:], 0.95, atol=0.03)


def test_default_error_is_right_under_unequal_variance():
    y = np.append(
        norm.ppf((np.arange(901) + 0.5) / 901), 10 * norm.ppf((np.arange(101) + 0.5) / 101)
    )
    fit = fr.quantreg("y ~ group", {"y": y, "group": np.arange(1002) > 900})
    assert fit.tidy().std_error[1] == pytest.approx(1.25, rel=0.05)


@pytest.mark.parametrize("se", ["boot", "weighted-boot"])
def test_bootstrap_agrees_with_the_sandwich_across_levels(se):
    def mean_covariance(**options):
        fits = [
            fr.quantreg("y ~ x", fanning(seed, 3000), [0.3, 0.6], **options) for seed in range(30)
        ]
        return np.mean([fit.covariance for fit in fits], axis=0)

    analytic, resampled = mean_covariance(), mean_covariance(se=se, n_boot=100, random_state=0)
    scales = np.sqrt(np.outer(analytic.diagonal(), analytic.diagonal()))
    assert_allclose(resampled / scales, analytic / scales, atol=0.2)


def test_bootstrap_follows_its_seed_whatever_the_threads():
    data = fanning(0, 160_000)
    one, two = (
        fr.quantreg("y ~ x", data, se="boot", n_boot=6, random_state=1, n_jobs=n) for n in (1, 2)
    )
    assert one.tidy().equals(two.tidy())


@pytest.mark.parametrize("se", ["nid", "ker", "boot", "weighted-boot"])
def test_clustered_errors_match_the_spread_of_estimates(se):
    def fit(seed, **options):
        rng, firm = np.random.default_rng(seed), np.repeat(np.arange(80), 10)
        x, noise = rng.normal(size=(2, 80))[:, firm] + 0.5 * rng.normal(size=(2, 800))
        return (
            fr.quantreg("y ~ x", {"x": x, "y": x + noise, "firm": firm}, **options).tidy().iloc[1]
        )

    truth = np.std([fit(seed).estimate for seed in range(200)])
    errors = [fit(s, se=se, cluster="firm", n_boot=50, random_state=0).std_error for s in range(20)]
    # R's wide kernel, which "ker" reproduces, flattens the density's peak and so errs large.
    assert 0.85 < np.mean(errors) / truth < (1.35 if se == "ker" else 1.15)
    assert fit(0).std_error < 0.6 * truth


@pytest.mark.parametrize("se", ["nid", "ker", "iid", "rank"])
def test_frequencies_equal_repeated_rows(se):
    data = fanning(0, 60).assign(count=np.arange(60) % 4)
    weighted = fr.quantreg("y ~ x", data, 0.4, weights="count", weight_type="frequency", se=se)
    repeated = fr.quantreg("y ~ x", data.loc[data.index.repeat(data["count"])], 0.4, se=se)
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy())
    assert_allclose([weighted.aic, weighted.r1], [repeated.aic, repeated.r1])


@pytest.mark.parametrize("se", ["nid", "iid", "boot", "rank"])
def test_sampling_weights_ignore_their_scale_and_cover(se):
    def fit(seed, factor=1):
        weights = factor * np.random.default_rng([1, seed]).exponential(size=300)
        data = fanning(seed, 300, fan=0)
        return fr.quantreg("y ~ x", data, weights=weights, se=se, n_boot=30, random_state=0).tidy()

    pd.testing.assert_frame_equal(fit(0), fit(0, factor=1000))
    assert np.mean([covers(fit(seed), 1) for seed in range(100)]) == pytest.approx(0.95, abs=0.045)


def test_wald_and_equal_slopes():
    fit = fr.quantreg("y ~ x", fanning(0), [0.25, 0.75])
    assert fit.wald_test("x = 0", quantile=0.25).p_value == pytest.approx(fit.tidy().p_value[1])
    assert fit.wald_test("x = 1, 2 * x = 2").degrees_of_freedom == 2
    assert fit.wald_test([0, 1, 0, -1]).statistic == pytest.approx(
        fit.equal_slopes_test("x").statistic
    )
    assert fit.equal_slopes_test().p_value < 0.001
    assert fit.wald_test("x", 1).statistic == fit.wald_test("x = 1").statistic
    with pytest.raises(ValueError, match="contradict"):
        fit.wald_test("x = 0.9, x = 1.1")
    with pytest.raises(ValueError, match="restrictions on 'Intercept', 'x'"):
        fit.wald_test("z = 0")


def test_fluctuation_tests_hold_their_level_and_see_a_break():
    late, rates = np.arange(200) >= 100, []
    for rise in (0, 1):
        rejected = []
        for seed in range(300):
            data = fanning(seed, 200, fan=0)
            fit = fr.quantreg("y ~ x", data.assign(y=data.y + rise * late * data.x))
            rejected.append(
                [fit.fluctuation_test().p_value < 0.05, fit.subset_test(late).p_value < 0.05]
            )
        rates.append(np.mean(rejected, axis=0))
    assert_allclose(rates[0], 0.045, atol=0.03)
    assert (rates[1] > 0.9).all()


def test_fluctuation_statistic_by_its_formula_in_a_columns_order():
    data = fanning(0, 200).assign(day=np.arange(200))
    fit = fr.quantreg("y ~ x", data.sample(frac=1, random_state=0), 0.3)
    X = np.column_stack([np.ones(200), data.x])
    sums = np.cumsum(X * (0.3 - (data.y.to_numpy() - X @ fit.estimates[0] < 1e-9))[:, None], axis=0)
    bridge = sums - np.outer(np.arange(1, 201) / 200, sums[-1])
    expected = np.abs(np.linalg.solve(np.linalg.cholesky(X.T @ X), bridge.T)).max() / 0.21**0.5
    assert fit.fluctuation_test("day").statistic == pytest.approx(expected)


@pytest.mark.parametrize("se", ["nid", "ker", "iid", "boot", "rank"])
@pytest.mark.parametrize(("y", "expected"), [(3 + 2 * B.x, [3, 2]), (5, [5, 0])])
def test_a_perfect_fit_has_no_errors(y, expected, se):
    with pytest.warns(UserWarning, match="perfect, so inference is degenerate"):
        fit = fr.quantreg("y ~ x", B.assign(y=y), se=se, n_boot=5)
    assert fit.tidy().estimate.tolist() == expected
    assert fit.tidy()[["std_error", "conf_low"]].isna().all(axis=None)
    assert "degenerate" in str(fit.summary())


@pytest.mark.parametrize("se", ["nid", "ker", "iid"])
def test_ties_rule_out_density_based_errors(se):
    with pytest.warns(UserWarning, match="33 of 41 outcomes are tied.*do not apply"):
        fit = fr.quantreg("y ~ x", B.assign(y=B.x * (B.x % 5 == 0)), se=se)
    assert fit.tidy().estimate.tolist() == [0, 0]
    assert fit.tidy().std_error.isna().all()


def test_an_extreme_level_is_warned_of():
    with pytest.warns(UserWarning, match="under one of the 41 rows"):
        assert fr.quantreg("y ~ x", B, 0.02).tidy().std_error.notna().all()


@pytest.mark.parametrize("se", ["nid", "ker", "boot"])
def test_a_category_of_one_row_costs_only_its_own_error(se):
    with pytest.warns(UserWarning, match="very rare category"):
        fit = fr.quantreg(
            "y ~ x + alone", fanning(0).assign(alone=np.arange(500) == 7), se=se, n_boot=20
        )
    assert fit.tidy().std_error.isna().tolist() == [False, False, True]


def test_tests_and_bands_do_not_need_centred_columns():
    data = fanning(0).assign(year=lambda rows: 2000 + 10 * rows.x)
    centred, raw = (
        fr.quantreg(f"y ~ {v} + I({v}**2) + I({v}**3)", data, [0.25, 0.75]) for v in ("x", "year")
    )
    assert raw.equal_slopes_test().statistic == pytest.approx(
        centred.equal_slopes_test().statistic, 1e-4
    )
    assert_allclose(raw.predict(data).std_error, centred.predict(data).std_error, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:At level")
def test_stability_tests_hold_their_level_with_ties():
    rejected = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(
            {"y": rng.poisson(1, 400), "x": rng.random(400), "day": rng.integers(9, size=400)}
        )
        fit = fr.quantreg("y ~ x", data.sort_values("y"), 0.2)
        tests = fit.fluctuation_test("day"), fit.subset_test(data.sort_values("y").day < 4)
        rejected.append([test.p_value < 0.05 for test in tests])
    assert (np.mean(rejected, axis=0) < 0.11).all()
