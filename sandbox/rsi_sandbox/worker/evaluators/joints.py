"""Names the observations and actions of a MuJoCo environment after its joints and bodies.

An observation gets the name of the quantity that it equals while the environment runs.
"""

from typing import Any

import gymnasium as gym
import numpy as np

_FREE, _BALL, _SLIDE, _HINGE = range(4)  # These are the values of MuJoCo's `mjtJoint`.
_JOINT_TRANSMISSION = 0
_AXES = "xyz"
_SAMPLES = 3


def is_mujoco(env: gym.Env[Any, Any]) -> bool:
    """Says whether an environment is built on Gymnasium's `MujocoEnv`, without importing that."""
    return any(each.__name__ == "MujocoEnv" for each in type(env.unwrapped).__mro__)


def observation_names(env: Any) -> list[str]:
    """Returns a name for each number of a flat observation, or "" where it is not recognised."""
    model = env.unwrapped.model
    data = env.unwrapped.data
    names = _position_names(model) + _velocity_names(model) + _body_names(model)
    seen = []
    quantities = []
    for seed in range(_SAMPLES):
        env.reset(seed=seed)
        seen.append(env.step(np.zeros(env.action_space.shape))[0])
        quantities.append(np.concatenate([data.qpos, data.qvel, data.xpos.ravel()]))
    is_equal = (np.array(seen)[:, :, None] == np.array(quantities)[:, None]).all(0)
    # A constant zero could be any part of the model, so it gets no name.
    is_equal &= np.any(seen, 0)[:, None]
    return [names[row.argmax()] if row.any() else "" for row in is_equal]


def action_names(env: Any) -> list[str]:
    """Returns a name for each actuator."""
    model = env.unwrapped.model
    names = []
    for number in range(model.nu):
        name = model.actuator(number).name
        if model.actuator_trntype[number] == _JOINT_TRANSMISSION:
            joint = model.actuator_trnid[number, 0]
            effect = "force" if model.jnt_type[joint] == _SLIDE else "torque"
            name = f"{_joint_name(model, joint)}_{effect}"
        names.append(name)
    return names


def _joint_name(model: Any, joint: int) -> str:
    """Names a joint that ties a body to the world after that body, and any other as it is named."""
    body = model.body(model.jnt_bodyid[joint])
    if body.parentid[0] != 0:
        return str(model.joint(joint).name).removesuffix("_joint") or str(body.name)
    if model.jnt_type[joint] == _SLIDE:
        return f"{body.name}_{_AXES[np.abs(model.jnt_axis[joint]).argmax()]}"
    return str(body.name).removesuffix("_link")


def _position_names(model: Any) -> list[str]:
    turns = [f"_quaternion_{axis}" for axis in "wxyz"]
    moves = [f"_{axis}" for axis in _AXES]
    return _named(model, {_FREE: moves + turns, _BALL: turns, _SLIDE: [""], _HINGE: ["_angle"]})


def _velocity_names(model: Any) -> list[str]:
    turns = [f"_{axis}_angular_velocity" for axis in _AXES]
    moves = [f"_{axis}_velocity" for axis in _AXES]
    simple = {_SLIDE: ["_velocity"], _HINGE: ["_angular_velocity"]}
    return _named(model, {_FREE: moves + turns, _BALL: turns} | simple)


def _named(model: Any, endings: dict[int, list[str]]) -> list[str]:
    return [
        _joint_name(model, joint) + ending
        for joint in range(model.njnt)
        for ending in endings[model.jnt_type[joint]]
    ]


def _body_names(model: Any) -> list[str]:
    return [f"{model.body(body).name}_{axis}" for body in range(model.nbody) for axis in _AXES]
