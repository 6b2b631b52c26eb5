"""The command line on a large file."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np

import fractile as fr
from benchmarks.runner import run_measured, show

FRACTILE = [sys.executable, "-m", "fractile"]


def write_homes(path, n_rows):
    X, y = fr.datasets.load_ames()
    rng = np.random.default_rng(0)
    homes = X.assign(price=y).sample(n_rows, replace=True, random_state=0)
    homes["price"] = (homes.price * rng.lognormal(0, 0.05, n_rows)).round()
    homes["lot_area"] += rng.integers(500, size=n_rows)
    duckdb.from_df(homes).write_csv(str(path))


def large_file(options):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        small, medium, large, model, scored = (Path(folder, name) for name in "abcde")
        for path, n_rows in (small, 3_000), (medium, 500_000), (large, 5_000_000):
            write_homes(path, n_rows)
        fit = [*FRACTILE, "fit", "--target", "price", "-o", model]
        subprocess.check_output([*fit, small])
        start = time.perf_counter()
        megabytes = run_measured([*FRACTILE, "predict", model, large, "-o", scored], 900)
        rows.append(
            ["Score 5,000,000 rows", f"{time.perf_counter() - start:.1f} s, {megabytes:,.0f} MB"]
        )

        for name in ("boosted", "forest", "neural"):
            process = subprocess.Popen([*fit, medium, "--model", name])
            time.sleep(4)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            status, seconds = process.wait(), time.perf_counter() - start
            rows.append(
                [f"Ctrl-C in a {name} fit of 500,000 rows", f"{seconds:.1f} s, status {status}"]
            )
    show("Ames rows, resampled; the boosted model", ["Job", "Result"], rows)


SUITES = {"large-file": large_file}
