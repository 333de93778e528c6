"""Steps many copies of a Gymnasium environment together.

No copy resets itself, so the false transition of Gymnasium's autoreset cannot arise. The caller
applies the time limit.
"""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from numpy.typing import NDArray

from rsi_engine.training.environments.processes import Remote
from rsi_engine.util.errors import RunError
from rsi_sandbox.worker.common.errors import summarise

Array = NDArray[Any]
Stepped = tuple[Array, Array, Array]
_LIBRARY_FOLDERS = {"site-packages", "rsi_engine"}


class VectorEnv(ABC):
    """Holds the copies' flattened observations in `obs`, which each call overwrites in place."""

    def __init__(self, count: int, obs_size: int) -> None:
        self.obs = np.zeros((count, obs_size), np.float32)
        self.successes = np.full(count, np.nan)  # The last `info["is_success"]` of each copy.

    @abstractmethod
    def reset(self, index: int, seed: int) -> None:
        """Starts a new episode in one copy."""

    @abstractmethod
    def step(self, actions: Array, active: Array | None = None) -> Stepped:
        """Returns rewards, terminated and truncated. Inactive copies stay still and give zeros."""

    def close(self) -> None:  # noqa: B027 (most kinds hold nothing to release)
        """Releases the copies."""


class SerialEnvs(VectorEnv):
    """Steps copies of any environment in turn. With `remakes`, each episode gets a new one."""

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        spaces: tuple[Any, Any],
        count: int,
        remakes: bool,
    ) -> None:
        space, self._actions = spaces
        super().__init__(count, gym.spaces.flatdim(space))
        self._envs: dict[int, gym.Env[Any, Any]] = {}
        self._make = make
        self._remakes = remakes
        self._observations = space
        self._is_flat = isinstance(space, gym.spaces.Box) and len(space.shape) == 1

    def reset(self, index: int, seed: int) -> None:
        try:
            if self._remakes and index in self._envs:
                self._envs.pop(index).close()
            if index not in self._envs:
                self._envs[index] = self._make()
            obs, _ = self._envs[index].reset(seed=seed)
            self.obs[index] = self._flatten(obs)
        except Exception as error:
            raise RunError(describe_failure("reset", error)) from error
        self.successes[index] = np.nan

    def step(self, actions: Array, active: Array | None = None) -> Stepped:
        count = len(actions)
        env_actions = self._to_action_space(actions)
        rewards = np.zeros(count)
        terminated = np.zeros(count, bool)
        truncated = np.zeros(count, bool)
        indices = range(count) if active is None else np.flatnonzero(active).tolist()
        try:
            for n in indices:
                stepped = self._envs[n].step(env_actions[n])
                obs, rewards[n], terminated[n], truncated[n], info = stepped
                self.obs[n] = obs if self._is_flat else self._flatten(obs)
                if "is_success" in info:
                    self.successes[n] = info["is_success"]
        except Exception as error:
            raise RunError(describe_failure("step", error)) from error
        return rewards, terminated, truncated

    def close(self) -> None:
        while self._envs:
            _, env = self._envs.popitem()
            env.close()

    def _to_action_space(self, actions: Array) -> Any:
        space = self._actions
        if isinstance(space, gym.spaces.Discrete):
            if space.start:
                actions = actions + space.start
            return actions.tolist()
        return actions.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)

    def _flatten(self, obs: Any) -> Any:
        if self._is_flat:
            return obs
        return gym.spaces.flatten(self._observations, obs)


class _Share(SerialEnvs):
    """Holds one process's share of `ParallelEnvs`. Its calls also return the observations."""

    def reset_one(self, index: int, seed: int) -> Array:
        self.reset(index, seed)
        return np.asarray(self.obs[index])

    def step_all(self, actions: Array, active: Array | None) -> Array:
        """Returns a row for each copy: reward, terminated, truncated, success and observation."""
        return np.column_stack([*self.step(actions, active), self.successes, self.obs])


class ParallelEnvs(VectorEnv):
    """Deals the copies of a `SerialEnvs` out to several processes, with the same results."""

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        spaces: tuple[Any, Any],
        count: int,
        remakes: bool,
        processes: int,
    ) -> None:
        super().__init__(count, gym.spaces.flatdim(spaces[0]))
        sizes = (len(range(first, count, processes)) for first in range(processes))
        self._shares = [Remote(_Share, make, spaces, size, remakes) for size in sizes]

    def reset(self, index: int, seed: int) -> None:
        place, share = divmod(index, len(self._shares))
        self._shares[share].send("reset_one", place, seed)
        self.obs[index] = self._shares[share].receive()
        self.successes[index] = np.nan

    def step(self, actions: Array, active: Array | None = None) -> Stepped:
        outcome = np.zeros((len(actions), 3))
        asked = []
        for first, share in enumerate(self._shares):
            own = slice(first, None, len(self._shares))
            own_active = None if active is None else active[own]
            if own_active is None or own_active.any():
                share.send("step_all", actions[own], own_active)
                asked.append((own, share))
        for own, share in asked:
            rows = share.receive()
            outcome[own] = rows[:, :3]
            self.successes[own] = rows[:, 3]
            self.obs[own] = rows[:, 4:]
        rewards, terminated, truncated = outcome.T
        return rewards, terminated > 0, truncated > 0

    def close(self) -> None:
        while self._shares:
            self._shares.pop().close()


class CartPoles(VectorEnv):
    """Adapts Gymnasium's vector CartPole, which has one seed for all copies and resets them."""

    def __init__(self, count: int) -> None:
        super().__init__(count, 4)
        self._env: Any = CartPoleVectorEnv(count)
        self._env.reset(seed=0)

    def reset(self, index: int, seed: int) -> None:
        start = np.random.default_rng(seed).uniform(self._env.low, self._env.high, 4)
        self._env.state[:, index] = start
        self.obs[index] = start

    def step(self, actions: Array, active: Array | None = None) -> Stepped:
        before = self._env.state
        # Otherwise the next step would reset the copies that have just ended.
        self._env.prev_done[:] = False
        obs, rewards, terminated, _, _ = self._env.step(actions)
        if active is not None:
            self._env.state = np.where(active, self._env.state, before)
            obs = self._env.state.T
            rewards = rewards * active
            terminated = terminated & active
        self.obs[:] = obs
        return rewards, terminated, np.zeros(len(actions), bool)


def describe_failure(method: str, error: Exception) -> str:
    """Says how an environment failed and, if it did so in its own code, on which line."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if _LIBRARY_FOLDERS.isdisjoint(Path(frame.filename).parts)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"The environment failed in {method}(){place}: {summarise(error).rstrip('.')}."
