"""Cross-conformal intervals and forecasts against MAPIE."""

import itertools
import time
import warnings

import numpy as np
import pandas as pd
from mapie.regression import TimeSeriesRegressor
from mapie.subsample import BlockBootstrap
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV

import fractile as fr
from benchmarks.data import doubling_noise, linear, melbourne
from benchmarks.runner import measure, show
from fractile.timeseries import QuantileForecaster
from fractile.timeseries.design import Design
from fractile.timeseries.past import Past
from fractile.timeseries.series import read_series

UPDATE_EVERY = 12  # steps, for MAPIE, whose updates are slow


def cross(options):
    rows = []
    for peer, n_rows in (
        ("fractile_conformal", 10_000),
        ("mapie", 10_000),
        ("fractile_conformal", 100_000),
    ):
        X, y = linear(2 * n_rows, 10)
        run = measure(peer, X[::2], y[::2], X[1::2], [0.05, 0.95], {})
        times = f"{run.fit_seconds:.3f}", f"{run.predict_seconds:.3f}"
        covered = fr.metrics.coverage(y[1::2], run.quantiles)
        rows.append([peer, f"{n_rows:,}", *times, f"{covered:.1%}", f"{run.peak_megabytes:,.0f}"])
    header = ["Library", "Training and test rows", "Fit, s", "Predict, s", "Covers", "Peak MB"]
    show("CV+ around least squares, 10 folds", header, rows)


def mapie_backtest(y, n_test, ahead, estimator, method):
    """Coverage and interval score, from the features that fractile builds."""
    series, n_first = read_series(y, None, None), len(y) - n_test
    design = Design.choose("auto", series.clock, n_first, ahead)
    steps = np.flatnonzero(y.notna() & (np.arange(len(y)) >= design.reach + ahead))
    columns = design.build(Past.of(series.y).values, steps, series.times[steps], ahead)
    X, outcomes = pd.get_dummies(pd.DataFrame(columns)).to_numpy(float), series.y[steps]
    n_known = first = np.searchsorted(steps, n_first)
    blocks = BlockBootstrap(n_resamplings=10, n_blocks=10, random_state=0)
    model = TimeSeriesRegressor(estimator, method, cv=blocks, agg_function="mean")
    model.fit(X[:n_known], outcomes[:n_known])

    asked, intervals = {"ensemble": True, "confidence_level": 0.9}, []
    for start in range(first + ahead - 1, len(steps), UPDATE_EVERY):
        if (news := slice(n_known, n_known := start - ahead + 1)).start < n_known:
            if method == "aci":
                model.adapt_conformal_inference(X[news], outcomes[news], gamma=0.01, **asked)
            model.update(X[news], outcomes[news], ensemble=True)
        batch = X[start : start + UPDATE_EVERY]
        intervals.append(model.predict(batch, allow_infinite_bounds=True, **asked)[1][..., 0])
    scored = outcomes[first + ahead - 1 :], np.vstack(intervals)
    return fr.metrics.coverage(*scored), fr.metrics.interval_score(*scored, 0.9)


def forecasts(options):
    warnings.simplefilter("ignore")
    estimators = (
        RidgeCV(),
        RandomForestRegressor(10, min_samples_leaf=10, max_features=0.5, random_state=0),
    )
    rows, cases = (
        [],
        {"Melbourne": (melbourne(), 1095, 7), "doubling noise": (doubling_noise(), 3000, 24)},
    )
    for name, (y, n_test, horizon) in cases.items():
        for calibration in ("encqr", "aci", "pid"):
            model, start = (
                QuantileForecaster(None, "auto", horizon, calibration, random_state=0),
                time.perf_counter(),
            )
            found = model.backtest(y, test_size=n_test).by_horizon()
            seconds, covered = time.perf_counter() - start, found.coverage
            scores = (f"{score:.2f}" for score in found.interval_score[[1, horizon]])
            span = f"{covered.min():.1%} to {covered.max():.1%}"
            rows.append(
                [name, f"fractile, {calibration}", span, *scores, f"{seconds / horizon:.2f}"]
            )
        for estimator, method in itertools.product(estimators, ("enbpi", "aci")):
            start = time.perf_counter()
            covered, scores = np.transpose(
                [mapie_backtest(y, n_test, k, estimator, method) for k in (1, horizon)]
            )
            seconds, label = (
                time.perf_counter() - start,
                f"MAPIE, {method}, {type(estimator).__name__}",
            )
            span = f"{covered.min():.1%} to {covered.max():.1%}"
            rows.append(
                [name, label, span, *(f"{score:.2f}" for score in scores), f"{seconds / 2:.2f}"]
            )
    header = [
        "Series",
        "Method",
        "90% covers",
        "Score, 1 ahead",
        "Score, last",
        "Seconds a horizon",
    ]
    show("Backtests: 7 days ahead in Melbourne, and 24 hours in the simulation", header, rows)


SUITES = {"cross-conformal": cross, "forecasts": forecasts}
