"""Quantile regression and prediction intervals: ask for 90% and get 90%."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fractile import datasets as datasets
    from fractile import distortions as distortions
    from fractile import distributed as distributed
    from fractile import metrics as metrics
    from fractile import plot as plot
    from fractile import survival as survival
    from fractile import timeseries as timeseries
    from fractile.core.distribution import Distribution as Distribution
    from fractile.core.wrappers import predict_distribution as predict_distribution
    from fractile.evaluation.compare import compare as compare
    from fractile.evaluation.comparison import Comparison as Comparison
    from fractile.evaluation.effects import DistributionComparison as DistributionComparison
    from fractile.evaluation.effects import compare_distributions as compare_distributions
    from fractile.evaluation.evaluate import evaluate as evaluate
    from fractile.evaluation.explain import partial_dependence as partial_dependence
    from fractile.evaluation.explain import permutation_importance as permutation_importance
    from fractile.evaluation.result import Evaluation as Evaluation
    from fractile.impute.imputer import QuantileImputer as QuantileImputer
    from fractile.impute.pooling import pool as pool
    from fractile.models.auto import AutoQuantileRegressor as AutoQuantileRegressor
    from fractile.models.boosted import BoostedQuantileRegressor as BoostedQuantileRegressor
    from fractile.models.bootstrap import BootstrapQuantileRegressor as BootstrapQuantileRegressor
    from fractile.models.conformal import ConformalQuantileRegressor as ConformalQuantileRegressor
    from fractile.models.forest import ForestQuantileRegressor as ForestQuantileRegressor
    from fractile.models.gaussian_process import (
        GaussianProcessQuantileRegressor as GaussianProcessQuantileRegressor,
    )
    from fractile.models.growth_chart import GrowthChart as GrowthChart
    from fractile.models.least_squares import (
        LeastSquaresQuantileRegressor as LeastSquaresQuantileRegressor,
    )
    from fractile.models.least_squares import RidgeQuantileRegressor as RidgeQuantileRegressor
    from fractile.models.linear import LinearQuantileRegressor as LinearQuantileRegressor
    from fractile.models.neighbors import NeighborsQuantileRegressor as NeighborsQuantileRegressor
    from fractile.models.neural import NeuralQuantileRegressor as NeuralQuantileRegressor
    from fractile.models.per_quantile import PerQuantileRegressor as PerQuantileRegressor
    from fractile.models.residual import ResidualQuantileRegressor as ResidualQuantileRegressor
    from fractile.models.screen import QuantileScreen as QuantileScreen
    from fractile.models.screened_forest import (
        ScreenedForestQuantileRegressor as ScreenedForestQuantileRegressor,
    )
    from fractile.models.transformed import (
        TransformedQuantileRegressor as TransformedQuantileRegressor,
    )
    from fractile.regression.instruments.ivquantreg import ivquantreg as ivquantreg
    from fractile.regression.mixed.mixed_quantreg import mixed_quantreg as mixed_quantreg
    from fractile.regression.nonlinear.nonlinear_quantreg import (
        nonlinear_quantreg as nonlinear_quantreg,
    )
    from fractile.regression.quantreg import quantreg as quantreg
    from fractile.regression.result import QuantileFit as QuantileFit
    from fractile.regression.varying import varying_quantreg as varying_quantreg
    from fractile.solver.problem import SolverError as SolverError
    from fractile.storage.archive import ModelFileError as ModelFileError
    from fractile.storage.archive import load as load
    from fractile.storage.archive import save as save

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not import NumPy or numba.
_MODULES = ("datasets", "distortions", "distributed", "metrics", "plot", "survival", "timeseries")
_HOMES = {
    "AutoQuantileRegressor": "models.auto",
    "BoostedQuantileRegressor": "models.boosted",
    "BootstrapQuantileRegressor": "models.bootstrap",
    "Comparison": "evaluation.comparison",
    "ConformalQuantileRegressor": "models.conformal",
    "Distribution": "core.distribution",
    "DistributionComparison": "evaluation.effects",
    "Evaluation": "evaluation.result",
    "ForestQuantileRegressor": "models.forest",
    "GaussianProcessQuantileRegressor": "models.gaussian_process",
    "GrowthChart": "models.growth_chart",
    "LeastSquaresQuantileRegressor": "models.least_squares",
    "LinearQuantileRegressor": "models.linear",
    "ModelFileError": "storage.archive",
    "NeighborsQuantileRegressor": "models.neighbors",
    "NeuralQuantileRegressor": "models.neural",
    "PerQuantileRegressor": "models.per_quantile",
    "QuantileFit": "regression.result",
    "QuantileImputer": "impute.imputer",
    "QuantileScreen": "models.screen",
    "ResidualQuantileRegressor": "models.residual",
    "RidgeQuantileRegressor": "models.least_squares",
    "ScreenedForestQuantileRegressor": "models.screened_forest",
    "SolverError": "solver.problem",
    "TransformedQuantileRegressor": "models.transformed",
    "compare": "evaluation.compare",
    "compare_distributions": "evaluation.effects",
    "evaluate": "evaluation.evaluate",
    "ivquantreg": "regression.instruments.ivquantreg",
    "load": "storage.archive",
    "mixed_quantreg": "regression.mixed.mixed_quantreg",
    "nonlinear_quantreg": "regression.nonlinear.nonlinear_quantreg",
    "partial_dependence": "evaluation.explain",
    "permutation_importance": "evaluation.explain",
    "pool": "impute.pooling",
    "predict_distribution": "core.wrappers",
    "quantreg": "regression.quantreg",
    "save": "storage.archive",
    "varying_quantreg": "regression.varying",
}
__all__ = [name for name in (*_MODULES, *_HOMES) if name != "distributed"]  # it needs an extra


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
