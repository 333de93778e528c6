"""Lists the operators by the names that `--operators` takes.

Each is given as `module:Class`, and imported only when a run starts, so that `--help` stays quick.
"""

MODEL_OPERATORS = {
    "new": "rsi_engine.operators.model:New",
    "edit": "rsi_engine.operators.model:Edit",
    "rewrite": "rsi_engine.operators.model:ModelOperator",
    "remix": "rsi_engine.operators.model:Remix",
}
FREE_OPERATORS = {
    "tune": "rsi_engine.operators.tune.operator:Tune",
    "mutate": "rsi_engine.operators.mutate:Mutate",
    "splice": "rsi_engine.operators.splice:Splice",
}
OPERATORS = MODEL_OPERATORS | FREE_OPERATORS
