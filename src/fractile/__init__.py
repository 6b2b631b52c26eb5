"""Quantile regression and prediction intervals: ask for 90% and get 90%."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fractile import datasets as datasets
    from fractile import metrics as metrics
    from fractile.core.distribution import Distribution as Distribution
    from fractile.core.wrappers import predict_distribution as predict_distribution
    from fractile.evaluation.evaluate import evaluate as evaluate
    from fractile.evaluation.result import Evaluation as Evaluation
    from fractile.models.forest import ForestQuantileRegressor as ForestQuantileRegressor
    from fractile.models.linear import LinearQuantileRegressor as LinearQuantileRegressor
    from fractile.models.transformed import (
        TransformedQuantileRegressor as TransformedQuantileRegressor,
    )
    from fractile.regression.quantreg import quantreg as quantreg
    from fractile.regression.result import QuantileFit as QuantileFit
    from fractile.solver.problem import SolverError as SolverError
    from fractile.storage.archive import ModelFileError as ModelFileError
    from fractile.storage.archive import load as load
    from fractile.storage.archive import save as save

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not import NumPy or numba.
_MODULES = ("datasets", "metrics")
_HOMES = {
    "Distribution": "core.distribution",
    "Evaluation": "evaluation.result",
    "ForestQuantileRegressor": "models.forest",
    "LinearQuantileRegressor": "models.linear",
    "ModelFileError": "storage.archive",
    "QuantileFit": "regression.result",
    "SolverError": "solver.problem",
    "TransformedQuantileRegressor": "models.transformed",
    "evaluate": "evaluation.evaluate",
    "load": "storage.archive",
    "predict_distribution": "core.wrappers",
    "quantreg": "regression.quantreg",
    "save": "storage.archive",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
