"""Takes off the wrappers that scale observations or rewards by running statistics.

Under such a wrapper, a return is on a scale that keeps changing, and a policy depends on
statistics that are not saved with it.
"""

import contextlib
import pickle
import re
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from rsi_sandbox.worker.common.errors import TaskError

Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
_SCALING_NAME = re.compile(r"(?i)normali[sz]|standardi[sz]|whiten|running")
_TRIED_STEPS = 3


def take_off(env: Env) -> tuple[Env, list[str]]:
    """Returns the environment without Gymnasium's normalising wrappers, and the names of those.

    A wrapper that works on the scaled values, such as a clip to ±10, goes with them.
    """
    kept = env.unwrapped
    dropped: list[Wrapper] = []
    for wrapper in _wrappers(env):
        if _is_normalising(wrapper) or _works_on_scaled_values(wrapper, dropped):
            dropped.append(wrapper)
        else:
            wrapper.env = kept
            kept = wrapper
    if not dropped:
        return env, []
    return kept, [type(wrapper).__name__ for wrapper in dropped]


def note_about(dropped: list[str]) -> str:
    """Tells the user which wrappers were taken off, or returns an empty string if none was."""
    if not dropped:
        return ""
    return (
        f"The environment is played without {', '.join(dropped)}, since running statistics "
        "cannot be saved with a policy. Scores and policies are for the environment without that."
    )


def refuse_others(env: Env) -> None:
    """Raises `TaskError` if a scaling wrapper of another kind keeps statistics across episodes.

    It cannot be taken off, since nothing says what else it does.
    """
    suspects = [wrapper for wrapper in _wrappers(env) if _is_named_for_scaling(wrapper)]
    if not suspects:
        return
    env.reset(seed=0)
    before = [_state_of(wrapper) for wrapper in suspects]
    env.action_space.seed(0)
    for _ in range(_TRIED_STEPS):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            break
    env.reset(seed=0)
    for wrapper, state in zip(suspects, before, strict=True):
        if _state_of(wrapper) != state:
            raise TaskError(
                f"The wrapper {type(wrapper).__name__} keeps running statistics, so a policy would "
                "not earn its score anywhere else. Take it off: `train` does its own scaling, and "
                "saves that in the policy."
            )


def _wrappers(env: Env) -> list[Wrapper]:
    """Lists an environment's wrappers, from the innermost to the outermost."""
    found: list[Wrapper] = []
    while isinstance(env, gym.Wrapper):
        found.insert(0, env)
        env = env.env
    return found


def _is_normalising(wrapper: Wrapper) -> bool:
    if isinstance(wrapper, NormalizeObservation):
        return wrapper.update_running_mean  # With frozen statistics it is part of the task.
    return isinstance(wrapper, NormalizeReward)


def _works_on_scaled_values(wrapper: Wrapper, dropped: list[Wrapper]) -> bool:
    if isinstance(wrapper, gym.RewardWrapper):
        return any(isinstance(each, NormalizeReward) for each in dropped)
    if not isinstance(wrapper, gym.ObservationWrapper):
        return False
    if type(wrapper) is gym.wrappers.FlattenObservation:
        return False
    keeps_shape = wrapper.observation_space.shape == wrapper.env.observation_space.shape
    return keeps_shape and any(isinstance(each, NormalizeObservation) for each in dropped)


def _is_named_for_scaling(wrapper: Wrapper) -> bool:
    parts = [wrapper, *_own_values(wrapper)]
    return any(_SCALING_NAME.search(type(part).__name__) for part in parts)


def _own_values(wrapper: Wrapper) -> list[Any]:
    """Lists what a wrapper holds, other than what every wrapper does."""
    common = vars(Wrapper(wrapper))
    return [value for name, value in vars(wrapper).items() if name not in common]


def _state_of(wrapper: Wrapper) -> list[bytes]:
    state = []
    for value in _own_values(wrapper):
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            state.append(pickle.dumps(value))
    return state
