"""Fit any model on a transformed target."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Floats, is_sorted, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import QuantileModel
from fractile.core.intake import read_target, read_weights
from fractile.core.transforms import NAMED_TRANSFORMS, Function, Transform, TransformedDistribution
from fractile.core.wrappers import final_model, fit_keywords, forwarded, predict_distribution


class TransformedQuantileRegressor(QuantileModel):
    """Fit `model` on a transformed target, and answer on the original scale.

    Quantiles need no bias correction after an increasing transform. The mean and the shortest
    intervals are worked out on the original scale.

    Parameters
    ----------
    model : a fractile model, or a Pipeline that ends in one
    transformation : {"log", "log1p", "logit"} or (forward, inverse)
        A pair must be increasing functions on arrays, each the inverse of the other.

    Attributes
    ----------
    model_ : the fitted copy of `model`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "model": [BaseEstimator],
        "transformation": [StrOptions(set(NAMED_TRANSFORMS)), tuple, list],
    }

    model_: QuantileModel
    targets_: Floats
    images_: Floats

    def __init__(self, model: Any, transformation: str | tuple[Function, Function] = "log") -> None:
        self.model = model
        self.transformation = transformation

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit a copy of the model on the transformed `y`. `groups` is for models that take it."""
        self._validate_params()
        final_model(self.model)
        weights = read_weights(sample_weight)
        y = read_target(y, None if weights is None else len(weights), weights)
        if weights is not None:  # a deleted row may lie outside the transform's domain
            y = np.where(weights > 0, y, y[weights.argmax()])
        targets, positions = np.unique(y, return_inverse=True)
        images = self._checked_images(targets)
        fit_arguments = fit_keywords(self.model, sample_weight=sample_weight, groups=groups)
        self.model_ = clone(self.model).fit(X, images[positions], **fit_arguments)
        self.targets_, self.images_ = targets, images
        return self

    def predict_distribution(self, X: Any) -> Distribution:
        """The distribution of the target for each row of `X`, on the original scale."""
        check_is_fitted(self)
        return self._on_original_scale(predict_distribution(self.model_, X))

    def oob_distribution(self) -> Distribution:
        """The out-of-bag distributions of a forest inside, on the original scale."""
        check_is_fitted(self)
        forest: Any = final_model(self.model_)
        return self._on_original_scale(forest.oob_distribution())

    def __getattr__(self, name: str) -> Any:
        return forwarded(self, "model_", name)

    def _on_original_scale(self, inner: Distribution) -> Distribution:
        forward, inverse, _ = self._functions()
        transform = Transform(forward, inverse, self.targets_, self.images_)
        return TransformedDistribution(inner, transform)

    def _functions(self) -> tuple[Function, Function, str]:
        if isinstance(self.transformation, str):
            return NAMED_TRANSFORMS[self.transformation]
        if len(self.transformation) != 2 or not all(map(callable, self.transformation)):
            raise ValueError("transformation must be a name or two functions, (forward, inverse).")
        return *self.transformation, "Choose one that is defined for every target."

    def _checked_images(self, targets: Floats) -> Floats:
        forward, inverse, advice = self._functions()
        with np.errstate(all="ignore"):
            images = np.asarray(forward(targets), dtype=np.float64)
        if not np.isfinite(images).all():
            outside = targets[~np.isfinite(images)][0]
            raise ValueError(f"The transformation is not defined at y = {outside:g}. {advice}")
        if not is_sorted(images):
            raise ValueError("The transformation must be increasing, or quantiles change places.")
        if not np.allclose(inverse(images), targets, rtol=1e-6, atol=1e-9 * np.abs(targets).max()):
            raise ValueError("The second function of the transformation does not undo the first.")
        return images

    def _own_levels(self) -> Floats | None:
        return final_model(self.model)._own_levels()

    def _validate_state(self) -> None:
        self._functions()
        require(self.targets_.ndim == 1 and self.targets_.shape == self.images_.shape, "targets")
        require(len(self.images_) > 0 and is_sorted(self.images_), "targets")
