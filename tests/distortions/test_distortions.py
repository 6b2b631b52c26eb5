import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fractile as fr
from fractile.distortions import (
    Clayton,
    Distortion,
    Gaussian,
    Joint,
    OrderedPair,
    Records,
    fit_copula,
    fit_ordered_pairs,
    fit_records,
)

X, LEVELS = np.array([0.1, 1, 3]), np.array([0.05, 0.5, 0.9])


def clayton(u, v):
    return (u**-2 + v**-2 - 1) ** -0.5


def ordered(u, v):
    return np.where(v <= u, clayton(v, v), 2 * clayton(u, v) - clayton(u, u))


def test_closed_forms():
    later = X[:, None] - np.log1p(-LEVELS)
    pair = Joint(OrderedPair(), stats.expon(), stats.expon())
    assert_allclose(pair.predict_quantiles(X, LEVELS), later)
    assert_allclose(Records(stats.expon()).predict_quantiles(X + 100, LEVELS), later + 100)
    normal = Joint(Gaussian(0.6), stats.norm(), stats.norm()).predict_quantiles(X, LEVELS)
    assert_allclose(normal, 0.6 * X[:, None] + 0.8 * stats.norm.ppf(LEVELS))


@pytest.mark.parametrize(
    ("known", "function"), [(Clayton(2), clayton), (OrderedPair(Clayton(2)), ordered)]
)
def test_any_function_gives_the_same_curves(known, function):
    curves = [
        Joint(d, stats.expon(), stats.expon()).predict_quantiles(X, LEVELS)
        for d in (known, Distortion(function))
    ]
    assert_allclose(*curves, rtol=1e-6)


@given(
    st.sampled_from([Gaussian(-0.7), Clayton(3), OrderedPair(Gaussian(0.5)), None]),
    st.floats(0.05, 6),
    st.floats(0.01, 0.99),
)
def test_cdf_inverts_quantile(distortion, x, level):
    law = stats.gamma(2)
    predicted = (
        Joint(distortion, law, law) if distortion else Records(law, 2)
    ).predict_distribution([x])
    assert predicted.cdf(predicted.quantile(level)) == pytest.approx(level, abs=1e-7)
    assert predicted.cdf([-1, np.inf]).tolist() == [0, 1]


def test_fitted_curves_hit_their_levels():
    rng = np.random.default_rng(0)
    shares = (1 + rng.exponential(size=(2, 6000)) / rng.gamma(0.5, size=6000)) ** -0.5  # Clayton(2)
    a, b = stats.weibull_min(1.5, scale=3).ppf(shares)
    low, high = np.sort([a, b], axis=0)
    joint = fit_copula(a, b, "clayton", stats.weibull_min, stats.weibull_min)
    pair = fit_ordered_pairs(low, high, "clayton", stats.weibull_min)
    assert_allclose([joint.distortion.theta, pair.distortion.copula.theta], 2, rtol=0.06)
    for model, x, y in (joint, a, b), (pair, low, high):
        assert_allclose(
            fr.metrics.hit_rate(y, model.predict_quantiles(x, LEVELS)), LEVELS, atol=0.015
        )


def test_records_follow_a_simulation_and_their_own_likelihood():
    draws = np.random.default_rng(0).normal(size=(4000, 600))
    highs = [np.unique(np.maximum.accumulate(np.append(0, row)))[:3] for row in draws]
    second = np.array([row[2] if len(row) > 2 else 9 for row in highs])
    predicted = Records(stats.norm(), 2).predict_quantiles(0, LEVELS)
    assert_allclose(np.mean(second[:, None] <= predicted, axis=0), LEVELS, atol=0.02)
    assert fit_records([1, 0.5, 4, 2, 5, 12]).law.mean() == pytest.approx(12 / 4, rel=1e-4)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="positive dependence"):
        fit_copula([1, 2, 3, 4], [4, 2, 3, 1], "clayton")
    with pytest.raises(ValueError, match="lies outside its law"):
        Records(stats.expon()).predict([-1])
    with pytest.raises(ValueError, match="cannot identify"):
        fit_records([5, 1, 2], stats.norm)
