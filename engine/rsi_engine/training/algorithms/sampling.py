"""Draws the noise by which the policy-gradient learners sample their actions."""

import numpy as np

from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import Array


def action_noise(env: EnvSpec, rng: np.random.Generator, steps: int, copies: int) -> Array:
    """Returns noise that is shaped (steps, copies of the environment, action size).

    For discrete actions it is Gumbel noise, since adding that to logits makes their argmax a sample
    of the policy. For a Box it is standard normal noise.
    """
    shape = (steps, copies, env.action_size)
    if env.is_discrete:
        return rng.gumbel(size=shape)
    return rng.normal(size=shape)
