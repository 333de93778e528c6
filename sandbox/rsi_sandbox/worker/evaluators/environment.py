"""Creates Gymnasium environments, and describes their spaces and limits as JSON for the host."""

import difflib
import importlib
import inspect
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rsi_sandbox.worker.common.env_ids import is_own_environment, mentions_mujoco
from rsi_sandbox.worker.common.errors import TaskError, summarise
from rsi_sandbox.worker.evaluators import graphics, joints, running_scales
from rsi_sandbox.worker.evaluators.environment_lookup import look_up

DEFAULT_MAX_STEPS = 10_000  # This applies to an environment with no time limit of its own.
_MAX_LISTED_BOUNDS = 1024
_REUSABLE_MODULES = (
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.toy_text.",
    "gymnasium.envs.mujoco.",
    "rsi_sandbox.environments.decoys",
)


_PACKAGES = {
    r"ALE/|.*NoFrameskip-v\d$": ("ale_py", "ale-py"),
    r"MiniGrid-|BabyAI-": ("minigrid", "minigrid"),
    r"MiniWorld-": ("miniworld", "miniworld"),
    r"(highway|merge|roundabout|parking|intersection|racetrack)-": ("highway_env", "highway-env"),
    r"Fetch|Hand[A-Z]|Adroit|(Point|Ant)Maze|Franka": ("gymnasium_robotics", "gymnasium-robotics"),
    r"dm_control/": ("shimmy", "'shimmy[dm-control]'"),
    r"FlappyBird-": ("flappy_bird_gymnasium", "flappy-bird-gymnasium"),
}
"""Maps the ids that exist only once a package is imported to its module and its name for pip."""


def make(env_id: str, env_args: dict[str, Any], max_steps: int | None = None) -> gym.Env[Any, Any]:
    """Create an environment without the outer time-limit and order wrappers, which are slow.

    If the user gave `max_steps`, which the caller applies, time limits at any depth are removed.
    """
    env, _ = _create(env_id, env_args)
    while isinstance(env, gym.wrappers.TimeLimit | gym.wrappers.OrderEnforcing):
        if env.spec is None or env.env.spec is None:  # The environment's own wrapper, not make's.
            break
        env = env.env
    outer = top = gym.Wrapper[Any, Any, Any, Any](env)
    while max_steps and isinstance(inner := outer.env, gym.Wrapper):
        if isinstance(inner, gym.wrappers.TimeLimit):
            outer.env = inner.env
        else:
            outer = inner
    return top.env


def _create(env_id: str, env_args: dict[str, Any]) -> tuple[gym.Env[Any, Any], list[str]]:
    """Returns a new environment, and the names of the wrappers that were taken off it."""
    env = gym.make(look_up(env_id), disable_env_checker=True, **env_args)
    return running_scales.take_off(env)


def is_reusable(env: gym.Env[Any, Any]) -> bool:
    """Say whether a seeded reset is known to clear all state. In Box2D worlds it does not."""
    return type(env.unwrapped).__module__.startswith(_REUSABLE_MODULES)


def make_checked(env_id: str, env_args: dict[str, Any]) -> tuple[gym.Env[Any, Any], str]:
    """Creates and resets an environment, or raises a `TaskError` that says what to do.

    It also returns a note for the user, which is empty unless wrappers were taken off.
    """
    if is_own_environment(env_id) or mentions_mujoco(env_id):
        graphics.choose_library()
    _import_package(env_id)
    try:
        env, dropped = _create(env_id, env_args)
        running_scales.refuse_others(env)
        env.reset(seed=0)
    except TaskError:
        raise
    except Exception as error:
        raise TaskError(_explain_failure(env_id.removesuffix(":"), error)) from error
    return env, running_scales.note_about(dropped)


def _import_package(env_id: str) -> None:
    for pattern, (module, package) in _PACKAGES.items():
        if env_id not in gym.registry and ":" not in env_id and re.match(pattern, env_id):
            try:
                importlib.import_module(module)
            except ImportError as error:
                is_missing = isinstance(error, ModuleNotFoundError)
                cause = f"{error.name} is missing" if is_missing else str(error)
                advice = f"Install it: pip install {package}"
                raise TaskError(f"{env_id} needs {module} ({cause}). {advice}") from error


def _explain_failure(env_id: str, error: Exception) -> str:
    if isinstance(error, gym.error.NamespaceNotFound):
        advice = f"Install the package that has it, and write PACKAGE:{env_id}."
        return f"No imported package has the environment {env_id}. {advice}"
    if _is_mujoco_missing(error):
        return f"{env_id} needs the mujoco extra. Install it: pip install 'gymnasium[mujoco]'"
    if isinstance(error, gym.error.DependencyNotInstalled):
        if "box2d" in str(error).lower():
            return f"{env_id} needs Box2D. Install it: pip install 'gymnasium[box2d]'"
        return f"{env_id} cannot be made: {error}"
    is_unknown = isinstance(error, gym.error.UnregisteredEnv | gym.error.DeprecatedEnv)
    if not (is_unknown or str(error).startswith("Malformed environment ID")):
        cause = summarise(error).split(" was raised from the environment creator")[0]
        return f"{env_id} cannot be made: {cause}"
    known = {name.lower(): name for name in gym.registry}
    close = difflib.get_close_matches(env_id.rpartition(":")[2].lower(), known, n=1, cutoff=0.5)
    advice = f"Did you mean {known[close[0]]}?" if close else "Try CartPole-v1."
    return f"There is no Gymnasium environment or task folder named {env_id!r}. {advice}"


def _is_mujoco_missing(error: Exception) -> bool:
    cause = error.__cause__ or error  # Gymnasium raises an error of its own from this one.
    return isinstance(cause, ModuleNotFoundError) and cause.name == "mujoco"


def describe(env: gym.Env[Any, Any], max_steps: int | None) -> dict[str, Any]:
    """Return the fields of a `protocol.Environment`."""
    own_limit = env.spec.max_episode_steps if env.spec else None
    inner = env.unwrapped
    kind = type(inner)
    spaces_seen = (env.observation_space, env.action_space)
    keeps_spaces = spaces_seen == (inner.observation_space, inner.action_space)
    observation = _describe_space(env.observation_space)
    action = _describe_space(env.action_space)
    if keeps_spaces and joints.is_mujoco(env) and len(observation.get("shape", ())) == 1:
        observation["names"] = joints.observation_names(env)
        action["names"] = joints.action_names(env)
    return {
        "doc": inspect.cleandoc(kind.__doc__ or ""),
        "observation": observation,
        "action": action,
        "max_steps": max_steps or own_limit or DEFAULT_MAX_STEPS,
        "reward_threshold": env.spec.reward_threshold if env.spec else None,
        "class_name": f"{kind.__module__}.{kind.__name__}" if keeps_spaces else "",
    }


def _describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    described: dict[str, Any] = {"kind": type(space).__name__, "text": str(space)[:1000]}
    if isinstance(space, spaces.Tuple):
        return described | {"kind": "Tuple", "parts": [*map(_describe_space, space.spaces)]}
    if isinstance(space, spaces.Dict):
        parts = [*map(_describe_space, space.spaces.values())]
        return described | {"kind": "Dict", "parts": parts, "keys": [*map(repr, space.spaces)]}
    if isinstance(space, spaces.Box):
        kind = "Box"
        low = space.low
        high = space.high
    elif isinstance(space, spaces.Discrete):
        kind = "Discrete"
        low = np.array(space.start)
        high = np.array(space.start + space.n - 1)
    elif isinstance(space, spaces.MultiDiscrete):
        kind = "MultiDiscrete"
        low = space.start
        high = space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind = "MultiBinary"
        low = np.zeros(space.shape)
        high = np.ones(space.shape)
    else:
        return described
    if low.size > _MAX_LISTED_BOUNDS:
        low = np.array(low.min())
        high = np.array(high.max())
    described |= {"kind": kind, "shape": [int(size) for size in space.shape or ()]}
    return described | {"dtype": str(space.dtype), "low": _bounds(low), "high": _bounds(high)}


def _bounds(bounds: Any) -> list[float | None]:
    """List bounds, None if infinite. Going through `str` makes a float32 0.6 read as 0.6."""
    return [float(str(v + 0)) if abs(v) < 1e30 else None for v in bounds.ravel()]
