"""Fits Q-values for choices that are described by features, from stored transitions.

The network has one action, "take this choice". The next state is the choice that the online network
would take next, so the target is Double DQN's, whatever choices there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from rsi_engine.config.study import DqnSettings
from rsi_engine.rl.batched_mlp import outputs_on_host
from rsi_engine.rl.dqn import Dqn, Variant
from rsi_engine.rl.envs import Array

_SETTINGS = DqnSettings(hidden=(32, 32), lr=1e-3, gamma=1.0, batch_size=128, loss="mse")
_UPDATES, _TARGET_EVERY = 2000, 100


class Lesson(NamedTuple):
    """One learner's view of the transitions."""

    rewards: Array
    discounts: Array
    mask: Array
    """1 for each feature that it may see."""


def fit(
    taken: Array, offered: Array, lessons: Sequence[Lesson], device: torch.device
) -> list[list[tuple[Array, Array]]]:
    """`offered` is (transition, choice, feature): what came next. Gives each learner's layers."""
    count, (size, choices, inputs) = len(lessons), offered.shape
    dqn = Dqn([(0, Variant())] * count, inputs, 1, _SETTINGS, device)
    rewards, discounts, masks = (np.array(part, np.float32) for part in zip(*lessons, strict=True))
    rng, masks = np.random.default_rng(0), masks[:, None]
    for update in range(1, _UPDATES + 1):
        rows = rng.integers(size, size=_SETTINGS.batch_size)
        options = (offered[rows].reshape(-1, inputs) * masks).astype(np.float32)
        values = outputs_on_host(dqn.online.on_host(), options)[..., 0].reshape(count, -1, choices)
        following = offered[rows, values.argmax(2)] * masks
        ends = np.stack([np.zeros_like(rewards[:, rows]), rewards[:, rows], discounts[:, rows]], 2)
        batch = np.concatenate([taken[rows] * masks, following, ends], 2, dtype=np.float32)
        dqn.update(torch.from_numpy(batch).to(device))
        if update % _TARGET_EVERY == 0:
            dqn.copy_to_hard_targets()
    (first, bias), *middle, (last, last_bias) = dqn.online.on_host()
    layers = [(first * masks.mT, bias), *middle, (last[..., :1], last_bias[..., :1])]
    return [[(matrix[n], biases[n, 0]) for matrix, biases in layers] for n in range(count)]
