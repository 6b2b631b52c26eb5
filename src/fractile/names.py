"""The table of names that the command line and model files share. A name never changes."""

from fractile.core.estimator import QuantileModel
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.linear import LinearQuantileRegressor
from fractile.models.transformed import TransformedQuantileRegressor
from fractile.regression.result import QuantileFit

MODELS: dict[str, type[QuantileModel]] = {
    "forest": ForestQuantileRegressor,
    "linear": LinearQuantileRegressor,
    "transformed": TransformedQuantileRegressor,
}
FITS = {"quantreg": QuantileFit}  # results that are not estimators
