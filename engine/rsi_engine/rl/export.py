"""Writes a trained network as a program, so it can be scored and replayed like any other policy."""

import base64

import gymnasium as gym
import numpy as np

from rsi_engine.rl.batched_mlp import NumpyLayers
from rsi_engine.rl.envs import Array, EnvSpec


def as_program(env: EnvSpec, layers: NumpyLayers, learner: int, origin: str) -> str:
    """Returns the source of one learner's greedy policy. `origin` says how it was trained."""
    space, outputs = env.action_space, f"x[:{env.action_size}]"
    if isinstance(space, gym.spaces.Box):
        bounds = f"{space.low.ravel().tolist()}, {space.high.ravel().tolist()}"
        clipped = f"np.clip({outputs}, {bounds.replace('inf', 'np.inf')})"
        action = f"{clipped}.astype(np.{space.dtype}).reshape({space.shape})"
    else:
        start = int(getattr(space, "start", 0))
        action = f"int({outputs}.argmax())" + (f" + {start}" if start else "")
    is_box = isinstance(env.observation_space, gym.spaces.Box)
    imports = "" if is_box else "from gymnasium.spaces import flatten\n"
    flat = "np.ravel(observation)" if is_box else "flatten(self.observation_space, observation)"
    packed = "".join(_layer_source(weights[learner], biases[learner]) for weights, biases in layers)
    return f'''"""A ReLU network, trained by {origin}."""

import base64

import numpy as np
{imports}
from rsi_sandbox import Policy


class Solution(Policy):
    def act(self, observation):
        x = {flat}.astype(np.float32)
        for depth, (weights, biases) in enumerate(LAYERS):
            x = (np.maximum(x, 0) if depth else x) @ weights + biases
        return {action}


def layer(width, text):
    rows = np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, width)
    return rows[:-1], rows[-1]


LAYERS = [
{packed}]
'''


def _layer_source(weights: Array, biases: Array) -> str:
    text = base64.encodebytes(np.concatenate([weights, biases]).astype("<f4").tobytes()).decode()
    return f'    layer({weights.shape[1]}, """\n{text.strip()}\n"""),\n'
