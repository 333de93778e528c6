"""Takes a picked winner before the judge, and turns its findings into the run's verdict."""

from dataclasses import replace

import msgspec

from rsi_engine.judging import rescoring, testing, variation
from rsi_engine.judging.criteria.base import HeldOutScores, Inspection, MorePairs
from rsi_engine.judging.criteria.check import Check
from rsi_engine.judging.criteria.objective import Objective
from rsi_engine.judging.criteria.registry import criteria_for, screening_criteria
from rsi_engine.judging.inspecting import DueInspection
from rsi_engine.judging.judge import judge
from rsi_engine.judging.questions import question_for_model
from rsi_engine.judging.remeasuring import Measurement
from rsi_engine.judging.sides import Side, side_of
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding, first_failure, outcome_of
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.util.stats import ONE_SIDED
from rsi_sandbox.outcomes import mean_of

Step = events.Event | DueInspection | Measurement


def step_if_unchecked(
    state: SearchState, task: Task, candidate: Candidate
) -> DueInspection | events.Refused | None:
    """Runs the slow check on a candidate that had no clear lead when it was scored."""
    if candidate.flaw or not (candidate.result and candidate.result.is_unchecked):
        return None
    start = side_of(state, state.candidates[START])
    findings = judge(start, side_of(state, candidate), [Check(state, task)])
    if isinstance(findings, Inspection):
        return DueInspection(candidate, findings)
    assert isinstance(findings, list)
    return _refusal(state, task, candidate, findings) if first_failure(findings) else None


def step_before_trimming(
    state: SearchState, task: Task, winner: Candidate
) -> DueInspection | events.Consulted | events.Refused | None:
    """Screens a picked winner, so that no time goes into trimming one that would be refused."""
    if winner.id == START or winner.order.operator == TRIM:
        return None
    start = side_of(state, state.candidates[START])
    candidate = replace(side_of(state, winner), may_be_trimmed=True)
    findings = judge(start, candidate, screening_criteria(state, task))
    if isinstance(findings, Inspection):
        return DueInspection(winner, findings)
    if isinstance(findings, list) and first_failure(findings):
        return _refusal(state, task, winner, findings)
    return question_for_model(state, task, winner)


def next_step(state: SearchState, task: Task, winner: Candidate) -> Step | None:
    """Returns what the judge needs next, or its decision, or None if the budget allows neither."""
    if winner.id == START:
        return _verdict_without_winner(state, task)
    stage = testing.next_stage(state, winner)
    if stage:
        return stage
    start, candidate = _sides(state, winner, testing.sample_of(state, winner))
    findings = judge(start, candidate, criteria_for(state, task))
    if isinstance(findings, MorePairs):
        return testing.first_stage(state, task, winner)
    if isinstance(findings, Inspection):
        return DueInspection(winner, findings)
    if isinstance(findings, HeldOutScores):
        return Measurement(winner, "heldout", list(state.spec.evaluation.heldout_seeds or ()))
    if first_failure(findings) and not state.task.change:  # The next best takes its place.
        return _refusal(state, task, winner, findings)
    may_gain = not first_failure(findings) and start.fingerprint != candidate.fingerprint
    step = rescoring.next_step(state, winner) if may_gain else None
    return step or _verdict(state, task, winner, findings)


def _refusal(
    state: SearchState, task: Task, winner: Candidate, findings: list[Finding]
) -> events.Refused:
    failure = first_failure(findings)
    assert failure
    # A later prompt may quote the error, so it holds nothing of held-out data.
    private = [each.name for each in criteria_for(state, task) if each.is_private]
    error = f"it fails its {failure.criterion}" if failure.criterion in private else failure.detail
    return events.Refused(candidate=winner.id, error=error, findings=tuple(findings))


def _verdict_without_winner(state: SearchState, task: Task) -> events.Tested:
    """Keeps the start. If a candidate did beat it, the verdict says why that one was refused."""
    start = state.candidates[START]
    refused = state.behaviour.refused()
    if refused:
        candidate, findings = refused[0]
        verdict = _verdict(state, task, start, list(findings))
        return msgspec.structs.replace(verdict, refused=candidate.id)
    side = side_of(state, start)
    objective = Objective(state, task).assess(side, side)
    assert isinstance(objective, Finding)
    return _verdict(state, task, start, [objective])


def _verdict(
    state: SearchState, task: Task, winner: Candidate, findings: list[Finding]
) -> events.Tested:
    sample = testing.sample_of(state, winner)
    start, candidate = _sides(state, winner, sample)
    gain = Objective(state, task).gain(start, candidate)
    outcome = outcome_of(findings)
    is_unchanged = winner.id != START and start.fingerprint == candidate.fingerprint
    basis = variation.basis_of(state, task, is_tested=sample is not None)
    ratios = gain.ratios if gain else None
    return events.Tested(
        candidate=winner.id,
        improved=outcome == "improved",
        outcome=outcome,
        start=gain.start if gain else mean_of(start.search_scores),
        best=gain.best if gain else None,
        low=gain.low if gain else None,
        high=gain.high if gain else None,
        n=gain.n if gain else 0,
        basis="same program" if is_unchanged else basis,
        unit=state.unit,
        ratio_low=ratios[0] if ratios else None,
        ratio_high=ratios[1] if ratios else None,
        confidence=1 - 2 * (sample.whole_chance if sample else ONE_SIDED),
        is_one_input=bool(state.task.repository) and not variation.varies_with_seed(state),
        is_fitted=any(each.order.operator == "solve" for each in state.candidates.ancestry(winner)),
        findings=tuple(findings),
    )


def _sides(
    state: SearchState, winner: Candidate, sample: testing.Sample | None
) -> tuple[Side, Side]:
    """Returns the start and the winner, with the scores that the verdict is to rest on."""
    start = side_of(state, state.candidates[START])
    candidate = side_of(state, winner)
    changed = rescoring.changed_scores(state, winner)
    if changed:
        start = replace(start, searched=changed[START])
        candidate = replace(candidate, searched=changed[winner.id])
    if sample:
        start = replace(start, tested=tuple(pair[0] for pair in sample.pairs))
        tested = tuple(pair[1] for pair in sample.pairs)
        candidate = replace(candidate, tested=tested, chance=sample.chance)
    return start, candidate
