import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import fractile as fr
from tests.helpers import saved_and_loaded


def varying_effect(n_rows, seed=0, strength=1):
    """The effect of d at level t is 1 + t."""
    z, v, e, x = np.random.default_rng(seed).normal(size=(4, n_rows))
    u, d = 0.8 * v + 0.6 * e, 2 * ndtr(strength * z + v)
    return pd.DataFrame({"y": u + x + d * (1 + ndtr(u)), "d": d, "z": z, "x": x})


def constant_effect(n_rows, seed=0):
    z, x, v, e, w = np.random.default_rng(seed).normal(size=(5, n_rows))
    d = z + 0.5 * x + v
    return pd.DataFrame(
        {"y": 1 + x + d + 0.8 * v + 0.6 * e, "d": d, "z": z, "x": x, "w": w, "v": v}
    )


def test_the_inverse_method_finds_effects_that_vary(tmp_path):
    data = varying_effect(20_000)
    fit = fr.ivquantreg("y ~ x + [d ~ z]", data, [0.25, 0.75])
    assert isinstance(fit, fr.QuantileFit)
    assert_allclose(fit.coefficients.loc["d"], [1.25, 1.75], atol=0.08)
    assert fr.quantreg("y ~ x + d", data, 0.25).coefficients.loc["d"].item() > 2.2
    assert fit.equal_slopes_test("d").p_value < 1e-6
    wald = fit.tidy().query("term == 'd'")[["conf_low", "conf_high"]]
    assert_allclose(fit.robust_sets()[["conf_low", "conf_high"]], wald, atol=0.015)
    assert str(saved_and_loaded(fit, tmp_path).summary()) == str(fit.summary())


def test_two_stages_find_a_constant_effect_and_the_true_intercept():
    fit = fr.ivquantreg(
        "y ~ x + [d ~ z]",
        constant_effect(2000),
        [0.5, 0.9],
        method="two-stage",
        n_boot=60,
        random_state=0,
    )
    assert_allclose(fit.coefficients, [[1, 2.28], [1, 1], [1, 1]], atol=0.13)
    assert fit.tidy().query("term == 'd'").std_error.mean() == pytest.approx(0.04, abs=0.01)


def test_a_binary_treatment_and_two_endogenous_terms():
    data = constant_effect(8000).eval("t = (w + v > 0) * 1.0").eval("y = y + 2 * t")
    with pytest.raises(ValueError, match="biased for an endogenous term that is binary"):
        fr.ivquantreg("y ~ x + [d + t ~ z + w]", data, method="two-stage")
    fit = fr.ivquantreg("y ~ x + [d + t ~ z + w]", data)
    assert_allclose(fit.coefficients.loc[["d", "t"], 0.5], [1, 2], atol=0.15)
    assert fit.robust_test([1, 2]).p_value > 0.01 > 1e6 * fit.robust_test([1, 2.5]).p_value


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strength", [1, 0.03])
def test_robust_sets_cover_however_weak_the_instrument(strength):
    fits = [
        fr.ivquantreg("y ~ x + [d ~ z]", varying_effect(300, seed, strength)) for seed in range(40)
    ]
    assert sum(fit.robust_sets().eval("conf_low < 1.5 < conf_high").any() for fit in fits) >= 35
    is_unbounded = [np.isinf(fit.pieces).any() for fit in fits]
    assert np.mean(is_unbounded) > 0.7 if strength < 1 else not any(is_unbounded)
    if strength == 1:
        rows = pd.DataFrame([fit.tidy().iloc[-1] for fit in fits])
        assert rows.std_error.mean() == pytest.approx(rows.estimate.std(), rel=0.3)


def test_the_bootstrap_and_clusters_agree_with_the_sandwich():
    data = varying_effect(2000).assign(row=range(2000))
    plain = fr.ivquantreg("y ~ x + [d ~ z]", data).tidy().std_error
    drawn = fr.ivquantreg("y ~ x + [d ~ z]", data, se="boot", n_boot=100, random_state=0)
    doubled = fr.ivquantreg("y ~ x + [d ~ z]", pd.concat([data, data]), cluster="row")
    assert_allclose(drawn.tidy().std_error, plain, rtol=0.3)
    assert_allclose(doubled.tidy().std_error, plain, rtol=0.1)


def test_first_stage_is_the_robust_t_squared():
    data = constant_effect(500)
    data.loc[3, "z"] = np.nan
    fit, data = fr.ivquantreg("y ~ x + [d ~ z]", data), data.dropna()
    Z = np.column_stack([np.ones(499), data.x, data.z])
    influence = np.linalg.pinv(Z)
    errors = data.d - Z @ influence @ data.d
    expected = (influence[2] @ data.d) ** 2 / np.sum((influence[2] * errors) ** 2)
    assert (fit.n_dropped, fit.first_stage().f_statistic["d"]) == (1, pytest.approx(expected))


def test_a_weak_instrument_is_reported():
    with pytest.warns(UserWarning, match="are weak|not identified") as caught:
        fr.ivquantreg("y ~ x + [d ~ w]", constant_effect(500))
    assert "instruments for 'd' are weak" in str(caught[0].message)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + d", "needs one bracket"),
        ("y ~ x + [d + v ~ z]", "needs 2 instruments"),
        ("y ~ x + [d ~ I(2 * x)]", "there are 0"),
        ("y ~ x + d + [d ~ z]", "No term is endogenous"),
        ("y ~ x + [I(2 * x) ~ z]", "made up of the others"),
        ("y ~ 0 + x + [d ~ z]", "needs an intercept"),
    ],
)
def test_what_is_not_identified_says_why(formula, message):
    with pytest.raises(ValueError, match=message):
        fr.ivquantreg(formula, constant_effect(100))
