"""The table of names that the command line and model files share. A name never changes."""

from fractile.core.estimator import QuantileModel
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.transformed import TransformedQuantileRegressor

MODELS: dict[str, type[QuantileModel]] = {
    "forest": ForestQuantileRegressor,
    "transformed": TransformedQuantileRegressor,
}
