"""Orders what follows the verdict on a policy: first the baselines, and then the shortening."""

from collections.abc import Coroutine
from typing import Any

from rsi_engine.judging import baselines
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.simplifying import planning, steps
from rsi_sandbox.protocol import Environment


def next_work(
    writer: EventWriter[SearchState], evaluator: Evaluator, environment: Environment
) -> Coroutine[Any, Any, None] | None:
    """Returns the next job for the sandbox, or None if there is no more."""
    state = writer.state
    if not (state.is_policy and state.verdict):
        return None
    if state.baselines is None:
        return baselines.measure(writer, evaluator, environment)
    if state.shortening is None:
        writer.log(planning.plan(state, writer.now()))
    step = steps.next_step(state)
    if step is None:
        return None
    from rsi_engine.simplifying import working  # It loads NumPy, which would slow every start.

    return working.take(writer, evaluator, step)
