"""The free operators by name."""

from rsi_engine.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.operators.mutate import mutate
from rsi_engine.operators.splice import splice


async def _tune(bench: OperatorContext) -> Proposal:
    from rsi_engine.operators.tune.burst import (
        tune,  # It loads NumPy, which the first score can do without.
    )

    return await tune(bench)


FREE: dict[str, Operator] = {"tune": _tune, "mutate": mutate, "splice": splice}
