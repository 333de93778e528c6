"""Says which settings a run tunes, and what each candidate gives them."""

from rsi_engine.config.space import Setting, Value
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate

_SLOW_SECONDS = 1.0  # One proposal of CMA-ES takes some 25 scorings.


def tuned_settings(state: RunState) -> tuple[Setting, ...]:
    """Returns the run's space, unless it is a guess for a program that is quick to score."""
    space = state.task.space
    if state.task.repository or space.is_declared:
        return space.settings
    start = state.candidates.get(START)
    is_slow = start and start.result and start.result.seconds >= _SLOW_SECONDS
    return space.settings if is_slow else ()


def params_of(state: RunState, candidate: Candidate) -> dict[str, Value]:
    """Returns the value that a candidate gives each tuned setting."""
    if candidate.id == START:
        return {each.name: each.start for each in tuned_settings(state)}
    return candidate.params


def has_only_trials(state: RunState) -> bool:
    """Says whether a run's proposals differ in nothing but the values of its settings."""
    space = state.task.space
    is_tuning = space.is_declared or bool(state.task.repository and space.settings)
    return is_tuning and not state.spec.models.proposers and set(state.spec.operators) <= {"tune"}
