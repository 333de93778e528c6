"""Decides, once for each run, whether a repository's candidates must give the start's results."""

import re

from rsi_engine.config.task import TaskSpec
from rsi_engine.judging.criteria.calls import calls_job
from rsi_engine.judging.criteria.output import outputs_job
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.score_unit import unit_of_score
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import UsageError
from rsi_sandbox.worker.commands import units

# A metric with no unit is known by its name. A wrong guess of `same` refuses, and never misleads.
_COST_WORD = re.compile(
    r"times?|runtime|walltime|elapsed|duration|took|latency|wall|cpu"
    r"|s|secs?|seconds|ms|msec|millis|us|usec|ns|nanos|minutes"
    r"|speed|speedup|throughput|qps|rps|tps|fps|ops|g?flops"
    r"|cycles|ticks|instructions|allocs|allocations"
    r"|size|bytes|kb|mb|gb|memory|mem|rss"
)
_NOTHING_VOUCHES = (
    "Nothing here could tell a faster program from a wrong one: there is no --check, the command "
    "prints no result and writes no file, and it calls no Python code that may change. Add "
    "--check, or have the command print its result. If any result will do, add "
    "--results may-differ."
)


def decide(task: TaskSpec, start: events.Scored) -> events.Required:
    """Returns the event that says whether results must stay the same, and why."""
    asked = task.requirements.results
    if asked:
        return events.Required(results=asked, reason="--results says so")
    unit = unit_of_score(task, start)
    if unit:
        return events.Required(results="same", reason=f"the score is a {units.quantity(unit)}")
    name = task.measure
    if not _is_named_like_cost(name):
        reason = f"{name} is not a time, a rate or a size"
        return events.Required(results="may-differ", reason=reason)
    return events.Required(results="same", reason=f"{name} is named like a time, a rate or a size")


def is_cost(task: TaskSpec, start: events.Scored) -> bool:
    """Says whether the score is a time, a rate or a size, and so no measure of quality."""
    return unit_of_score(task, start) is not None or _is_named_like_cost(task.measure)


async def settle(
    evaluator: Evaluator, task: RepositoryTask, start: events.Scored
) -> events.Required:
    """Decides. Raises `UsageError` if results must be the same, and nothing could show that."""
    required = decide(task.spec, start)
    if required.results != "same" or await _has_evidence(evaluator, task):
        return required
    is_guess = not (task.spec.requirements.results or unit_of_score(task.spec, start))
    if is_guess and _only_reads_settings(evaluator.state, task):
        reason = f"{task.spec.measure} is worked out from settings, and is the only result"
        return events.Required(results="may-differ", reason=reason)
    raise UsageError(_NOTHING_VOUCHES)


def _is_named_like_cost(name: str) -> bool:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return any(_COST_WORD.fullmatch(word) for word in words)


def _only_reads_settings(state: SearchState, task: RepositoryTask) -> bool:
    """Says whether the command was seen to time nothing, and to call no editable function."""
    if state.protected is None or state.protected.trace.reads_clock:
        return False
    return set(state.protected.trace.called).isdisjoint(task.protection.editable)


async def _has_evidence(evaluator: Evaluator, task: RepositoryTask) -> bool:
    """Says whether any test, output or call could show that a result has changed."""
    state = evaluator.state
    if task.repository.check:
        return True
    start = str(state.candidates[START].code)
    outputs = (await evaluator.do(outputs_job(task, start, state.search_seeds[0]))).outputs
    if outputs and outputs.compared:
        return True
    calls = (await evaluator.do(calls_job(state, task, start))).calls
    return bool(calls and calls.recorded)
