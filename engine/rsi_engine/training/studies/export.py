"""Writes a trained network as a program that needs only NumPy, and that `tune` can polish."""

import base64
import pickle
from typing import Any

import gymnasium as gym
import numpy as np

from rsi_engine.training.algorithms.trainer import Policies
from rsi_engine.training.environments.envs import EnvSpec, leaves
from rsi_engine.training.environments.vector_envs import Array

_MAX_CORRECTIONS = 120  # With more inputs times outputs, only each output's size can be tuned.


def as_program(env: EnvSpec, policy: Policies, origin: str) -> str:
    """Returns the source of one learner's greedy policy. `origin` says how it was trained."""
    inputs = [_flat(path, part) for path, part in leaves(env.observation_space)]
    flat = inputs[0] if len(inputs) == 1 else f"np.concatenate([{', '.join(inputs)}])"
    scaling = np.concatenate([policy.mean[0], policy.scale[0], policy.limits[None]])
    layers = [_packed(np.concatenate([weights[0], biases[0]])) for weights, biases in policy.layers]
    activation = "np.tanh(y)" if policy.tanh else "np.maximum(y, 0)"
    outputs = f"y[:{env.action_size}]"
    if env.is_discrete:
        outputs = f"{outputs} - {outputs}.mean()"
    rows = _tunable_rows(env)
    title = f"A neural network, trained by {origin}.".replace("\\", "/").replace('"', "'")
    return f'''"""{title}"""

import base64

import numpy as np


class Solution:
    def act(self, observation):
        x, y = network(observation)
        # These numbers change nothing as they stand. A search can tune them to polish the policy.
        outputs = [
{rows}        ]
        return action(outputs)


def network(observation):
    """Returns the normalised observation, and the network's outputs."""
    x = {flat}.astype(np.float32)
    x = y = np.clip((x - MEAN) * SCALE, -LIMIT, LIMIT)
    for depth, layer in enumerate(LAYERS):
        y = ({activation} if depth else y) @ layer[:-1] + layer[-1]
    return x.tolist(), ({outputs}).tolist()


def action(outputs):
    return {_action(env.action_space)}


def table(width, text):
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, width)


MEAN, SCALE, LIMIT = {_packed(scaling)}
LAYERS = [{", ".join(layers)}]
'''


def _tunable_rows(env: EnvSpec) -> str:
    """Returns a line for each output, with numbers that leave it as it is until they are tuned."""
    corrections = ""
    if env.obs_size * env.action_size <= _MAX_CORRECTIONS:
        corrections = "".join(f" + 0.0 * x[{n}]" for n in range(env.obs_size))
    return "".join(
        f"            1.0 * y[{n}]{corrections} + 0.0,\n" for n in range(env.action_size)
    )


def _flat(path: tuple[Any, ...], space: gym.Space[Any]) -> str:
    """Returns an expression that flattens one part of an observation, as Gymnasium does."""
    value = "observation" + "".join(f"[{key!r}]" for key in path)
    if isinstance(space, gym.spaces.Discrete):
        return f"(np.arange({space.start}, {space.start + space.n}) == {value})"
    if isinstance(space, gym.spaces.MultiDiscrete):
        ranges = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        parts = (
            f"np.arange({start}, {start + size}) == np.ravel({value})[{n}]"
            for n, (start, size) in enumerate(ranges)
        )
        return f"np.concatenate([{', '.join(parts)}])"
    if isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary):
        return f"np.ravel({value})"
    # A rarer kind of space travels whole, so the program needs Gymnasium too.
    load = f"__import__('pickle').loads({pickle.dumps(space)!r})"
    return f"__import__('gymnasium').spaces.flatten({load}, {value})"


def _action(space: Any) -> str:
    """Returns an expression that turns the network's outputs into an action of this space."""
    if isinstance(space, gym.spaces.Discrete):
        if space.start:  # It is written as text, so that no search takes it for a number to tune.
            return f"int(np.argmax(outputs)) + int('{space.start}')"
        return "int(np.argmax(outputs))"
    # The bounds are packed, so that no search takes them for numbers to tune.
    bounds = _packed(np.stack([space.low.ravel(), space.high.ravel()]))
    return f"np.clip(outputs, *{bounds}).astype(np.{space.dtype}).reshape({space.shape})"


def _packed(rows: Array) -> str:
    """Returns an expression that rebuilds a table of numbers from base64."""
    text = base64.encodebytes(rows.astype("<f4").tobytes()).decode().strip()
    if "\n" in text:
        return f'table({rows.shape[1]}, """\n{text}\n""")'
    return f'table({rows.shape[1]}, "{text}")'
