"""Implements the vectorised CartPole that the labs' published experiments were run on."""

import math
from typing import Any

import numpy as np

from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import Array, VectorEnv

_STEP_SECONDS = 0.02
_GRAVITY = 9.8
_FORCE = 10.0
_POLE_MASS = 0.1
_TOTAL_MASS = 1.1
_HALF_LENGTH = 0.5
_POLE_MOMENT = _POLE_MASS * _HALF_LENGTH
_MAX_X = 2.4
_MAX_THETA = 12 * 2 * math.pi / 360


class CartPoleSpec(EnvSpec):
    """Describes CartPole-v1, and makes its copies as a `VectorCartPole`."""

    def __init__(self, max_steps: int) -> None:
        super().__init__("CartPole-v1", {}, max_steps)

    def make(self, count: int) -> VectorEnv:
        return VectorCartPole(count)


class VectorCartPole(VectorEnv):
    """Steps many CartPoles with one set of array operations."""

    def __init__(self, count: int) -> None:
        self._state = np.zeros((4, count))
        self._ones = np.ones(count)
        self._true = np.ones(count, bool)
        self._false = np.zeros(count, bool)
        super().__init__(count, 4)

    def reset(self, index: int, seed: int) -> None:
        state = np.random.default_rng(seed).uniform(-0.05, 0.05, 4)
        self._state[:, index] = state
        self.obs[index] = state

    def step(self, actions: Array, active: Array | None = None) -> tuple[Array, Array, Array]:
        if len(actions) == 1 and active is None:  # On one number, `math` is ten times as fast.
            before = self._state[:, 0].tolist()
            *state, fell = _cartpole_step(before, int(actions[0]), _STEP_SECONDS, math)
            self._state[:, 0] = state
            self.obs[0] = state
            terminated = self._true if fell else self._false
            return self._ones, terminated, self._false
        # No time passes for an inactive copy.
        dt = _STEP_SECONDS if active is None else _STEP_SECONDS * active
        *state, fell = _cartpole_step(self._state, actions, dt, np)
        self._state[:] = state
        self.obs[:] = self._state.T
        if active is None:
            return self._ones, fell, self._false
        return self._ones * active, fell & active, self._false


def _cartpole_step(state: Any, action: Any, dt: Any, maths: Any) -> tuple[Any, ...]:
    """Returns the next state and whether the pole fell. `maths` is `math`, or `np` for arrays."""
    x, x_dot, theta, theta_dot = state
    cos = maths.cos(theta)
    sin = maths.sin(theta)
    force = 2 * _FORCE * action - _FORCE
    push = (force + _POLE_MOMENT * (theta_dot * theta_dot) * sin) / _TOTAL_MASS
    inertia = _HALF_LENGTH * (4.0 / 3.0 - _POLE_MASS * (cos * cos) / _TOTAL_MASS)
    theta_acc = (_GRAVITY * sin - cos * push) / inertia
    x_acc = push - _POLE_MOMENT * theta_acc * cos / _TOTAL_MASS

    x = x + dt * x_dot
    x_dot = x_dot + dt * x_acc
    theta = theta + dt * theta_dot
    theta_dot = theta_dot + dt * theta_acc
    fell = (abs(x) > _MAX_X) | (abs(theta) > _MAX_THETA)
    return x, x_dot, theta, theta_dot, fell
