"""Fits Q-values to stored transitions, for choices that are each described by features.

The network scores one choice at a time. The next state is the choice that the online network would
take next, so the target is Double DQN's, however many choices there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from rsi_engine.config.training import plain_dqn
from rsi_engine.training.algorithms.batched_mlp import NumpyLayers, forward_numpy
from rsi_engine.training.algorithms.dqn import DQN, Variant
from rsi_engine.training.environments.vector_envs import Array

_SETTINGS = plain_dqn(hidden=(32, 32), lr=1e-3, gamma=1.0, batch_size=128, loss="mse")
_UPDATES = 12_000
_TARGET_EVERY = 150


class Objective(NamedTuple):
    """Gives one learner its reward and discount for each transition."""

    rewards: Array
    discounts: Array


def fit(
    taken: Array, offered: Array, objectives: Sequence[Objective], device: torch.device
) -> list[list[tuple[Array, Array]]]:
    """Returns a network's layers for each objective. `offered` holds each row's next choices."""
    count = len(objectives)
    size, num_choices, num_features = offered.shape
    dqn = DQN([(0, Variant())] * count, num_features, 1, _SETTINGS, device)
    rewards = np.array([each.rewards for each in objectives], np.float32)
    discounts = np.array([each.discounts for each in objectives], np.float32)
    actions = np.zeros((count, _SETTINGS.batch_size))  # A network has only one Q-value.
    rng = np.random.default_rng(0)
    for update in range(1, _UPDATES + 1):
        rows = rng.integers(size, size=_SETTINGS.batch_size)
        choices = np.tile(offered[rows].reshape(-1, num_features).astype(np.float32), (count, 1, 1))
        q_values = forward_numpy(dqn.online.numpy_layers(), choices)[..., 0]
        best_choices = q_values.reshape(count, -1, num_choices).argmax(2)
        obs = np.tile(taken[rows], (count, 1, 1))
        next_obs = offered[rows, best_choices]
        batch = np.dstack([obs, next_obs, actions, rewards[:, rows], discounts[:, rows]])
        dqn.update(torch.from_numpy(batch.astype(np.float32)).to(device))
        if update % _TARGET_EVERY == 0:
            dqn.sync_hard_targets()
    return _separate_networks(dqn.online.numpy_layers(), count)


def _separate_networks(layers: NumpyLayers, count: int) -> list[list[tuple[Array, Array]]]:
    """Gives each learner's own layers, which output only the Q-value."""
    last_weights, last_biases = layers[-1]
    last = (last_weights[..., :1], last_biases[..., :1])
    trimmed = [*layers[:-1], last]
    return [
        [(weights[learner], biases[learner, 0]) for weights, biases in trimmed]
        for learner in range(count)
    ]
