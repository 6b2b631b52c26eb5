"""Reach one of our models inside a scikit-learn Pipeline or a fitted search."""

from typing import Any

from sklearn.pipeline import Pipeline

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


def weight_argument(model: Any, sample_weight: Any) -> dict[str, Any]:
    """The keyword by which `model.fit` hands weights to its final step."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return {} if sample_weight is None else {f"{prefix}sample_weight": sample_weight}


def _unwrap(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
