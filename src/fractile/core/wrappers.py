"""Reach one of our models inside a scikit-learn Pipeline or a fitted search."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fractile.core.distribution import Distribution
from fractile.core.estimator import QuantileModel


def predict_distribution(model: Any, X: Any) -> Distribution:
    """`model.predict_distribution(X)`, also for a Pipeline or a fitted search around a model."""
    while (inner := _unwrap(model)) is not None:
        if isinstance(model, Pipeline) and len(model) > 1:
            X = model[:-1].transform(X)
        model = inner
    predictor = model if hasattr(model, "predict_distribution") else final_model(model)
    return predictor.predict_distribution(X)


def final_model(model: Any) -> QuantileModel:
    while (inner := _unwrap(model)) is not None:
        model = inner
    if not isinstance(model, QuantileModel):
        raise TypeError(
            f"Expected a fractile model, or a Pipeline that ends in one, but got {model!r}."
        )
    return model


def forwarded(wrapper: Any, inner: str, name: str) -> Any:
    """For the `__getattr__` of a model that leaves reading the table to the one inside it."""
    if name in ("n_features_in_", "feature_names_in_", "schema_"):
        return getattr(getattr(wrapper, inner), name)
    raise AttributeError(f"{type(wrapper).__name__!r} object has no attribute {name!r}")


def was_given_levels(model: Any) -> bool:
    """A model that is used inside another must answer any level, so it may have none."""
    return model is not None and final_model(model)._own_levels() is not None


def is_quantile_model(model: Any) -> bool:
    inner = _unwrap(model)
    return isinstance(model, QuantileModel) if inner is None else is_quantile_model(inner)


def fit_keywords(model: Any, **arguments: Any) -> dict[str, Any]:
    """The keywords by which `model.fit` hands those that are not None to its final step."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return {prefix + name: value for name, value in arguments.items() if value is not None}


def takes_groups(model: Any) -> bool:
    """Whether a model, or the one that it wraps, can hold out whole groups."""
    model = final_model(model)
    inner = model.get_params(deep=False).get("model")
    return takes_groups(inner) if inner is not None else bool(has_fit_parameter(model, "groups"))


def prepared(estimator: Any, seed: int, n_jobs: int | None) -> Any:
    """A copy that takes the outer model's seed and threads, unless it was given its own."""
    model = clone(estimator)
    given = {"random_state": seed, "n_jobs": n_jobs}
    unset = {
        key: given[name]
        for key, value in model.get_params().items()
        if (name := key.rpartition("__")[2]) in given and value is None
    }
    return model.set_params(**unset)


def _unwrap(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
