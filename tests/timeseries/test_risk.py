import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fractile as fr
from fractile.timeseries import CAViaR, backtest_var
from tests.helpers import Shifted

Z = stats.norm.ppf(0.05)


def garch(n_steps, seed=0):
    """Returns, and their true standard deviations."""
    shocks, variances = np.random.default_rng(seed).normal(size=n_steps), np.ones(n_steps)
    for t in range(1, n_steps):
        variances[t] = 0.05 + (0.1 * shocks[t - 1] ** 2 + 0.85) * variances[t - 1]
    return shocks * np.sqrt(variances), np.sqrt(variances)


@pytest.mark.parametrize(
    ("n_hits", "statistic", "p_value"),
    [(0, 5.0252, 0.0250), (5, 1.9568, 0.1619), (7, 5.4970, 0.0190)],
)
def test_kupiec_gives_the_published_values(n_hits, statistic, p_value):
    result = backtest_var(np.where(np.arange(250) < n_hits, -2, 0), np.full(250, -1), 0.01)
    assert (result.kupiec.statistic, result.kupiec.p_value) == pytest.approx(
        (statistic, p_value), abs=1e-4
    )
    assert f"{n_hits} of 250 returns" in repr(result)


def test_independence_is_the_g_test_of_consecutive_hits():
    y, _ = garch(3000)
    hits = y < -1.5
    counts = stats.contingency.crosstab(hits[:-1], hits[1:]).count
    expected = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    assert backtest_var(y, np.full(3000, -1.5), 0.05).independence.p_value == pytest.approx(
        expected.pvalue
    )


def test_true_quantiles_pass_and_a_constant_fails():
    rejected = []
    for seed in range(300):
        y, deviations = garch(1500, seed)
        result = backtest_var(y, Z * deviations, 0.05)
        rejected.append(
            [
                t.p_value < 0.05
                for t in (result.kupiec, result.christoffersen, result.dynamic_quantile)
            ]
        )
    assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.03)
    y, _ = garch(10_000)
    assert (
        backtest_var(y, np.full(10_000, np.quantile(y, 0.05)), 0.05).dynamic_quantile.p_value < 1e-4
    )


def test_a_wrong_sign_or_level_is_named():
    y, deviations = garch(500)
    for quantiles, level in (-Z * deviations, 0.05), (Z * deviations, 0.95):
        with pytest.raises(ValueError, match="pass its negative"):
            backtest_var(y, quantiles, level)


def test_indirect_garch_recovers_the_truth():
    y, deviations = garch(12_000)
    model = CAViaR(0.05, "indirect-garch", random_state=0).fit(y[:10_000])
    assert_allclose(model.coef_, [0.05 * Z**2, 0.85, 0.1 * Z**2], atol=0.06)
    assert model.loss_ <= fr.metrics.pinball(y[:10_000], Z * deviations[:10_000], 0.05) + 1e-4
    truth = -stats.norm.pdf(Z) / 0.05 * deviations[10_000:]
    assert_allclose(model.expected_shortfall(y[10_000:]), truth, rtol=0.1)


RECURSIONS = {
    "symmetric": lambda b, q, y, sd: b[0] + b[1] * q + b[2] * abs(y),
    "asymmetric": lambda b, q, y, sd: b[0] + b[1] * q + b[2] * max(y, 0) + b[3] * max(-y, 0),
    "indirect-garch": lambda b, q, y, sd: -np.sqrt(b[0] + b[1] * q**2 + b[2] * y**2),
    "adaptive": lambda b, q, y, sd: q + b[0] * (1 / (1 + np.exp(10 * (y - q) / sd)) - 0.05),
}


@pytest.mark.parametrize("recursion", RECURSIONS)
def test_each_recursion_is_as_documented_in_any_unit(recursion, tmp_path):
    y = garch(5000)[0] / 128
    model = CAViaR(0.05, recursion, random_state=0).fit(y[:3000])
    path = [model.forecast()]
    for value in y[3000:]:
        path.append(RECURSIONS[recursion](model.coef_, path[-1], value, y[:3000].std()))
    assert_allclose([*model.predict(y[3000:]), model.forecast(y[3000:])], path)
    assert fr.metrics.hit_rate(y[3000:], path[:-1]) == pytest.approx(0.05, abs=0.012)

    fr.save(model, tmp_path / "model")
    assert fr.load(tmp_path / "model").forecast() == path[0]
    assert_array_equal(model.fit(128 * y[:3000]).forecast(), 128 * path[0])


def test_expected_shortfall_of_any_distribution():
    law, beyond = Shifted([0, 1]), stats.norm.pdf(Z) / 0.05
    assert_allclose(law.expected_shortfall(0.05), [-beyond, 1 - beyond], atol=1e-4)
    assert_allclose(law.expected_shortfall(0.95), [beyond, 1 + beyond], atol=1e-4)
