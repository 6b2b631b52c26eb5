"""The boosted, neural and automatic models against their peers, and every model's coverage."""

import math
import warnings

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

import fractile as fr
from benchmarks.data import friedman, real_sets
from benchmarks.forest import LEVELS, quality
from benchmarks.runner import measure, show
from fractile.names import model_named

PEERS = {
    "chimeraboost": {},
    "catboost": {"levels": LEVELS.tolist()},
    "lightgbm": {"levels": LEVELS.tolist()},
}
CALIBRATED = ["auto", "boosted", "forest", "neighbors", "neural", "per-quantile", "residual"]
# Mean 95% interval scores of CLEAR (arXiv 2507.08150), over the splits that `splits` begins with.
CLEAR = {
    "airfoil": 8.717,
    "ca_housing": 221_000,
    "computer": 11.78,
    "concrete": 27.02,
    "insurance": 27_760,
    "kin8nm": 0.5775,
    "powerplant": 16.99,
}


def splits(X, y, n_splits):
    return (train_test_split(X, y, test_size=0.2, random_state=777 + k) for k in range(n_splits))


def run_all(jobs, X, X_test, y, y_test, seconds=0):
    """Pinball loss, 90% coverage and seconds, for each (peer, settings)."""
    runs = [measure(peer, X, y, X_test, LEVELS, settings, seconds) for peer, settings in jobs]
    return np.array([[*quality(y_test, run.quantiles), run.fit_seconds] for run in runs])


def real(options):
    jobs = [("fractile_model", {"name": name}) for name in ("boosted", "auto")] + [*PEERS.items()]
    ratios = {}
    for name, (X, y) in real_sets(options.data).items():
        n_splits = options.splits * (2 if len(y) < 5000 else 1)
        found = np.mean([run_all(jobs, *split) for split in splits(X, y, n_splits)], axis=0)
        (boosted, auto, *peers), _, seconds = found.T
        ratios[name] = [
            *(boosted / peers),
            auto / min(peers),
            seconds[2] / seconds[0],
            *seconds[:2],
        ]
    ratios["geometric mean"] = gmean(list(ratios.values()))
    header = ["Set", *(f"Boosted / {peer}" for peer in PEERS), "Auto / best peer"]
    header += ["Boosted's speed-up on chimeraboost", "Boosted, s", "Auto, s"]
    rows = [
        [name, *(f"{x:.3f}" for x in row[:4]), f"{row[4]:.1f}x", *(f"{x:.1f}" for x in row[5:])]
        for name, row in ratios.items()
    ]
    show(
        f"Pinball loss over 19 levels; {options.splits} splits, twice as many if small",
        header,
        rows,
    )


def speed(options):
    jobs = {
        "fractile, boosted": ("fractile_model", {"name": "boosted"}),
        "LightGBM, 19 models stopped early": ("lightgbm", PEERS["lightgbm"]),
        "LightGBM, 19 models of 300 trees": ("lightgbm", PEERS["lightgbm"] | {"trees": 300}),
        "chimeraboost": ("chimeraboost", {}),
    }
    (X, y), (X_test, y_test), rows = friedman(100_000), friedman(20_000, seed=1), []
    for name, (peer, settings) in jobs.items():
        run = measure(peer, X, y, X_test, LEVELS, settings)
        loss, covered = quality(y_test, run.quantiles)
        times = f"{run.fit_seconds:.2f}", f"{run.predict_seconds:.2f}"
        rows.append([name, *times, f"{loss:.4f}", f"{covered:.1%}"])
    header = ["Library", "Fit, s", "Predict, s", "Pinball", "90% covers"]
    show("friedman, 100,000 rows; 19 levels for 20,000 rows", header, rows)


def neural(options):
    (X, y), (X_test, y_test) = friedman(10_000), friedman(20_000, seed=1)
    sets = {"friedman, 10,000": (X, X_test, y, y_test)}
    sets |= {
        name: next(splits(X, y, 1))
        for name, (X, y) in real_sets(options.data).items()
        if len(y) < 9000
    }
    jobs, rows = [("fractile_model", {"name": "neural"}), ("pytorch", {})], []
    for name, split in sets.items():
        loss, _, seconds = run_all(jobs, *split, seconds=3).T
        ratios = f"{seconds[1] / seconds[0]:.1f}x", f"{loss[0] / loss[1]:.3f}"
        rows.append([name, *(f"{x:.2f}" for x in seconds), *ratios])
    header = ["Set", "fractile, s", "PyTorch, s", "Speed-up", "Pinball / PyTorch's"]
    show("Five networks of 64 x 64, after compiling", header, rows)


def coverage(options):
    """A small set gets more splits, so that each figure rests on 6,000 outcomes or more."""
    warnings.filterwarnings("ignore", ".*exact copies")
    coverages, rows, scores = np.array([0.8, 0.9, 0.95]), [], {}
    for name, (X, y) in real_sets(options.data).items():
        found = {model: [] for model in CALIBRATED}
        for seed, split in enumerate(splits(X, y, max(2, math.ceil(30_000 / len(y))))):
            X_fit, X_test, y_fit, y_test = split
            for model, results in found.items():
                fitted = model_named(model).set_params(random_state=seed).fit(X_fit, y_fit)
                intervals = list(map(fitted.predict_distribution(X_test).interval, coverages))
                score = fr.metrics.interval_score(y_test, intervals[-1], 0.95)
                results.append([*(fr.metrics.coverage(y_test, ends) for ends in intervals), score])
        means = [100 * np.mean(results, axis=0)[:3] for results in found.values()]
        rows.append([name, seed + 1, *(" ".join(f"{x:.1f}" for x in mean) for mean in means)])
        if name in CLEAR:
            scores[name] = [np.mean(found[m][:10], axis=0)[3] / CLEAR[name] for m in CALIBRATED[:2]]
    show("Coverage of 80%, 90% and 95% intervals", ["Set", "Splits", *CALIBRATED], rows)
    if scores:
        scores["geometric mean"] = gmean(list(scores.values()))
        rows = [[name, *(f"{x:.3f}" for x in row)] for name, row in scores.items()]
        show("95% interval score over CLEAR's", ["Set", *CALIBRATED[:2]], rows)


SUITES = {"boosted-real": real, "boosted-speed": speed, "neural": neural, "coverage": coverage}
