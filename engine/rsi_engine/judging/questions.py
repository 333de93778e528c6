"""Chooses what to ask the run's model, if it has one, about a picked winner."""

from rsi_engine.runs import events
from rsi_engine.runs.state.behaviour import INPUTS, REVIEW
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask


def question_for_model(
    state: SearchState, task: Task, winner: Candidate
) -> events.Consulted | None:
    """Returns the next question, or None if all have been asked."""
    has_model = bool(state.spec.models.proposers) and not state.cannot_count_dollars
    if not (has_model and isinstance(task, RepositoryTask)):
        return None
    return _for_inputs(state, winner) or _for_review(state, task, winner)


def _for_inputs(state: SearchState, winner: Candidate) -> events.Consulted | None:
    """Asks for inputs that tell the winner from the start, if calls are compared."""
    reports = [each.calls for each in winner.inspections.values() if each.calls]
    if not (reports and reports[-1].examples) or winner.id in state.behaviour.asked_about:
        return None
    return events.Consulted(
        topic=f"{INPUTS} for {winner.id}",
        template=INPUTS,
        candidates=(winner.id,),
        variables={"examples": list(reports[-1].examples)},
    )


def _for_review(
    state: SearchState, task: RepositoryTask, winner: Candidate
) -> events.Consulted | None:
    """Asks whether the winner alters the measurement, if it changes a file that holds that."""
    topic = f"{REVIEW} of {winner.id}"
    if not (state.task.metric and state.protected) or topic in state.behaviour.reviewed:
        return None
    trace = state.protected.trace
    changed = task.file_set(str(winner.code)).changed
    if trace.printer and trace.scorer:
        touches_measurement = trace.printer.path in changed or trace.scorer.path in changed
    else:
        touches_measurement = any(state.task.metric in (text or "") for text in changed.values())
    if not touches_measurement:
        return None
    return events.Consulted(topic=topic, template=REVIEW, candidates=(winner.id,))
