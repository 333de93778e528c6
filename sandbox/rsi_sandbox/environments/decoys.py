"""Defines a family of quick environments with many local optima, for the controller's lab."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
_INPUTS = 4
_OUTPUTS = 2


class Decoys(gym.Env[Vector, Vector]):
    """Each step, aim at one of several targets, which move with the observation.

    The reward falls off with the distance from a target, and targets differ in what they pay.
    `layout` picks the targets. The lower `width` is, the easier it is to miss the best one.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (_INPUTS,), np.float64)
    action_space = gym.spaces.Box(-np.inf, np.inf, (_OUTPUTS,), np.float64)

    def __init__(self, layout: int = 0, targets: int = 6, width: float = 1.0) -> None:
        rng = np.random.default_rng(layout)
        self._motions = rng.normal(0, 0.7, (targets, _OUTPUTS, _INPUTS))
        self._prizes = np.linspace(0.5, 1, targets)
        self._width = width

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Vector, Any]:
        super().reset(seed=seed)
        self._rewards = np.zeros(len(self._prizes))
        return self._observe(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        """Pays only for the target that the whole episode has followed best."""
        misses = ((self._motions @ self._observation - action) ** 2).sum(1)
        before = self._rewards.max()
        self._rewards += self._prizes / (1 + misses / self._width)
        return self._observe(), float(self._rewards.max() - before), False, False, {}

    def _observe(self) -> Vector:
        self._observation = self.np_random.normal(size=_INPUTS)
        return self._observation


gym.register("RsiDecoys-v0", f"{__name__}:Decoys", max_episode_steps=4)
