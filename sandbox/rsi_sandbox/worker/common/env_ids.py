"""Reads Gymnasium ids, without the cost of importing Gymnasium."""

import re

_MUJOCO = re.compile(
    r"(?i:mujoco)|dm_control|gymnasium_robotics"
    r"|\b(Ant|HalfCheetah|Hopper|Humanoid\w*|Inverted\w*Pendulum|Pusher|Reacher|Swimmer|Walker2d"
    r"|Fetch\w+|Hand[A-Z]\w+|Adroit\w+|(Point|Ant)Maze\w*|Franka\w+)(-v\d|$)"
)


def is_own_environment(env_id: str) -> bool:
    """Says whether the environment is a user's, which may carry state from episode to episode."""
    return ":" in env_id and not env_id.startswith("rsi_sandbox.")


def mentions_mujoco(text: str) -> bool:
    """Says whether an id, or an environment's source, names MuJoCo or one of its environments."""
    return bool(_MUJOCO.search(text))
