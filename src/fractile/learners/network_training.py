"""Train a `Network` with JAX, a compiled run of many steps at a time."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fractile.calibration.folds import Split
from fractile.core.arrays import Floats, Indices, evenly_spaced
from fractile.core.deadlines import is_out_of_time
from fractile.learners.network import Network, forward, initial_layers, staircase

try:
    import jax
    import jax.numpy as jnp
    import optax
except ImportError as error:
    raise ImportError(
        "Training a network needs JAX and Optax. Install them with: pip install jax optax"
    ) from error

_SHORTEST_RUN, _LONGEST_RUN = 16, 512  # steps between looks at the held-out loss
_MOST_STOP_ROWS = 4_096
_LEAST_GAIN = 5e-4  # a share of the loss
_AVERAGING = 0.98  # the weights kept are a moving average, which does a falling learning rate's job


class NetworkSettings(NamedTuple):
    hidden: tuple[int, ...]
    composite: bool
    learning_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int


class Rows(NamedTuple):
    """On the device, and padded to a few sizes so that most tables reuse compiled code."""

    arrays: Any  # the points, targets and weights; the last row is padding, of weight 0
    n_columns: int

    @classmethod
    def of(cls, points: Floats, y: Floats, weights: Floats) -> "Rows":
        n_rows, n_columns = points.shape
        extra = (2 ** n_rows.bit_length() if n_rows < 2**16 else n_rows + 1) - n_rows
        extra = max(extra, 2048 - n_rows)
        padded = np.zeros((n_rows + extra, -(-n_columns // 8) * 8), np.float32)
        padded[:n_rows, :n_columns] = points
        vectors = [np.pad(part, (0, extra)).astype(np.float32) for part in (y, weights)]
        return cls(jax.device_put((padded, *vectors)), n_columns)


def train(
    rows: Rows, levels: Floats, split: Split, settings: NetworkSettings, n_steps: int | None = None
) -> Network:
    """Stop once the loss on the split's test rows has stalled, or else after `n_steps`."""
    rng = np.random.default_rng(split.seed)
    layers = initial_layers([rows.n_columns, *settings.hidden, len(levels)], rng)
    layers[0] = np.pad(layers[0], [(0, rows.arrays[0].shape[1] - rows.n_columns), (0, 0)])
    shapes = tuple(layer.shape for layer in layers)
    weights = np.concatenate([layer.ravel() for layer in layers])
    is_free = np.ones(shapes[-1], bool)
    if settings.composite:  # the gaps keep only their biases
        is_free[1:] = np.arange(len(levels)) == len(levels) // 2
    mask = np.append(np.ones(len(weights) - is_free.size), is_free)
    constants = jax.device_put(
        [part.astype(np.float32) for part in (levels, staircase(levels), mask)]
    )

    stop = split.test[evenly_spaced(len(split.test), _MOST_STOP_ROWS)]
    n_stop = max(256, 2 ** (len(stop) - 1).bit_length())
    stop = jax.device_put(
        np.pad(stop, (0, n_stop - len(stop)), constant_values=-1).astype(np.int32)
    )
    epoch = math.ceil(len(split.train) / settings.batch_size)
    run = int(np.clip(2 * epoch, _SHORTEST_RUN, _LONGEST_RUN))
    batches = _batches(split.train, run, settings.batch_size, rng)
    rates = np.float32(settings.learning_rate), np.float32(settings.weight_decay)

    state = _start(weights)
    best_loss, best_step, best = np.inf, 0, weights
    for step in range(run, (n_steps or settings.max_epochs * epoch) + run, run):
        state, loss = _run(shapes, state, rows.arrays, constants, rates, next(batches), run, stop)
        if n_steps or float(loss) < best_loss * (1 - _LEAST_GAIN):
            best_loss, best_step, best = float(loss), step, np.asarray(state[2])
        # Progress slows as training goes on, so patience grows with it.
        if step - best_step >= settings.patience * run + best_step // 8 or is_out_of_time():
            break
    if not np.isfinite(best_loss):
        raise ArithmeticError("Training diverged. Lower learning_rate.")
    first, *rest = _unflatten(best, shapes)
    return Network((first[: 1 + rows.n_columns], *rest), best_step)


def _batches(rows: Indices, run: int, size: int, rng: np.random.Generator) -> Iterator[Any]:
    """Shuffled epochs, cut into runs. Each is padded to the longest, to keep its shape."""
    waiting = rows[:0]
    while True:
        if (n_epochs := math.ceil((run * size - len(waiting)) / len(rows))) > 0:
            waiting = np.append(waiting, rng.permuted(np.tile(rows, (n_epochs, 1)), axis=1))
        batches = np.zeros((_LONGEST_RUN, size), np.int32)
        batches[:run], waiting = waiting[: run * size].reshape(run, size), waiting[run * size :]
        yield batches


def _unflatten(weights: Any, shapes: tuple[tuple[int, ...], ...]) -> list[Any]:
    ends = np.cumsum([0, *map(math.prod, shapes)])
    return [weights[ends[k] : ends[k + 1]].reshape(shape) for k, shape in enumerate(shapes)]


@jax.jit
def _start(weights: Any) -> Any:
    """The weights, the optimiser's state and the average. One flat array makes each step cheap."""
    return weights, optax.adamw(0.0).init(weights), weights


@functools.partial(jax.jit, static_argnums=0)
def _run(
    shapes: Any,
    state: Any,
    data: Any,
    constants: Any,
    rates: Any,
    batches: Any,
    run: int,
    stop: Any,
) -> Any:
    levels, steps, mask = constants
    optimiser = optax.adamw(rates[0], b2=0.99, weight_decay=rates[1])

    def loss(weights: Any, batch: Any) -> Any:
        points, y, row_weights = (part[batch] for part in data)
        errors = y[:, None] - forward(_unflatten(weights, shapes), points, steps, jnp)
        return jnp.mean(row_weights[:, None] * errors * (levels - (errors < 0)))

    def step(i: int, state: Any) -> Any:
        weights, moments, average = state
        gradient = mask * jax.grad(loss)(weights, batches[i])
        change, moments = optimiser.update(gradient, moments, weights)
        weights = optax.apply_updates(weights, change)
        return weights, moments, optax.incremental_update(weights, average, 1 - _AVERAGING)

    state = jax.lax.fori_loop(0, run, step, state)
    return state, loss(state[2], stop)
