"""Judges one change that somebody has written, with no search. This is `rsi-tui verify`."""

import asyncio

from rsi_engine.judging import concluding, first_scores, noise, remeasuring, rounds, steps, unmoved
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.verify_state import CHANGE
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.repository.change import ChangeTask
from rsi_engine.util.errors import RunError

_PAUSE_SECONDS = 0.1


async def verify(writer: EventWriter[SearchState], evaluator: Evaluator) -> None:
    """Goes on from whatever the log holds, until the change has its verdict."""
    state = writer.state
    change = await _scored_change(writer, evaluator)
    while True:
        if state.clock.paused:
            await asyncio.sleep(_PAUSE_SECONDS)
        elif state.evidence.open_round:
            await rounds.play_batch(writer, evaluator)
        elif not state.verdict:
            await steps.take(writer, evaluator, _next_step(writer, evaluator, change))
        elif due := remeasuring.due_measurement(state, final=True):
            await steps.take(writer, evaluator, due)
        else:
            return


async def _scored_change(writer: EventWriter[SearchState], evaluator: Evaluator) -> Candidate:
    """Makes the change the run's one candidate, and has it built, checked and scored."""
    state = writer.state
    task = evaluator.task
    assert isinstance(task, ChangeTask)
    if CHANGE not in state.candidates:
        writer.log(events.Asked(candidate=CHANGE, operator="user", parents=(START,)))
    change = state.candidates[CHANGE]
    if change.code is None:
        title = task.change.title
        writer.log(events.Written(candidate=CHANGE, code=task.patch, name=title))
    if change.status == "pending" and change.problem is None:
        with writer.live.doing(CHANGE, "being checked and scored"):
            outcome = await evaluator.score(task.patch, state.search_seeds, "final")
        writer.log(first_scores.event_for(evaluator, outcome, CHANGE, task.fingerprint(task.patch)))
    if change.result:
        unmoved.explain(writer, task, change.result)
    if change.problem:
        writer.log(events.Failed(candidate=CHANGE, error=change.problem.error))
    return change


def _next_step(
    writer: EventWriter[SearchState], evaluator: Evaluator, change: Candidate
) -> steps.Step:
    state = writer.state
    task = evaluator.task
    needs_timing = _may_gain(state, change)
    if needs_timing and state.evidence.noise is None:
        return noise.next_step(writer, task)
    if state.confirmation is None:
        extra = state.extra_pairs()
        evaluations = state.evaluations_wanted() + 2 * extra
        reason = "the change is scored"
        return events.Confirming(reason=reason, evaluations=evaluations, extra_pairs=extra)
    probe = noise.next_probe(state, change) if needs_timing else None
    if probe:
        return probe
    if change.result and state.leaders.winner is None:
        return events.Picked(candidate=CHANGE)
    step = concluding.next_step(state, task, change)
    if step is None:
        error = RunError("The base failed too often in the test for the change to be judged.")
        error.is_final = True
        raise error
    return step


def _may_gain(state: SearchState, change: Candidate) -> bool:
    start = state.candidates[START].result
    if start is None or change.result is None:
        return False
    return start.fingerprint != change.result.fingerprint
