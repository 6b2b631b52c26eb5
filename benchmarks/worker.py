"""Time one Python adapter on the job in a folder. `worker.R` is its twin."""

import contextlib
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np


def best_time(work, seconds):
    """Repeat for about this long, and keep the best time and the last result."""
    times = []
    while sum(times) <= seconds and len(times) < 200:
        result = None  # so that two results never add to the peak memory
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def main(peer, folder, n_columns, seconds, settings):
    adapter = importlib.import_module(f"benchmarks.peers.{peer}")
    X, X_test = (np.fromfile(folder / name).reshape(-1, n_columns) for name in ("X", "X_test"))
    y, levels = (np.fromfile(folder / name) for name in ("y", "levels"))
    few = slice(None, None, 1 + len(y) // 1000)
    with contextlib.suppress(np.linalg.LinAlgError):  # a sample may miss a category
        adapter.predict(adapter.fit(X[few], y[few], **settings), X_test[:9], levels)  # a warm-up

    fit_seconds, model = best_time(lambda: adapter.fit(X, y, **settings), seconds)
    predict_seconds, quantiles = best_time(lambda: adapter.predict(model, X_test, levels), seconds)
    np.append([fit_seconds, predict_seconds], quantiles).tofile(folder / "result")


if __name__ == "__main__":
    peer, folder, n_columns, seconds, settings = sys.argv[1:]
    main(peer, Path(folder), int(n_columns), float(seconds), json.loads(settings))
