"""Censored, endogenous, clustered, nonlinear and very wide data: beside R, and the truth."""

import time
import warnings

import numpy as np
from scipy.special import expit, ndtr, ndtri

import fractile as fr
from benchmarks.data import CURVES, clustered_curves
from benchmarks.runner import available, measure, show
from benchmarks.worker import best_time

LEVELS = [0.25, 0.5, 0.75]


def censored(n_rows, rng):
    """Features with the event last, the times seen, and the true times."""
    X = rng.random((n_rows, 5))
    true = np.exp(1 + X[:, 0] - X[:, 1] / 2 + 0.5 * rng.normal(size=n_rows))
    lost = rng.exponential(15, n_rows)
    return np.column_stack([X, true <= lost]), np.minimum(true, lost), true


def growth(n_rows, rng):
    x = 20 * rng.random((n_rows, 1))
    return x, *[70 * expit((x[:, 0] - 10) / 3) * (1 + 0.1 * rng.normal(size=n_rows))] * 2


def drifting(n_rows, rng):
    t, (a, b, noise) = rng.random(n_rows), rng.normal(size=(3, n_rows))
    y = np.sin(2 * np.pi * t) + 2 * t * a + (1 + np.cos(np.pi * t)) * b + noise / 2
    return np.column_stack([t, a, b]), y, y


def beside_r(options):
    jobs = {
        "portnoy": ("Censored linear; `crq`, Portnoy", censored),
        "peng_huang": ("Censored linear; `crq`, Peng-Huang", censored),
        "one_curve": ("Kaplan-Meier, as used for the weights; `survfit`", censored),
        "forest": ("Survival forest; ranger", censored),
        "curve": ("Logistic curve; `nlrq`", growth),
        "splines": ("Varying coefficients with errors; `rq`", drifting),
    }
    rows = []
    for job, (name, make) in jobs.items():
        X, y, true = make(10_000, np.random.default_rng(0))
        X_test, _, true = (
            (X, y, true) if job == "splines" else make(10_000, np.random.default_rng(1))
        )
        settings = {"job": job, "quantiles": LEVELS}
        runs = [
            measure(peer, X, y, X_test, LEVELS, settings)
            for peer in available(["fractile_special", "special"])
        ]
        is_known = ~np.any([np.isnan(run.quantiles).any(axis=1) for run in runs], axis=0)
        losses = [
            fr.metrics.pinball(true[is_known], run.quantiles[is_known], LEVELS) for run in runs
        ]
        ours, theirs = runs[0].fit_seconds, runs[-1].fit_seconds
        rows.append(
            [
                name,
                f"{ours:.4f}",
                f"{theirs:.4f}",
                f"{theirs / ours:.1f}x",
                f"{losses[0] / losses[-1]:.4f}",
            ]
        )
    show(
        "10,000 rows, three levels",
        ["Job; R's method", "fractile, s", "R, s", "Speed", "Loss over R's"],
        rows,
    )


def alone(options):
    rng = np.random.default_rng(0)
    z, v, e, x = rng.normal(size=(4, 100_000))
    u, d = 0.8 * v + 0.6 * e, 2 * ndtr(z + v)
    table, X = (
        {"y": u + x + d * (1 + ndtr(u)), "d": d, "z": z, "x": x},
        rng.normal(size=(100, 25_000)),
    )
    (formula, start, random), curves = CURVES[1], clustered_curves(1, 0.5, 0)[0]
    jobs = {
        "Inverse method with its robust set, 100,000 rows, one level": lambda: fr.ivquantreg(
            "y ~ x + [d ~ z]", table
        ),
        "Screening 25,000 features on 100 rows, three levels": lambda: fr.QuantileScreen().fit(
            X, X[:, 0] + e[:100]
        ),
        "Nonlinear mixed model, 100 clusters of 10, one level": lambda: fr.nonlinear_quantreg(
            formula, curves, start=start, groups="cluster", random=random
        ),
    }
    show(
        "Without a peer",
        ["Job", "Seconds"],
        [[name, f"{best_time(job, 3)[0]:.2f}"] for name, job in jobs.items()],
    )


def mixed_scenarios(options):
    warnings.simplefilter("ignore")
    rows = []
    for scenario, (formula, start, random) in CURVES.items():
        for level in 0.1, 0.5, 0.9:
            began, estimates = time.perf_counter(), []
            for seed in range(500):
                data, truth = clustered_curves(scenario, level, seed)
                fit = fr.nonlinear_quantreg(
                    formula,
                    data,
                    level,
                    start=start,
                    groups="cluster",
                    random=random,
                    correlated=scenario < 4,
                )
                estimates += [fit.estimates[0]] * int(fit.converged[0])
            errors = np.array(estimates) - truth
            cells = [
                f"{bias:+.3f} ({rmse:.3f})".replace("+nan (nan)", "no truth")
                for bias, rmse in zip(
                    errors.mean(axis=0), np.sqrt(np.mean(errors**2, axis=0)), strict=True
                )
            ]
            rows.append(
                [scenario, level, *cells, len(errors), f"{(time.perf_counter() - began) / 500:.2f}"]
            )
    header = ["Scenario", "Level", "b1", "b2", "b3", "b4", "Converged", "Seconds a fit"]
    show("Nonlinear mixed models: bias (RMSE) over 500 data sets", header, rows)


def mixed_coverage(options):
    rows, tail = [], ndtri(0.9)
    for scale, growth in ("1", 0), ("1 + x", 1):
        rows.append([scale])
        truth = np.array([1 + tail, 2 + growth * tail])
        for size in 4, 10, 40:
            clusters, covered = np.arange(100).repeat(size), []
            for rng in map(np.random.default_rng, range(500)):
                x, noise = rng.random(len(clusters)), rng.normal(size=len(clusters))
                y = 1 + 2 * x + rng.normal(size=100)[clusters] + (1 + growth * x) * noise
                fit = fr.mixed_quantreg("y ~ x", {"y": y, "x": x, "g": clusters}, 0.9, groups="g")
                table = fit.tidy()
                covered.append((table.conf_low <= truth) & (truth <= table.conf_high))
            rows[-1].append(" / ".join(f"{share:.0%}" for share in np.mean(covered, axis=0)))
    header = ["Noise's scale", "Clusters of 4", "Of 10", "Of 40"]
    show("How often 95% intervals hold the intercept / slope at level 0.9", header, rows)


SUITES = {
    "special": beside_r,
    "special-alone": alone,
    "mixed-scenarios": mixed_scenarios,
    "mixed-coverage": mixed_coverage,
}
