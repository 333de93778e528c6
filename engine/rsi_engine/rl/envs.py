"""Many environments, stepped together. None resets itself, so no false transition can arise."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rsi_engine.util.errors import UsageError
from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators import environment

Array = NDArray[Any]


class Envs(Protocol):
    observations: Array
    """One flat row for each. It is overwritten in place."""

    def reset(self, place: int, seed: int) -> None: ...

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        """Rewards, terminated and truncated. Those not `active` stay put, with all three zero."""


class World:
    """An environment's facts, and a way to make many of it. Time limits are the caller's job."""

    def __init__(self, env_id: str, env_args: dict[str, Any], max_steps: int | None) -> None:
        try:
            sample = environment.make_checked(env_id, env_args)
        except TaskError as error:
            raise UsageError(str(error)) from error
        self.env_id, self.env_args = env_id, env_args
        self.observation_space, self.action_space = sample.observation_space, sample.action_space
        if not self.observation_space.is_np_flattenable:
            raise UsageError(f"A network cannot read {self.observation_space}.")
        self.inputs = gym.spaces.flatdim(self.observation_space)
        self.max_steps: int = environment.describe(sample, max_steps)["max_steps"]
        self.solved_at = sample.spec.reward_threshold if sample.spec and not max_steps else None
        self.is_reusable = environment.is_reusable(sample)
        self.choices = (
            int(self.action_space.n) if isinstance(self.action_space, gym.spaces.Discrete) else 0
        )
        """How many actions there are; 0 if they are not discrete."""
        sample.close()

    def many(self, count: int) -> Envs:
        return (
            CartPoles(count)
            if self.env_id == "CartPole-v1" and not self.env_args
            else GymEnvs(self, count)
        )


class GymEnvs:
    def __init__(self, world: World, count: int) -> None:
        self._world = world
        self._envs: dict[int, gym.Env[Any, Any]] = {}
        self.observations = np.zeros((count, world.inputs), np.float32)
        space = world.observation_space
        self._is_flat = isinstance(space, gym.spaces.Box) and len(space.shape) == 1

    def reset(self, place: int, seed: int) -> None:
        if place not in self._envs or not self._world.is_reusable:
            if old := self._envs.get(place):
                old.close()
            self._envs[place] = environment.make(self._world.env_id, self._world.env_args)
        self.observations[place] = self._flat(self._envs[place].reset(seed=seed)[0])

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        count, chosen = len(actions), self._meant(actions)
        rewards, terminated, truncated = (
            np.zeros(count),
            np.zeros(count, bool),
            np.zeros(count, bool),
        )
        for n in range(count) if active is None else np.flatnonzero(active).tolist():
            seen, rewards[n], terminated[n], truncated[n], _ = self._envs[n].step(chosen[n])
            self.observations[n] = self._flat(seen)
        return rewards, terminated, truncated

    def _meant(self, actions: Array) -> Any:
        space: Any = self._world.action_space
        if self._world.choices:
            return (actions + space.start if space.start else actions).tolist()
        return np.clip(actions.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)

    def _flat(self, observation: Any) -> Any:
        return (
            observation
            if self._is_flat
            else gym.spaces.flatten(self._world.observation_space, observation)
        )


class CartPoles:
    """Gymnasium's CartPole, step for step, but with a seed for each, which its vector one lacks."""

    def __init__(self, count: int) -> None:
        self._state = np.zeros((4, count))
        self._ones = np.ones(count)
        self._always, self._never = np.ones(count, bool), np.zeros(count, bool)
        self.observations = np.zeros((count, 4), np.float32)

    def reset(self, place: int, seed: int) -> None:
        self._state[:, place] = self.observations[place] = np.random.default_rng(seed).uniform(
            -0.05, 0.05, 4
        )

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        if len(actions) == 1 and active is None:  # On one number, `math` is ten times as quick.
            *state, has_fallen = _cartpole(self._state[:, 0].tolist(), int(actions[0]), 0.02, math)
            self._state[:, 0] = self.observations[0] = state
            return self._ones, self._always if has_fallen else self._never, self._never
        *state, fallen = _cartpole(
            self._state, actions, 0.02 if active is None else 0.02 * active, np
        )
        self._state[:] = state
        self.observations[:] = self._state.T
        if active is None:
            return self._ones, fallen, self._never
        return self._ones * active, fallen & active, self._never


def _cartpole(state: Any, action: Any, time: Any, maths: Any) -> tuple[Any, ...]:
    """The next state, and whether it has fallen; for numbers or for arrays."""
    x, velocity, angle, spin = state
    cos, sin = maths.cos(angle), maths.sin(angle)
    push = (20.0 * action - 10.0 + 0.05 * (spin * spin) * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4.0 / 3.0 - 0.1 * (cos * cos) / 1.1))
    x, angle = x + time * velocity, angle + time * spin
    fallen = (abs(x) > 2.4) | (abs(angle) > 12 * 2 * math.pi / 360)
    return x, velocity + time * (push - 0.05 * turn * cos / 1.1), angle, spin + time * turn, fallen


def started(world: World, seeds: Sequence[int]) -> Envs:
    envs = world.many(len(seeds))
    for place, seed in enumerate(seeds):
        envs.reset(place, seed)
    return envs
