"""Awkward data and awkward places. Each gives a right answer or a clear error."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fractile as fr
from tests.helpers import forest, noisy_line
from tests.test_contract import BASELINES, MODELS

pytestmark = pytest.mark.filterwarnings("ignore:Not estimable", "ignore:.*fork")
every_model = pytest.mark.parametrize("name", MODELS)
ENGINES = [forest(), fr.BoostedQuantileRegressor(random_state=0), fr.LinearQuantileRegressor(0.5)]


@every_model
def test_useless_columns_do_no_harm(name):
    X, y = noisy_line(1400)
    table = pd.DataFrame(
        {"x": X[:, 0], "copy": X[:, 0], "one": 1, "gaps": np.nan, "none": None, "label": "a"}
    )
    model = clone(MODELS[name]).fit(table[:400], y[:400])
    assert np.abs(model.predict(table[400:]) - 3 * X[400:, 0]).mean() < 0.45
    assert fr.metrics.coverage(y[400:], model.predict_interval(table[400:])) == pytest.approx(
        0.9, abs=0.06
    )


@pytest.mark.parametrize("name", sorted(set(MODELS) - set(BASELINES)))
@pytest.mark.parametrize("target", ["heavy tails", "counts", "mostly zeros"])
def test_awkward_targets_are_covered(name, target):
    (X, _), rng = noisy_line(2500), np.random.default_rng(1)
    y = {
        "heavy tails": 3 * X[:, 0] + rng.standard_cauchy(2500),
        "counts": rng.poisson(3 * X[:, 0]),
        "mostly zeros": (rng.random(2500) < 0.3 * X[:, 0]) * rng.lognormal(5, 1, 2500),
    }[target]
    intervals = clone(MODELS[name]).fit(X[:500], y[:500]).predict_interval(X[500:])
    assert fr.metrics.coverage(y[500:], intervals) > 0.85
    assert np.median(np.diff(intervals)) < 2 * np.ptp(np.quantile(y, [0.05, 0.95]))


@every_model
def test_read_only_and_strided_arrays(name):
    X, y = noisy_line(400)
    X.flags.writeable = y.flags.writeable = False
    strided = X[::-2, ::-1], y[::-2], 1 + X[::2, 1]
    expected = clone(MODELS[name]).fit(*(part.copy() for part in strided)).predict(X)
    assert_allclose(clone(MODELS[name]).fit(*strided).predict(np.asfortranarray(X)), expected, 1e-6)


def fit_and_predict(model):
    X, y = noisy_line(3000)
    return clone(model).fit(X, y).predict(X)


def test_after_a_fork_and_in_joblib_workers():
    expected = list(map(fit_and_predict, ENGINES))  # so that thread pools exist before the fork
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.map_async(fit_and_predict, ENGINES).get(timeout=60), expected)
    for backend in "loky", "threading":
        tasks = map(joblib.delayed(fit_and_predict), ENGINES)
        assert_array_equal(joblib.Parallel(2, backend)(tasks), expected)


def test_an_install_with_nowhere_to_cache(tmp_path):
    package = shutil.copytree(
        Path(fr.__file__).parent,
        tmp_path / "fractile",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file where the cache would go stops even root, whom permissions do not.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    script = "import fractile as f\n"
    script += "print(f.__file__, f.survival.concordance([1,2], [1,2], event=[1,1]))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | nowhere, text=True
    )
    assert printed.split() == [str(package / "__init__.py"), "1.0"]


@pytest.mark.parametrize(
    "command", ["fit rows.csv --target y --model forest", "predict model rows.csv"]
)
def test_a_full_disk_loses_nothing(command, tmp_path):
    X, y = noisy_line(2000)
    table = pd.DataFrame(X).add_prefix("x")
    table.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    fr.save(forest().fit(table, y), tmp_path / "model")
    (tmp_path / "earlier").write_text("precious")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    line = [sys.executable, "-m", "fractile", *command.split(), "-o", "earlier"]
    run = subprocess.run(line, cwd=tmp_path, preexec_fn=limit_files, capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr.startswith("Error: Cannot write earlier")
    assert (tmp_path / "earlier").read_text() == "precious"
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", "model", "earlier"}
