"""Scores the starting program, and turns any program's first outcome into an event."""

import msgspec

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.judging import leading, protecting, results
from rsi_engine.judging.criteria.guards import check_guards
from rsi_engine.judging.remeasuring import Measurement, measure
from rsi_engine.judging.sides import scored_side
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository import harnesses
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import UsageError
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.protocol import Environment

FirstScore = events.Scored | events.Rejected | events.Skipped


async def score_start(
    writer: EventWriter[SearchState], evaluator: Evaluator, environment: Environment
) -> None:
    """Scores the starting program before anything is spent. If it fails, the task is wrong."""
    state = writer.state
    task = evaluator.task
    if START not in state.candidates:
        for note in (*state.task.opening_notes, *_repository_notes(state, task)):
            writer.notice(note)
        writer.log(events.Asked(candidate=START, operator="start"))
    start = state.candidates[START]
    if start.code is None:
        code = task.starting_program(environment)
        written = events.Written(candidate=START, code=code, name="starting program")
        writer.log(msgspec.structs.replace(written, other_starts=task.other_starts(environment)))
    if start.status == "pending":
        scored = await _first_score_of_start(evaluator, start)
        check_guards(state.task.requirements.guards, scored_side(state, start, scored))
        await _try_broken_programs(writer, evaluator)
        await _try_holdout(writer, evaluator, start)
        await _decide_on_results(writer, evaluator, scored)
        writer.log(await leading.with_profile(evaluator, scored))
        for warning in task.first_score_warnings(scored.metrics, scored.feedback):
            writer.warn(warning)
    elif start.result and isinstance(task, RepositoryTask) and state.required is None:
        writer.log(results.decide(state.task, start.result))


async def _decide_on_results(
    writer: EventWriter[SearchState], evaluator: Evaluator, start: events.Scored
) -> None:
    task = evaluator.task
    if not isinstance(task, RepositoryTask):
        return
    harnesses.check_flags(task.spec, start.observations[0], writer.state.spec.concurrency)
    for note in harnesses.harness_notes(task.spec, start.observations):
        writer.notice(note)
    for warning in harnesses.build_warnings(task.spec, start.observations):
        writer.warn(warning)
    protecting.check_measurement(writer.state, task, start)
    writer.log(await results.settle(evaluator, task, start))


def _repository_notes(state: SearchState, task: Task) -> list[str]:
    if not isinstance(task, RepositoryTask):
        return []
    return protecting.notes(state, task)


def event_for(evaluator: Evaluator, outcome: Outcome, id: str, fingerprint: str) -> FirstScore:
    """Returns the event that says how a candidate did on the search's seeds."""
    event: FirstScore
    failure = outcome.failure
    scores = outcome.scores
    if failure:
        event = events.Rejected(
            candidate=id,
            kind=failure.kind,
            error=failure.message,
            detail=failure.detail,
            output=outcome.output,
            fingerprint=fingerprint,
        )
    elif len(scores) < len(evaluator.state.search_seeds):  # It lost its race against its parent.
        reason = f"no better than its parent on the first {len(scores)} seeds"
        event = events.Skipped(candidate=id, reason=reason, fingerprint=fingerprint)
    else:
        event = events.Scored(
            candidate=id,
            score=outcome.mean,
            scores=scores,
            fingerprint=fingerprint,
            metrics=outcome.metrics,
            feedback=outcome.feedback,
            output=outcome.output,
            observations=evaluator.observations_to_log(outcome),
            is_unchecked=outcome.is_unchecked,
        )
    return msgspec.structs.replace(
        event, episodes=outcome.episodes, steps=outcome.steps, seconds=round(outcome.seconds, 5)
    )


def rejection(id: str, error: InvalidProgram) -> events.Rejected:
    """Returns the event for code that is not worth running."""
    return events.Rejected(candidate=id, kind=error.kind, error=error.message, detail=error.detail)


async def _first_score_of_start(evaluator: Evaluator, start: Candidate) -> events.Scored:
    code = str(start.code)
    try:
        fingerprint = evaluator.task.fingerprint(code)
    except InvalidProgram as error:
        raise UsageError(evaluator.task.start_error(rejection(START, error))) from None
    outcome = await evaluator.score(code, evaluator.state.search_seeds, "first")
    event = event_for(evaluator, outcome, START, fingerprint)
    if isinstance(event, events.Rejected):
        raise UsageError(evaluator.task.start_error(event))
    assert isinstance(event, events.Scored)
    return await evaluator.with_trace(start, event)


async def _try_broken_programs(writer: EventWriter[SearchState], evaluator: Evaluator) -> None:
    """Raises `UsageError`, or warns, if the task's commands could not tell good from bad."""
    for probe in evaluator.task.probes(writer.state.search_seeds[0]):
        outcome = await evaluator.do(probe.job)
        if outcome.failure:
            continue
        if probe.is_fatal:
            raise UsageError(probe.message)
        writer.warn(probe.message)


async def _try_holdout(
    writer: EventWriter[SearchState], evaluator: Evaluator, start: Candidate
) -> None:
    """Runs a held-out command now, so that a mistake in it shows before anything is spent."""
    state = writer.state
    seeds = state.spec.evaluation.heldout_seeds
    if not (state.task.has_holdout and seeds) or START in state.leaders.heldout:
        return
    await measure(writer, evaluator, Measurement(start, "heldout", list(seeds)))
    error = state.leaders.heldout[START].error
    if error and state.task.repository:
        raise UsageError(f"On {evaluator.task.start_name}, {error}.")
    if error:
        writer.warn(f"In test mode, the starting program fails: {error}.")
