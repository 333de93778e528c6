"""Scores the best candidate again: on fresh seeds to confirm it, and on held-out seeds to report.

When to do so depends on steps, not on seconds, so that a resumed run makes the same choices.
"""

from typing import Literal, NamedTuple

from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.evaluation.evaluator import Evaluator
from rsi_engine.storage.writer import InMemoryEventLog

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
    best, settings = state.best, state.spec.evaluation
    if best is None or best.result is None or not settings.heldout_seeds:
        return None
    heldout, steps_per_seed = settings.heldout_seeds, best.result.steps / len(best.result.scores)

    def is_affordable(panel: str, count: int) -> bool:
        steps = state.leaders.steps_measuring[panel] + count * steps_per_seed
        return steps <= _MAX_SHARE_OF_STEPS * state.usage.total.steps

    if not final and state.is_noisy and (candidate := _next_to_confirm(state, best)):
        count = min(_MAX_FRESH_SEEDS, len(heldout))
        if state.meets_target(candidate.fitness) or is_affordable("fresh", count):
            seeds = settings.fresh_seeds(state.rng("confirm"), count)
            return Measurement(candidate, "fresh", seeds)
    if best.id not in state.leaders.heldout and (final or is_affordable("heldout", len(heldout))):
        return Measurement(best, "heldout", list(heldout))
    return None


def _next_to_confirm(state: SearchState, best: Candidate) -> Candidate | None:
    """Picks the best candidate, and after it a tied one that is shorter or may be less lucky."""
    if best.confirmation is None:
        return best
    was_lucky = best.confirmed_fitness < best.fitness
    for tie in reversed(state.leaders.untested_ties):
        # A chain goes on improving on fresh seeds after the search's seeds have hit their ceiling.
        if tie.size < best.size or (was_lucky and tie.order.chain):
            return tie
    return None


def awaits_target(state: SearchState) -> bool:
    """Says whether the best score meets `--target`, and only awaits confirming on fresh seeds."""
    best = state.best
    return bool(
        best and state.is_noisy and not best.confirmation and state.meets_target(best.fitness)
    )


async def measure(
    writer: InMemoryEventLog[SearchState], evaluator: Evaluator, due: Measurement
) -> None:
    outcome = await evaluator.score(str(due.candidate.code), due.seeds)
    failure = outcome.failure
    measured = events.Measured(
        candidate=due.candidate.id,
        panel=due.panel,
        score=outcome.score,
        scores=outcome.scores,
        metrics=outcome.metrics,
        error=f"{failure.message}, on seed {failure.seed}" if failure else None,
        episodes=outcome.episodes,
        steps=outcome.steps,
    )
    writer.log(measured)
    settle_tie(writer)


def settle_tie(writer: InMemoryEventLog[SearchState]) -> None:
    """Promotes a tied candidate that did better on fresh seeds, or as well with less code."""
    tie, best = writer.state.leaders.challenger, writer.state.best
    if tie and best and (tie.confirmed_fitness, -tie.size) > (best.confirmed_fitness, -best.size):
        writer.log(events.Promoted(candidate=tie.id))
