"""Holds a candidate to what must be true of it, before the search may build on it or test it.

The cheap criteria apply to every candidate. An inspection is paid for only by one that would lead.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from rsi_engine.config.space import Value
from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.criteria.measurement import TRACE
from rsi_engine.judging.inspecting import DueInspection, inspect
from rsi_engine.judging.judge import judge
from rsi_engine.judging.leading import would_lead
from rsi_engine.judging.sides import scored_side, side_of
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding, first_failure
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import params_of
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator


async def screen(
    writer: EventWriter[SearchState],
    evaluator: Evaluator,
    criteria: Sequence[Criterion],
    scored: events.Scored,
) -> events.Scored | events.Rejected:
    """Returns a first score as it is, or the rejection that takes its place."""
    state = writer.state
    candidate = state.candidates[scored.candidate]
    start = side_of(state, state.candidates[START])
    side = replace(
        scored_side(state, candidate, scored),
        may_be_trimmed=_has_no_repair_left(state, candidate),
        may_go_untraced=_varies_traced_settings(state, candidate),
    )
    while True:
        findings = judge(start, side, criteria)
        if isinstance(findings, list):
            return _rejection(state, scored, findings) or scored
        is_worth_it = not scored.is_unchecked and would_lead(state, candidate.id, scored.score)
        if not (isinstance(findings, Inspection) and is_worth_it):
            return scored
        await inspect(writer, evaluator, DueInspection(candidate, findings))


def _has_no_repair_left(state: SearchState, candidate: Candidate) -> bool:
    """Says whether only trimming could still drop needless code, as no model will be asked."""
    if candidate.order.operator == TRIM:
        return False
    return not candidate.order.model or candidate.repairs >= state.spec.models.max_repairs


def _varies_traced_settings(state: SearchState, candidate: Candidate) -> bool:
    """Says whether a trial changes only settings that have been seen to leave the metric alone.

    A trace costs a whole run, and a trial's ancestors have led before it.
    """
    if candidate.order.operator != "tune":
        return False
    *ancestors, _ = state.candidates.ancestry(candidate)
    trials = list(takewhile(lambda each: each.order.operator == "tune", reversed(ancestors)))
    origin = params_of(state, ancestors[-len(trials) - 1])
    untraced = _changed_settings(candidate, origin)
    for trial in trials:
        if TRACE in trial.inspections:
            untraced -= _changed_settings(trial, origin)
    return bool(trials) and not untraced


def _changed_settings(trial: Candidate, origin: dict[str, Value]) -> set[str]:
    return {name for name, value in trial.params.items() if origin.get(name) != value}


def _rejection(
    state: SearchState, scored: events.Scored, findings: list[Finding]
) -> events.Rejected | None:
    failure = first_failure(findings)
    if failure is None:
        return None
    return events.Rejected(
        candidate=scored.candidate,
        kind="finding",
        error=failure.detail,
        output=scored.output,
        fingerprint=scored.fingerprint,
        score=scored.score,
        findings=tuple(findings),
        episodes=scored.episodes,
        steps=scored.steps,
        seconds=scored.seconds,
    )
