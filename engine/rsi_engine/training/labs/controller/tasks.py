"""Lists the tasks that the controller is trained on, and those that it is judged on.

Each list has policies, constructions, formulas, noisy heuristics and a repository.
"""

from typing import Any, NamedTuple

from rsi_engine.tasks.base import SHIPPED

_FOLDERS = SHIPPED / "controller_lab"


class LabTask(NamedTuple):
    """Holds what `rsi-tui run` is given, and the operators that can work on the task alone."""

    target: str
    options: dict[str, Any]
    operators: tuple[str, ...] = ("tune", "mutate")


def _policy(env_id: str) -> LabTask:
    return LabTask(env_id, {"seeds": "0-7", "heldout_seeds": "1000-1029"})


def _formula(name: str) -> LabTask:
    return LabTask(str(_FOLDERS / name), {})


def _construction(target: str, **options: Any) -> LabTask:
    return LabTask(target, options, ("tune", "mutate", "solve"))


def _repository(name: str) -> LabTask:
    options = {
        "command": "python3 -B measure.py",
        "edit": "method.py",
        "metric": "loss",
        "direction": "minimise",
        "operators": "tune,mutate,splice",
    }
    return LabTask(str(_FOLDERS / name), options)


TRAINING = {
    **{name: _policy(name) for name in ("CartPole-v1", "MountainCar-v0", "Pendulum-v1")},
    "circle-packing": _construction("circle-packing", env_arg="n=12"),
    **{name: _construction(str(_FOLDERS / name)) for name in ("spread", "tour")},
    **{name: _formula(name) for name in ("lorentz", "drag", "moons", "tardiness")},
    "descent": _repository("descent"),
}
HELDOUT = {
    **{name: _policy(name) for name in ("Acrobot-v1", "MountainCarContinuous-v0")},
    **{name: _construction(str(_FOLDERS / name)) for name in ("heilbronn", "tammes")},
    **{name: _formula(name) for name in ("friedman", "knapsack", "bin_packing")},
    "cooling": _repository("cooling"),
}
