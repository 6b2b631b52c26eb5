"""The exact linear solver against R's quantreg, pyqreg2 and statsmodels."""

import subprocess
import time
import tracemalloc
import warnings

import numpy as np

import fractile as fr
from benchmarks.data import linear, with_dummies
from benchmarks.peers import fractile_linear, statsmodels
from benchmarks.runner import available, measure, show

NINETEEN = (np.arange(1, 20) / 20).tolist()
JOBS = {
    "1,000 x 5": (lambda: linear(1000, 5), [0.9]),
    "10,000 x 10": (lambda: linear(10_000, 10), [0.9]),
    "100,000 x 20": (lambda: linear(100_000, 20), [0.9]),
    "1,000,000 x 20": (lambda: linear(1_000_000, 20), [0.9]),
    "20,000 x 200": (lambda: linear(20_000, 200), [0.9]),
    "100,000 x 20, 19 levels": (lambda: linear(100_000, 20), NINETEEN),
}
DIAMONDS = "ggplot2", "diamonds", "price", ["carat"], ["cut", "color", "clarity"]
FLIGHTS = (
    "nycflights13",
    "flights",
    "arr_delay",
    ["dep_delay", "distance"],
    ["carrier", "origin", "month"],
)
for table in DIAMONDS, FLIGHTS:
    for level in 0.5, 0.9:
        JOBS[f"{table[1]}, level {level}"] = lambda table=table: with_dummies(*table), [level]


def rivals(X):
    """(label, peer, settings), less the methods that would take minutes."""
    methods = ["br"] * (X.size <= 100_000) + ["fn"] * (X.size <= 12_000_000) + ["pfn", "pfnb"]
    found = [(f"R {m}", peer, {"method": m}) for peer in available(["quantreg"]) for m in methods]
    found.append(("pyqreg2 preprocessed", "pyqreg2", {"preprocess": True}))
    return found + [("pyqreg2", "pyqreg2", {"preprocess": False})] * (X.size <= 12_000_000)


def run(peer, X, y, levels, settings):
    found = measure(peer, X, y, X, levels, settings | {"quantiles": levels}, limit=25)
    return found, fr.metrics.pinball(y, found.quantiles, levels)


def speed(options):
    rows = []
    for name, (make, levels) in JOBS.items():
        X, y = make()
        ours, least_loss = run("fractile_linear", X, y, levels, {})
        exact = []
        for label, peer, settings in rivals(X):
            try:
                theirs, loss = run(peer, X, y, levels, settings)
            except (subprocess.CalledProcessError, ValueError):
                print(f"{name}: {label} failed or ran out of time.")
                continue
            if loss > least_loss * (1 + 1e-6):
                print(f"{name}: {label} is not exact; its loss is {loss / least_loss:.6f} of ours.")
            else:
                exact.append((theirs.fit_seconds, label, theirs.peak_megabytes, loss))
        seconds, label, megabytes, _ = min(exact)
        excess = least_loss / min(entry[-1] for entry in exact) - 1
        times = f"{1000 * ours.fit_seconds:.1f}", label, f"{1000 * seconds:.1f}"
        memory = f"{ours.peak_megabytes:,.0f} / {megabytes:,.0f}"
        rows.append([name, *times, f"{seconds / ours.fit_seconds:.1f}x", f"{excess:.0e}", memory])
    header = ["Design", "fractile, ms", "Fastest exact peer", "Its ms", "Speed-up"]
    show("Exact fits", [*header, "Loss over the best peer's", "Peak MB, ours / its"], rows)


def repeated(options):
    rows = []
    X, y = linear(10_000, 10)
    for peer in available(["quantreg"]):
        ours = run("fractile_linear", X, y, [0.9], {"replicates": 200})[0].fit_seconds
        theirs = run(peer, X, y, [0.9], {"replicates": 200, "method": "pfn"})[0].fit_seconds
        rows.append(["200 bootstrap replicates, 10,000 x 10", ours, "R pxy", theirs])

    samples, seconds = [linear(90, 2, seed) for seed in range(5000)], []
    warnings.simplefilter("ignore")  # statsmodels does not always converge
    for peer in fractile_linear, statsmodels:
        peer.fit(*samples[0], [0.9])
        start = time.perf_counter()
        for sample in samples:
            peer.fit(*sample, [0.9])
        seconds.append(time.perf_counter() - start)
    rows.append(["5,000 fits of 90 x 2", seconds[0], "statsmodels", seconds[1]])
    rows = [[job, f"{a:.2f}", peer, f"{b:.2f}", f"{b / a:.1f}x"] for job, a, peer, b in rows]
    show("Many fits", ["Job", "fractile, s", "Peer", "Its s", "Speed-up"], rows)


def memory(options):
    X, y = linear(10_000_000, 20)
    fractile_linear.fit(X[:9000], y[:9000], [0.9])
    tracemalloc.start()  # it sees everything, since kernels cannot allocate
    start = time.perf_counter()
    fractile_linear.fit(X, y, [0.9])
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = [f"{seconds:.2f}", f"{X.nbytes / 1e6:,.0f}", f"{peak / 1e6:,.0f}"]
    show("10,000,000 x 20", ["Fit, s", "X, MB", "Extra memory, MB"], [row])


SUITES = {"linear-speed": speed, "linear-repeated": repeated, "linear-memory": memory}
