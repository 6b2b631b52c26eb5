import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fractile as fr
from tests.helpers import forest, noisy_line


@pytest.mark.parametrize(
    ("transformation", "inverse"),
    [("log", np.exp), ("log1p", np.expm1), ("logit", expit), ((np.cbrt, lambda z: z**3),) * 2],
)
def test_answers_are_on_the_original_scale(transformation, inverse):
    inverse = inverse[1] if isinstance(inverse, tuple) else inverse
    X, z = noisy_line(300)
    inner = forest().fit(X, z).predict_distribution(X)
    law = (
        fr.TransformedQuantileRegressor(forest(), transformation)
        .fit(X, inverse(z))
        .predict_distribution(X)
    )
    assert_allclose(law.quantile([0.1, 0.9]), inverse(inner.quantile([0.1, 0.9])))
    assert_allclose(law.cdf(inverse(1.234)), inner.cdf(1.234))
    assert_array_equal(law.cdf([[-1e9, 1e9]]), [[0, 1]] * 300)


def test_mean_is_not_the_transform_of_the_mean():
    y = np.random.default_rng(0).lognormal(size=5000)
    model = fr.TransformedQuantileRegressor(forest()).fit(np.zeros((5000, 1)), y)
    assert model.predict_distribution([[0]]).mean()[0] == pytest.approx(y.mean(), rel=0.02)


def test_counts_come_back_exactly():
    X, _ = noisy_line(2000)
    y = np.random.default_rng(0).poisson(9, 2000)
    quantiles = fr.TransformedQuantileRegressor(forest(), "log1p").fit(X, y).predict_quantiles(X)
    assert_array_equal(quantiles, quantiles.round())


def test_wraps_a_pipeline_and_passes_it_the_weights():
    X, z = noisy_line(300)
    model = fr.TransformedQuantileRegressor(make_pipeline(StandardScaler(), forest()))
    assert model.fit(X, np.exp(z), sample_weight=z > 2).predict(X).min() > np.exp(2)


@pytest.mark.parametrize(
    ("transformation", "message"),
    [
        ("log", "not defined at y = 0.*log1p"),
        ("logit", "0 < y < 1"),
        ((np.negative, np.negative), "must be increasing"),
        ((np.sqrt, np.exp), "does not undo"),
        ((np.sqrt,), "two functions"),
    ],
)
def test_unusable_transformations_are_named(transformation, message):
    with pytest.raises(ValueError, match=message):
        fr.TransformedQuantileRegressor(forest(), transformation).fit([[1], [2], [3]], [0, 1, 2])
