"""The quantile forest against quantile-forest and ranger."""

import os
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
from sklearn.model_selection import train_test_split

import fractile as fr
from benchmarks.data import friedman, real_sets
from benchmarks.runner import available, measure, show

PEERS = ["fractile_forest", "quantile_forest", "ranger"]
LEVELS = np.arange(1, 20) / 20
SETTINGS = {"trees": 100, "leaf": 5, "features": 6}


def quality(y, quantiles):
    return fr.metrics.pinball(y, quantiles, LEVELS), fr.metrics.coverage(y, quantiles[:, [0, -1]])


def speed(options):
    rows = []
    X_test, y_test = friedman(20_000, seed=1)
    jobs = [(peer, 100_000) for peer in available(PEERS)] + [(PEERS[0], 1_000_000)]
    for peer, n_rows in jobs:
        run = measure(peer, *friedman(n_rows), X_test, LEVELS, SETTINGS, seconds=3)
        loss, covered = quality(y_test, run.quantiles)
        times = f"{run.fit_seconds:.2f}", f"{run.predict_seconds:.2f}"
        rows.append(
            [
                peer,
                f"{n_rows:,}",
                *times,
                f"{loss:.4f}",
                f"{covered:.1%}",
                f"{run.peak_megabytes:,.0f}",
            ]
        )
    header = ["Library", "Rows", "Fit, s", "Predict, s", "Pinball", "90% covers", "Peak MB"]
    show("friedman: 100 trees, leaves of 5, 6 features; 19 levels for 20,000 rows", header, rows)


def real(options):
    peers, sets = available(PEERS), real_sets(options.data)
    for title, same in (
        ("100 trees, leaves of 5, a third of the features", True),
        ("Defaults", False),
    ):
        rows = []
        for name, (X, y) in sets.items():
            settings = SETTINGS | {"features": -(-X.shape[1] // 3)} if same else {}
            found = np.empty((options.splits, len(peers), 3))
            for seed in range(options.splits):
                X_fit, X_test, y_fit, y_test = train_test_split(X, y, random_state=seed)
                for j, peer in enumerate(peers):
                    run = measure(peer, X_fit, y_fit, X_test, LEVELS, settings, seconds=0)
                    found[seed, j] = *quality(y_test, run.quantiles), run.fit_seconds
            loss, covered, seconds = found.mean(axis=0).T
            ratios = f"{loss[0] / loss[1:].min():.3f}", f"{seconds[1:].min() / seconds[0]:.1f}x"
            rows.append([name, *ratios, *(f"{share:.1%}" for share in covered)])
        header = ["Set", "Pinball / best peer's", "Fit speed-up", *(f"{p} covers" for p in peers)]
        show(f"{title}; mean of {options.splits} splits", header, rows)


def ames(options):
    X, y = fr.datasets.load_ames()
    rows = []
    for name, calibrate in ("defaults", True), ("calibrate=False", False):
        found = []
        for seed in range(20):
            X_fit, X_test, y_fit, y_test = train_test_split(X, y, random_state=seed)
            model = fr.ForestQuantileRegressor(calibrate=calibrate, random_state=seed)
            result = fr.evaluate(model.fit(X_fit, y_fit), X_test, y_test)
            found.append([result.coverage.observed, result.coverage.relative_width, result.mape])
        rows.append([name, *(f"{share:.1%}" for share in np.mean(found, axis=0))])
    show("Ames, mean of 20 splits", ["Forest", "90% covers", "Relative width", "MAPE"], rows)


def latency(options):
    rows = []
    homes, prices = fr.datasets.load_ames()
    for name, (X, y) in {
        "Ames frame": (homes, prices),
        "friedman array": friedman(100_000),
    }.items():
        model, row = fr.ForestQuantileRegressor(random_state=0).fit(X, y), X[:1]
        times = timeit.repeat(lambda m=model, r=row: m.predict_interval(r), number=1, repeat=500)
        rows.append([f"One row's interval, {name}", f"{1000 * np.median(times):.2f} ms"])
    with tempfile.TemporaryDirectory() as cache:
        for name, command in ("First demo", "demo"), ("Later demo", "demo"), ("--help", "--help"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.check_output([sys.executable, "-m", "fractile", command], env=environment)
            rows.append([name, f"{time.perf_counter() - start:.2f} s"])
    show("Latency, with defaults", ["Job", "Time"], rows)


SUITES = {"forest-speed": speed, "forest-real": real, "ames": ames, "latency": latency}
