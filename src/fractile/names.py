"""The table of names that the command line and model files share. A name never changes."""

from fractile.core.estimator import QuantileModel, TableModel
from fractile.models.auto import AutoQuantileRegressor
from fractile.models.boosted import BoostedQuantileRegressor
from fractile.models.bootstrap import BootstrapQuantileRegressor
from fractile.models.conformal import ConformalQuantileRegressor
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.gaussian_process import GaussianProcessQuantileRegressor
from fractile.models.growth_chart import GrowthChart
from fractile.models.least_squares import LeastSquaresQuantileRegressor, RidgeQuantileRegressor
from fractile.models.linear import LinearQuantileRegressor
from fractile.models.neighbors import NeighborsQuantileRegressor
from fractile.models.neural import NeuralQuantileRegressor
from fractile.models.per_quantile import PerQuantileRegressor
from fractile.models.residual import ResidualQuantileRegressor
from fractile.models.screened_forest import ScreenedForestQuantileRegressor
from fractile.models.spread_forest import SpreadForest
from fractile.models.transformed import TransformedQuantileRegressor
from fractile.regression.instruments.result import InstrumentedFit
from fractile.regression.linear_fit import ExactFit, LinearFit
from fractile.regression.mixed.result import LinearMixedFit
from fractile.regression.nonlinear.result import NonlinearFit, NonlinearMixedFit
from fractile.regression.varying import VaryingFit
from fractile.survival import CensoredQuantileRegressor, SurvivalForest
from fractile.timeseries import CAViaR, QuantileForecaster, QuantileGreyModel

MODELS: dict[str, type[QuantileModel]] = {
    "auto": AutoQuantileRegressor,
    "boosted": BoostedQuantileRegressor,
    "bootstrap": BootstrapQuantileRegressor,
    "conformal": ConformalQuantileRegressor,
    "forest": ForestQuantileRegressor,
    "gaussian-process": GaussianProcessQuantileRegressor,
    "least-squares": LeastSquaresQuantileRegressor,
    "linear": LinearQuantileRegressor,
    "neighbors": NeighborsQuantileRegressor,
    "neural": NeuralQuantileRegressor,
    "per-quantile": PerQuantileRegressor,
    "residual": ResidualQuantileRegressor,
    "ridge": RidgeQuantileRegressor,
    "screened-forest": ScreenedForestQuantileRegressor,
    "transformed": TransformedQuantileRegressor,
}
SPECIAL_MODELS = {  # for other data than any table and one number a row
    "caviar": CAViaR,
    "censored": CensoredQuantileRegressor,
    "forecaster": QuantileForecaster,
    "grey": QuantileGreyModel,
    "growth-chart": GrowthChart,
    "survival-forest": SurvivalForest,
}
PARTS = {"spread-forest": SpreadForest}  # found only inside other models
FITS = {  # results that are not estimators
    "distributed-quantreg": ExactFit,
    "ivquantreg": InstrumentedFit,
    "mixed-quantreg": LinearMixedFit,
    "nonlinear-mixed-quantreg": NonlinearMixedFit,
    "nonlinear-quantreg": NonlinearFit,
    "quantreg": LinearFit,
    "varying-quantreg": VaryingFit,
}


def model_named(name: str) -> TableModel:
    """A new model with its defaults."""
    choices = {name: model for name, model in MODELS.items() if issubclass(model, TableModel)}
    if name not in choices:
        raise ValueError(f"There is no model called {name!r}. Choose from {', '.join(choices)}.")
    return choices[name]()
