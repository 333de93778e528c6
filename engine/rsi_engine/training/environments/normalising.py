"""Scales each learner's observations and rewards by their running means and variances."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.utils import update_mean_var_count_from_moments

from rsi_engine.training.environments.envs import EnvSpec, leaves
from rsi_engine.training.environments.vector_envs import Array

LIMIT = 10.0  # Scaled values are clipped to this size.
_MIN_VARIANCE = 1e-8
_merged_moments: Any = update_mean_var_count_from_moments


class Normaliser:
    """Holds `mean` and `scale`, shaped (learners, 1, features), and `reward_scale`.

    `mode` is the value of `--normalise`. Rewards are divided by the spread of the discounted
    return, so that values come out near 1 in any units. One-hot inputs are left as they are.
    """

    def __init__(self, env: EnvSpec, learners: int, num_envs: int, gamma: float, mode: str) -> None:
        self._gamma = gamma
        self.is_on = mode != "none"
        parts = [part for _, part in leaves(env.observation_space)]
        is_box = [isinstance(part, gym.spaces.Box) for part in parts]
        is_continuous = np.repeat(is_box, [gym.spaces.flatdim(part) for part in parts])
        scales_features = is_continuous & (mode in ("both", "observations"))
        self.limits = np.where(scales_features, LIMIT, np.inf).astype(np.float32)
        # These have a column for each feature, and a last one for the discounted return.
        self._is_scaled = np.append(scales_features, mode in ("both", "rewards"))
        self._mean = np.zeros((learners, 1, env.obs_size + 1))
        self._variance = np.zeros_like(self._mean)
        self._count = np.zeros(1)
        self._returns = np.zeros((learners, num_envs))
        self.refresh()

    def state_dict(self) -> dict[str, Array]:
        """Returns the running moments, from which `refresh` works out the scales."""
        return {
            "scaling mean": self._mean,
            "scaling variance": self._variance,
            "scaling count": self._count,
            "scaling returns": self._returns,
        }

    def update(self, obs: Array, rewards: Array, ended: Array) -> None:
        """Takes in consecutive steps, in arrays that are shaped (steps, environments, ...)."""
        if not self.is_on:
            return
        returns = np.empty(rewards.shape)
        running = self._returns.reshape(-1)
        for step, (reward, goes_on) in enumerate(zip(rewards, ~ended, strict=True)):
            returns[step] = self._gamma * running + reward
            running[:] = returns[step] * goes_on
        rows = np.dstack([obs, returns]).reshape(len(obs), *self._returns.shape, -1)
        mean = rows.mean((0, 2))[:, None]
        variance = rows.var((0, 2))[:, None]
        self._mean[:], self._variance[:], self._count[:] = _merged_moments(
            self._mean, self._variance, self._count[0], mean, variance, len(obs) * rows.shape[2]
        )
        self.refresh()

    def refresh(self) -> None:
        """Works the scales out from the moments. What has never varied is only centred."""
        has_varied = self._is_scaled & (self._variance > _MIN_VARIANCE)
        scales = (np.where(has_varied, self._variance, 1.0) ** -0.5).astype(np.float32)
        self.mean = np.where(self._is_scaled, self._mean, 0.0).astype(np.float32)[..., :-1]
        self.scale = scales[..., :-1]
        self.reward_scale = scales[..., -1:]

    def scaled(self, obs: Array) -> Array:
        """Returns observations, shaped (learners, rows, features), as the networks take them."""
        if not self.is_on:
            return obs
        return scaled(obs, self.mean, self.scale, self.limits)


def scaled(obs: Array, mean: Array, scale: Array, limits: Array) -> Array:
    """Centres and scales observations, and clips them to ±`limits`."""
    result: Array = (obs - mean) * scale
    np.maximum(result, -limits, out=result)  # On small arrays, these two are faster than `clip`.
    np.minimum(result, limits, out=result)
    return result
