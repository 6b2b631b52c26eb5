import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fractile as fr
from fractile.learners.network import Network
from tests.helpers import noisy_line

DECILES = np.arange(1, 10) / 10


def wave(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n_rows)
    return x[:, None], x * np.sin(x) + (0.5 + 0.1 * x) * rng.normal(size=n_rows)


@given(st.integers(0, 2**32), st.integers(1, 9))
def test_no_weights_can_make_levels_cross(seed, n_levels):
    rng = np.random.default_rng(seed)
    layers = tuple(rng.normal(size=shape).astype(np.float32) for shape in [(4, 8), (9, n_levels)])
    table = Network(layers, 0).predict(100 * rng.normal(size=(50, 3)), DECILES[:n_levels])
    assert (np.diff(table) >= 0).all()


def test_each_level_is_hit_without_calibration():
    model = fr.NeuralQuantileRegressor(calibrate=False, random_state=0).fit(*wave(2000, 0))
    X, y = wave(10_000, 1)
    assert_allclose(fr.metrics.hit_rate(y, model.predict_quantiles(X, DECILES)), DECILES, atol=0.03)
    narrow, wide = np.diff(model.predict_interval([[0.5], [9.5]]))[:, 0]
    assert wide / narrow == pytest.approx(1.45 / 0.55, rel=0.25)


def test_without_hidden_layers_it_is_the_linear_fit():
    X, y = noisy_line(5000)
    network = fr.NeuralQuantileRegressor((), quantiles=0.8, calibrate=False, random_state=0)
    found, exact = (
        fr.metrics.pinball(y, model.fit(X, y).predict(X), 0.8)
        for model in (network, fr.LinearQuantileRegressor(0.8))
    )
    assert exact <= found < 1.001 * exact


def test_composite_curves_are_parallel():
    X, y = wave(1000, 0)
    model = fr.NeuralQuantileRegressor(composite=True, max_epochs=50, random_state=0).fit(X, y)
    assert np.ptp(np.diff(model.predict_interval(X))) < 1e-9
    assert np.ptp(model.predict(X)) > 10


def test_without_jax_a_saved_network_predicts_and_fitting_says_what_to_install(tmp_path):
    X, y = noisy_line(100)
    model = fr.NeuralQuantileRegressor(max_epochs=5).fit(X, y)
    fr.save(model, tmp_path / "model")
    script = (
        "import sys; sys.modules['jax'] = None; import fractile as fr;"
        "model = fr.load(sys.argv[1]); print(model.predict([[0, 0, 0]])[0]); model.fit([[0]], [0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert float(result.stdout) == model.predict([[0, 0, 0]])[0]
    assert "pip install jax optax" in result.stderr
