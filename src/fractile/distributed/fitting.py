"""`fit`: choose the way to fit a model on partitions."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from sklearn.base import clone

from fractile.core.threads import serial_blas
from fractile.distributed.boosted import fit_boosted
from fractile.distributed.census import Roles, take_census
from fractile.distributed.forest import fit_forest
from fractile.distributed.linear import fit_linear
from fractile.distributed.partitions import connect, open_frame, select
from fractile.distributed.shards import Deal
from fractile.models.boosted import BoostedQuantileRegressor
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.linear import LinearQuantileRegressor

Model = TypeVar(
    "Model", bound=LinearQuantileRegressor | ForestQuantileRegressor | BoostedQuantileRegressor
)


def fit(
    estimator: Model,
    frame: Any,
    target: str,
    *,
    features: Sequence[str] | None = None,
    sample_weight: str | None = None,
    client: Any = None,
) -> Model:
    """Fit a copy of a linear, forest or boosted model. It can be saved and used without Dask.

    Parameters
    ----------
    frame : a Dask DataFrame, or a Parquet file or folder that the workers can read
    target, sample_weight : the names of columns
    features : the columns to learn from; by default all the others
    client : a Dask client, a scheduler's address, "local", or None
        None is the current client, or else a local cluster for the time of the call.
    """
    _check(estimator)
    frame, model = open_frame(frame), cast(Model, clone(estimator))
    if not isinstance(target, str) or not isinstance(sample_weight, str | None):
        raise TypeError("target and sample_weight are the names of columns of the frame.")
    others = [name for name in frame.columns if name not in (target, sample_weight)]
    names: list[str] = (
        [features] if isinstance(features, str) else list(others if features is None else features)
    )
    if not names or target in names:
        raise ValueError("features must name at least one column, and not the target.")
    frame = select(frame, [*names, target, sample_weight])

    with connect(client) as cluster, serial_blas():
        census = take_census(cluster, frame, Roles(names, target, sample_weight))
        if isinstance(model, LinearQuantileRegressor):
            fit_linear(model, cluster, frame, census)
        elif isinstance(model, ForestQuantileRegressor):
            fit_forest(model, cluster, frame, Deal.of(census, model.random_state))
        else:
            fit_boosted(model, cluster, frame, Deal.of(census, model.random_state))
    model.schema_ = census.schema
    return model


def _check(model: Any) -> None:
    if type(model) not in (
        LinearQuantileRegressor,
        ForestQuantileRegressor,
        BoostedQuantileRegressor,
    ):
        raise TypeError(
            f"Linear, forest and boosted models can be fitted on a cluster, but not a "
            f"{type(model).__name__}. Fit that on a sample, from frame.sample()."
        )
    model._validate_params()
    model._own_levels()
    if isinstance(model, LinearQuantileRegressor) and not model._is_plain():
        raise ValueError("On a cluster, a linear model takes no penalty, constraints or joint fit.")
    if isinstance(model, BoostedQuantileRegressor) and model.cv != "auto":
        raise ValueError("On a cluster, rows are held out at random. Leave cv as 'auto'.")
