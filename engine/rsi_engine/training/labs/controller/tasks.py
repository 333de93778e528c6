"""Lists the tasks that the controller is trained on, and those that it is judged on.

All have local optima, so it matters when a search gives up on one. Each list has some of our own
quick environments, and some of Gymnasium's.
"""

from typing import Any, NamedTuple

_DECOYS = "rsi_sandbox.environments.decoys:RsiDecoys-v0"


class LabTask(NamedTuple):
    """Holds what `rsi-tui run` is given. The options include a budget of episodes."""

    target: str
    options: dict[str, Any]


def _decoys(layout: int, targets: int, width: float, episodes: int) -> LabTask:
    arguments = {"layout": layout, "targets": targets, "width": width}
    return LabTask(_DECOYS, {"env_arg": arguments, "episodes": episodes})


TRAINING = {
    "decoys 1": _decoys(1, targets=4, width=1.0, episodes=10_000),
    "decoys 2": _decoys(2, targets=8, width=0.3, episodes=8000),
    "decoys 3": _decoys(3, targets=6, width=2.0, episodes=14_000),
    "decoys 4": _decoys(4, targets=12, width=1.0, episodes=12_000),
    "MountainCar-v0": LabTask("MountainCar-v0", {"episodes": 6000}),
}
HELDOUT = {
    "decoys 11": _decoys(11, targets=5, width=0.5, episodes=14_000),
    "decoys 12": _decoys(12, targets=10, width=1.5, episodes=12_000),
    "decoys 13": _decoys(13, targets=7, width=0.8, episodes=8000),
    "FrozenLake-v1": LabTask("FrozenLake-v1", {"episodes": 8000}),
    "Pendulum-v1": LabTask("Pendulum-v1", {"episodes": 6000, "max_steps": 80}),
}
