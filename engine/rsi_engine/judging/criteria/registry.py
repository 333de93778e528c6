"""Lists the criteria in the order in which the judge tries them: the cheap ones come first."""

from pkgutil import resolve_name

from rsi_engine.judging.criteria.base import Criterion
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task

CRITERIA = [
    "rsi_engine.judging.criteria.check:Check",
    "rsi_engine.judging.criteria.measurement:Measurement",
    "rsi_engine.judging.criteria.guards:Guarded",
    "rsi_engine.judging.criteria.benchmarks:NoSlower",
    "rsi_engine.judging.criteria.style:Style",
    "rsi_engine.judging.criteria.output:Output",
    "rsi_engine.judging.criteria.calls:Calls",
    "rsi_engine.judging.criteria.holdout:Holdout",
    "rsi_engine.judging.criteria.objective:Objective",
]


def criteria_for(state: SearchState, task: Task) -> list[Criterion]:
    """Returns the criteria that apply to a run."""
    return [each for name in CRITERIA for each in resolve_name(name).for_run(state, task)]


def screening_criteria(state: SearchState, task: Task) -> list[Criterion]:
    """Returns the criteria that need no more than a candidate's first score."""
    return [each for each in criteria_for(state, task) if each.screens]
