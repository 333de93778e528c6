"""Measures the leader on fresh seeds, for `--target` and for ties, and the best on held-out seeds.

When to do so depends on steps, not on seconds, so that a resumed run makes the same choices.
"""

import math
from typing import Literal, NamedTuple

from rsi_engine.judging.gains import exact_gain
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator

_MIN_FRESH_SEEDS = 5
_MAX_FRESH_SEEDS = 100
_MAX_SHARE_OF_STEPS = 0.05
"""Each kind of measuring may use this share of the steps. The final held-out one always runs."""


class Measurement(NamedTuple):
    """Says which candidate to score again, and on which seeds."""

    candidate: Candidate
    panel: Literal["fresh", "heldout"]
    seeds: list[int]


def due_measurement(state: SearchState, *, final: bool) -> Measurement | None:
    """Returns the measurement to make now, if any. `final` means that the search has ended."""
    leader = state.leader
    best = state.best
    heldout = state.spec.evaluation.heldout_seeds or ()
    assert leader and best
    candidate = _next_to_confirm(state, leader) if state.is_noisy and not final else None
    if candidate:
        usual = len(heldout) or max(len(state.search_seeds), _MIN_FRESH_SEEDS)
        count = min(usual, _MAX_FRESH_SEEDS)
        if state.meets_target(candidate.fitness) or _is_affordable(state, "fresh", count):
            return Measurement(candidate, "fresh", state.draw_seeds(state.rng("confirm"), count))
    due = []
    if final or (_is_affordable(state, "heldout", len(heldout)) and not state.task.has_holdout):
        due.append(best)
    # Unless every seed gives the same, only the start's own held-out score shows the held-out gain.
    noise = state.evidence.noise
    if final and noise and (state.has_shown_noise or not noise.fresh_seeds):
        due.append(state.candidates[START])
    unmeasured = [each for each in due if heldout and each.id not in state.leaders.heldout]
    return Measurement(unmeasured[0], "heldout", list(heldout)) if unmeasured else None


def _is_affordable(state: SearchState, panel: str, seed_count: int) -> bool:
    result = state.leaders.history[-1].result
    assert result
    steps_per_seed = result.steps / len(result.scores)
    steps = state.leaders.steps_measuring[panel] + seed_count * steps_per_seed
    return steps <= _MAX_SHARE_OF_STEPS * state.usage.total.steps


def _next_to_confirm(state: SearchState, leader: Candidate) -> Candidate | None:
    """Picks the leader if it meets the target or is tied, and then a tie that may be better."""
    if leader.confirmation is None:
        return leader if state.meets_target(leader.fitness) or state.leaders.untested_ties else None
    was_lucky = leader.confirmed_fitness < leader.fitness
    for tie in reversed(state.leaders.untested_ties):
        # A chain goes on improving on fresh seeds after the search's seeds have hit their ceiling.
        if tie.size < leader.size or (was_lucky and tie.order.chain):
            return tie
    return None


def awaits_target(state: SearchState) -> bool:
    """Says whether the best score meets `--target`, and only awaits confirming on fresh seeds."""
    best = state.leader
    return bool(
        best and state.is_noisy and not best.confirmation and state.meets_target(best.fitness)
    )


async def measure(writer: EventWriter[SearchState], evaluator: Evaluator, due: Measurement) -> None:
    """Makes a measurement, and logs it."""
    panel = "held-out" if due.panel == "heldout" else "fresh"
    with writer.live.doing(due.candidate.id, f"being scored on {len(due.seeds)} {panel} seeds"):
        outcome = await evaluator.score(str(due.candidate.code), due.seeds, "final")
    measured = events.Measured(
        candidate=due.candidate.id,
        panel=due.panel,
        score=outcome.score,
        scores=outcome.scores,
        metrics=outcome.metrics,
        error=evaluator.describe_failure(outcome),
        episodes=outcome.episodes,
        steps=outcome.steps,
    )
    writer.log(measured)
    settle_tie(writer)


def settle_tie(writer: EventWriter[SearchState]) -> None:
    """Promotes a tied candidate that did better on fresh seeds, or as well with less code."""
    tie = writer.state.leaders.challenger
    leader = writer.state.leader
    if not (tie and leader and tie.confirmation and tie.confirmation.scores):
        return
    theirs = leader.confirmation.scores if leader.confirmation else ()
    lead = math.inf
    if theirs:
        lead = exact_gain(theirs, tie.confirmation.scores, writer.state.task.sign).size
    if lead > 0 or (lead == 0 and tie.size < leader.size):
        writer.log(events.Promoted(candidate=tie.id))
