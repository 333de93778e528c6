"""Steps many copies of a Gymnasium environment together.

No copy resets itself, so the false transition of Gymnasium's autoreset cannot arise.
"""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rsi_engine.util.errors import UsageError
from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators import environment

Array = NDArray[Any]


class EnvSpec:
    """Describes a Gymnasium environment's spaces and limits, and makes copies of it."""

    def __init__(self, env_id: str, env_args: dict[str, Any], max_steps: int | None) -> None:
        try:
            sample = environment.make_checked(env_id, env_args)
        except TaskError as error:
            raise UsageError(str(error)) from error
        self.env_id, self.env_args = env_id, env_args
        self.observation_space, self.action_space = sample.observation_space, sample.action_space
        if not self.observation_space.is_np_flattenable:
            raise UsageError(f"A network cannot read {self.observation_space}.")
        self.obs_size = gym.spaces.flatdim(self.observation_space)
        self.is_discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self.max_steps: int = environment.describe(sample, max_steps)["max_steps"]
        self.solved_at = sample.spec.reward_threshold if sample.spec and not max_steps else None
        self.is_reusable = environment.is_reusable(sample)
        sample.close()

    @property
    def action_size(self) -> int:
        """Counts the actions if they are discrete, or else the numbers in one action."""
        return int(gym.spaces.flatdim(self.action_space))

    def make(self, count: int) -> "GymVectorEnv | VectorCartPole":
        if self.env_id == "CartPole-v1" and not self.env_args:
            return VectorCartPole(count)
        return GymVectorEnv(self, count)

    def start(self, seeds: Sequence[int]) -> "GymVectorEnv | VectorCartPole":
        """Makes one copy for each seed, and resets it with that seed."""
        envs = self.make(len(seeds))
        for index, seed in enumerate(seeds):
            envs.reset(index, seed)
        return envs


class GymVectorEnv:
    """Steps copies of any Gymnasium environment in turn. The caller applies the time limit."""

    def __init__(self, spec: EnvSpec, count: int) -> None:
        self._spec, space = spec, spec.observation_space
        self._envs: dict[int, gym.Env[Any, Any]] = {}
        self.obs = np.zeros((count, spec.obs_size), np.float32)  # It is overwritten in place.
        self._is_flat = isinstance(space, gym.spaces.Box) and len(space.shape) == 1

    def reset(self, index: int, seed: int) -> None:
        if index not in self._envs or not self._spec.is_reusable:
            if old := self._envs.get(index):
                old.close()
            self._envs[index] = environment.make(self._spec.env_id, self._spec.env_args)
        self.obs[index] = self._flatten(self._envs[index].reset(seed=seed)[0])

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        """Returns rewards, terminated and truncated. Inactive copies stay still and give zeros."""
        count, env_actions = len(actions), self._to_action_space(actions)
        rewards = np.zeros(count)
        terminated, truncated = np.zeros(count, bool), np.zeros(count, bool)
        for n in range(count) if active is None else np.flatnonzero(active).tolist():
            obs, rewards[n], terminated[n], truncated[n], _ = self._envs[n].step(env_actions[n])
            self.obs[n] = self._flatten(obs)
        return rewards, terminated, truncated

    def _to_action_space(self, actions: Array) -> Any:
        space: Any = self._spec.action_space
        if self._spec.is_discrete:
            return (actions + space.start if space.start else actions).tolist()
        return np.clip(actions.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)

    def _flatten(self, obs: Any) -> Any:
        return obs if self._is_flat else gym.spaces.flatten(self._spec.observation_space, obs)


class VectorCartPole:
    """Acts as a fast `GymVectorEnv` of CartPole. Gymnasium's own vector form has only one seed."""

    def __init__(self, count: int) -> None:
        self._state, self._ones = np.zeros((4, count)), np.ones(count)
        self._true, self._false = np.ones(count, bool), np.zeros(count, bool)
        self.obs = np.zeros((count, 4), np.float32)

    def reset(self, index: int, seed: int) -> None:
        state = np.random.default_rng(seed).uniform(-0.05, 0.05, 4)
        self._state[:, index] = self.obs[index] = state

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        if len(actions) == 1 and active is None:  # On one number, `math` is ten times as fast.
            *state, fell = _cartpole_step(self._state[:, 0].tolist(), int(actions[0]), 0.02, math)
            self._state[:, 0] = self.obs[0] = state
            return self._ones, self._true if fell else self._false, self._false
        dt = 0.02 if active is None else 0.02 * active
        *state, fell = _cartpole_step(self._state, actions, dt, np)
        self._state[:] = state
        self.obs[:] = self._state.T
        if active is None:
            return self._ones, fell, self._false
        return self._ones * active, fell & active, self._false


def _cartpole_step(state: Any, action: Any, dt: Any, maths: Any) -> tuple[Any, ...]:
    """Returns the next state and whether the pole fell. `maths` is `math`, or `np` for arrays."""
    x, x_dot, theta, theta_dot = state
    cos, sin = maths.cos(theta), maths.sin(theta)
    push = (20.0 * action - 10.0 + 0.05 * (theta_dot * theta_dot) * sin) / 1.1
    theta_acc = (9.8 * sin - cos * push) / (0.5 * (4.0 / 3.0 - 0.1 * (cos * cos) / 1.1))
    x_acc = push - 0.05 * theta_acc * cos / 1.1
    x, theta = x + dt * x_dot, theta + dt * theta_dot
    fell = (abs(x) > 2.4) | (abs(theta) > 12 * 2 * math.pi / 360)
    return x, x_dot + dt * x_acc, theta, theta_dot + dt * theta_acc, fell
