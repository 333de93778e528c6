"""Finds the environment that `MODULE:NAME` stands for, whether or not it is registered."""

import importlib
import inspect
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rsi_sandbox.worker.common.env_ids import is_own_environment
from rsi_sandbox.worker.common.errors import TaskError


def look_up(env_id: str) -> str | EnvSpec:
    """Returns what to give `gym.make`.

    NAME is an id, a class, or a function that makes an environment. An empty NAME stands for the
    module's only environment.
    """
    if not is_own_environment(env_id):
        return env_id
    module_name, _, name = env_id.partition(":")
    module = importlib.import_module(module_name)
    name = name or _only_name(module)
    creator = getattr(module, name, None)
    namesakes = [spec for spec in gym.registry.values() if name in (spec.id, _unversioned(spec))]
    if not callable(creator):
        known = _names_in(module)
        if known and not namesakes:
            raise TaskError(f"{module_name} has no environment {name}, only {', '.join(known)}.")
        return f"{module_name}:{name}"
    # A class may share its name with one of Gymnasium's environments, which is not the one meant.
    if any(not _entry_point(spec).startswith("gymnasium.") for spec in namesakes):
        return f"{module_name}:{name}"
    registered = [spec for spec in gym.registry.values() if _is_made_by(spec, creator)]
    if len(registered) == 1:
        return registered[0]  # It holds the time limit and the arguments.
    return EnvSpec(name, entry_point=creator)


def _names_in(module: ModuleType) -> list[str]:
    """Lists the ids of a module's environments or, if it registers none, their classes."""
    prefix = f"{module.__name__}:"
    ids = [spec.id for spec in gym.registry.values() if _entry_point(spec).startswith(prefix)]
    if ids:
        return ids
    classes = {
        value
        for value in vars(module).values()
        if _is_environment_class(value) and value.__module__ == module.__name__
    }
    return sorted(each.__name__ for each in classes)


def _only_name(module: ModuleType) -> str:
    names = _names_in(module)
    if len(names) == 1:
        return names[0]
    file = f"{module.__name__.replace('.', '/')}.py"
    if names:
        listed = ", ".join(names)
        raise TaskError(f"{file} holds {listed}. Name one, as in {file}:{names[-1]}.")
    raise TaskError(
        f"{file} defines no subclass of gymnasium.Env. "
        f"If it has an id or a function for one, write {file}:NAME."
    )


def _is_environment_class(value: Any) -> bool:
    if not inspect.isclass(value) or inspect.isabstract(value):
        return False
    return issubclass(value, gym.Env) and not issubclass(value, gym.Wrapper)


def _unversioned(spec: EnvSpec) -> str:
    return spec.id.removesuffix(f"-v{spec.version}")


def _is_made_by(spec: EnvSpec, creator: Any) -> bool:
    return _entry_point(spec) == _path_of(creator)


def _entry_point(spec: EnvSpec) -> str:
    if isinstance(spec.entry_point, str):
        return spec.entry_point
    return _path_of(spec.entry_point)


def _path_of(creator: Any) -> str:
    creator = getattr(creator, "func", creator)  # A `functools.partial` has no name of its own.
    return f"{getattr(creator, '__module__', '')}:{getattr(creator, '__qualname__', '')}"
