"""A dense network whose outputs are quantiles. The same code runs under NumPy and JAX."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fractile.core.arrays import Floats, require

Weights = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Weights, ...]  # each is (1 + n_inputs, n_outputs), with the biases first
    n_steps: int  # of training, up to the best weights

    def predict(self, points: Floats, levels: Floats) -> Floats:
        return np.asarray(forward(self.layers, points, staircase(levels), np))

    def validate(self, n_inputs: int, n_outputs: int) -> None:
        for layer in self.layers:
            require(layer.ndim == 2 and len(layer) == 1 + n_inputs, "layers")
            require(np.isfinite(layer).all(), "layers")
            n_inputs = layer.shape[1]
        require(len(self.layers) > 0 and n_inputs == n_outputs, "layers")


def forward(layers: Sequence[Any], points: Any, steps: Any, xp: Any) -> Any:
    """One output is the middle quantile. The sizes of the others are gaps, so none can cross."""
    for layer in layers[:-1]:
        inputs = points @ layer[1:] + layer[0]
        points = inputs * (1 + xp.tanh(0.8 * inputs)) / 2  # nearly GELU, and cheaper
    outputs = points @ layers[-1][1:] + layers[-1][0]
    is_middle = np.arange(len(steps)) == len(steps) // 2
    return xp.where(is_middle, outputs, xp.abs(outputs)) @ steps


def staircase(levels: Floats) -> Floats:
    """The matrix that adds up gaps outwards from the middle. Gaps of 1 give a normal's shape."""
    scores, middle = ndtri(levels), len(levels) // 2
    steps = np.zeros((len(levels), len(levels)))
    steps[middle] = 1
    for k in range(middle):
        steps[k, : k + 1] = scores[k] - scores[k + 1]
    for k in range(middle + 1, len(levels)):
        steps[k, k:] = scores[k] - scores[k - 1]
    return steps


def initial_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Weights]:
    layers = [
        np.vstack([np.zeros(n_out), rng.normal(0, max(n_in, 1) ** -0.5, (n_in, n_out))])
        for n_in, n_out in itertools.pairwise(widths)
    ]
    layers[-1][0], layers[-1][1:] = np.arange(widths[-1]) != widths[-1] // 2, 0
    return [layer.astype(np.float32) for layer in layers]
