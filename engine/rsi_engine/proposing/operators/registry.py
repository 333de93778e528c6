"""Lists the operators by the names that `--operators` takes.

Each is given as `module:Class`, and imported only when a run starts, so that `--help` stays quick.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec

if TYPE_CHECKING:
    from rsi_engine.proposing.operators.base import Operator

MODEL_OPERATORS = {
    "new": "rsi_engine.proposing.operators.model:New",
    "edit": "rsi_engine.proposing.operators.model:Edit",
    "rewrite": "rsi_engine.proposing.operators.model:ModelOperator",
    "remix": "rsi_engine.proposing.operators.model:Remix",
}
FREE_OPERATORS = {
    "tune": "rsi_engine.proposing.operators.tune.operator:Tune",
    "solve": "rsi_engine.proposing.operators.solve.operator:Solve",
    "mutate": "rsi_engine.proposing.operators.mutate:Mutate",
    "splice": "rsi_engine.proposing.operators.splice:Splice",
}
OPERATORS = MODEL_OPERATORS | FREE_OPERATORS
_TRIM = "rsi_engine.proposing.operators.trim:Trim"  # The engine asks for it, and no user can.
_TUNE_SETTINGS = "rsi_engine.proposing.operators.tune.settings:TuneSettings"
_TUNE_BY_COST = "rsi_engine.proposing.operators.tune.by_cost:TuneByCost"


def new_operators(task: TaskSpec) -> "dict[str, Operator]":
    """Makes the one instance of each operator that a run has."""
    classes = OPERATORS | {"trim": _TRIM}
    # A command is too slow for the many trials that `Tune` makes.
    if task.repository or task.space.is_declared:
        classes["tune"] = _TUNE_SETTINGS
    elif task.space.settings:
        classes["tune"] = _TUNE_BY_COST
    operators = {name: resolve_name(path)() for name, path in classes.items()}
    if task.repository:  # Its scores are often timings, of which a few say too little.
        for operator in operators.values():
            operator.stops_if_behind_parent = False
    return operators


def calls_models(spec: Spec) -> bool:
    """Says whether any of a run's proposals can come from a model or an agent."""
    names = spec.operators or OPERATORS
    return bool(spec.models.proposers) and any(name in MODEL_OPERATORS for name in names)
