"""A small model of every kind that can be saved, and the question that its fixture answers.

`python -m tests.storage.kinds` adds fixtures for new kinds. It never rewrites one: files saved by
a release must keep opening.
"""

import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import fractile as fr
from fractile.survival import CensoredQuantileRegressor, SurvivalForest
from fractile.timeseries import CAViaR, QuantileForecaster, QuantileGreyModel

FOLDER = Path(__file__).parent / "format1"
LEVELS = [0.1, 0.5, 0.9]


def answers(model):
    if isinstance(model, QuantileForecaster | QuantileGreyModel | CAViaR):
        return np.array(model.forecast(), float, ndmin=1)
    rows = pd.read_csv(FOLDER / "rows.csv")[:20]
    if isinstance(model, fr.QuantileFit):
        tables = model.predict(rows), model.tidy().drop(columns="term")
        return np.concatenate([table.to_numpy().ravel() for table in tables])
    return model.predict_quantiles(rows, LEVELS)


def fit_every_kind():
    rows = pd.read_csv(FOLDER / "rows.csv")
    X, y, days = (
        rows[["size", "town", "sold", "age"]],
        rows.y,
        pd.date_range("2024-01-01", periods=len(rows)),
    )
    forest, folded = fr.ForestQuantileRegressor(4, random_state=0), {"cv": 2, "random_state": 0}
    boosted = fr.BoostedQuantileRegressor(5, **folded)
    tables = {
        "auto": fr.AutoQuantileRegressor(
            None, models={"a": forest, "b": fr.RidgeQuantileRegressor()}, **folded
        ),
        "boosted": boosted,
        "bootstrap": fr.BootstrapQuantileRegressor(n_boot=2, random_state=0),
        "conformal": fr.ConformalQuantileRegressor(forest, calibration_size=0.5, random_state=0),
        "conformal-cv": fr.ConformalQuantileRegressor(
            fr.RidgeQuantileRegressor(), "cv+", by="town", **folded
        ),
        "conformal-oob": fr.ConformalQuantileRegressor(
            fr.ForestQuantileRegressor(12), "oob", random_state=0
        ),
        "forest": forest,
        "gaussian-process": fr.GaussianProcessQuantileRegressor(),
        "least-squares": fr.LeastSquaresQuantileRegressor(),
        "linear": fr.LinearQuantileRegressor(),
        "neighbors": fr.NeighborsQuantileRegressor(**folded),
        "neural": fr.NeuralQuantileRegressor((4,), quantiles=LEVELS, **folded),
        "per-quantile": fr.PerQuantileRegressor(quantiles=LEVELS, **folded),
        "residual": fr.ResidualQuantileRegressor(spread=forest, **folded),
        "ridge": fr.RidgeQuantileRegressor(),
        "screened-forest": fr.ScreenedForestQuantileRegressor(2, n_estimators=4, **folded),
        "transformed": fr.TransformedQuantileRegressor(forest),
    }
    for name, model in tables.items():
        yield name, model.fit(X, y)
    survival, event = SurvivalForest(30, min_samples_leaf=10, random_state=0), rows.z > -1
    yield "survival-forest", survival.fit(X, y, event=event)
    yield (
        "censored",
        CensoredQuantileRegressor(fr.LinearQuantileRegressor(LEVELS), censoring=survival).fit(
            X, y, event=event
        ),
    )
    yield "growth-chart", fr.GrowthChart(LEVELS).fit(rows[["size", "town"]], y)
    yield "caviar", CAViaR(0.1, random_state=0).fit(rows.z)
    yield "forecaster", QuantileForecaster(fr.RidgeQuantileRegressor(), 2, 2).fit(y.set_axis(days))
    yield "grey", QuantileGreyModel().fit(y[:6].sort_values())
    yield (
        "quantreg",
        fr.quantreg("log(y) ~ bs(size, df=4) + town + center(z) + poly(age, 2)", rows, LEVELS),
    )
    yield (
        "distributed-quantreg",
        fr.distributed.quantreg("y ~ size + town", dd.from_pandas(rows, 2), LEVELS),
    )
    yield "ivquantreg", fr.ivquantreg("y ~ town + [size ~ z]", rows)
    yield "varying-quantreg", fr.varying_quantreg("y ~ z", rows, index="size")
    yield "mixed-quantreg", fr.mixed_quantreg("y ~ size", rows, groups="street")
    curve = {"formula": "y ~ a * exp(b * size)", "data": rows, "start": {"a": 1, "b": 1}}
    yield "nonlinear-quantreg", fr.nonlinear_quantreg(**curve)
    yield "nonlinear-mixed-quantreg", fr.nonlinear_quantreg(**curve, groups="street", random="a")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, model in fit_every_kind():
        if not (path := FOLDER / f"{name}.fractile").exists():
            fr.save(model, path)
            np.savetxt(path.with_suffix(".txt"), answers(model))
