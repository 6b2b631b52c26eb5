"""fractile's network, folds, optimiser and stopping rule, in a plain PyTorch loop."""

import math

import numpy as np
import torch
from sklearn.model_selection import KFold
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from fractile.core.grid import KNOTS
from fractile.core.scaling import Standard
from fractile.learners.network import staircase

LEVELS, STEPS = (torch.tensor(part, dtype=torch.float32) for part in (KNOTS, staircase(KNOTS)))
IS_MIDDLE = torch.arange(len(KNOTS)) == len(KNOTS) // 2


def quantiles(network, X):
    outputs = network(X)
    return torch.where(IS_MIDDLE, outputs, outputs.abs()) @ STEPS


def loss(network, X, y):
    errors = y[:, None] - quantiles(network, X)
    return torch.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def train(X, y, X_stop, y_stop):
    nn = torch.nn
    last = nn.Linear(64, len(KNOTS))
    last.weight.data.zero_()
    last.bias.data = (~IS_MIDDLE).float()
    network = nn.Sequential(
        nn.Linear(X.shape[1], 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), last
    )
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.98))
    optimiser = torch.optim.AdamW(network.parameters(), 0.01, (0.9, 0.99), weight_decay=0.03)
    run = min(max(2 * math.ceil(len(y) / 128), 16), 512)
    batches = (batch for _ in range(1000) for batch in torch.randperm(len(y)).split(128))
    best_loss, best_step, best = math.inf, 0, None
    for step, batch in enumerate(batches, 1):
        optimiser.zero_grad()
        loss(network, X[batch], y[batch]).backward()
        optimiser.step()
        average.update_parameters(network)
        if step % run == 0:
            with torch.no_grad():
                held_out = loss(average, X_stop[:4096], y_stop[:4096]).item()
            if held_out < best_loss * (1 - 5e-4):
                best_loss, best_step = held_out, step
                best = {name: part.clone() for name, part in average.state_dict().items()}
            if step - best_step >= 20 * run + best_step // 8:
                break
    average.load_state_dict(best or average.state_dict())
    return average


def fit(X, y):
    torch.manual_seed(0)
    features, target = Standard.learn(X), Standard.learn(y)
    X, y = torch.tensor(features.tame(X)).float(), torch.tensor(target.apply(y)).float()
    folds = KFold(5, shuffle=True, random_state=0).split(X)
    return features, target, [train(X[fit], y[fit], X[stop], y[stop]) for fit, stop in folds]


def predict(model, X, levels):
    features, target, networks = model
    with torch.no_grad():
        X = torch.tensor(features.tame(X)).float()
        table = np.mean([quantiles(network, X).numpy() for network in networks], axis=0)
    return target.undo(table[:, np.searchsorted(KNOTS, levels - 1e-9)])
