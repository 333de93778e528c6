"""When a leader is measured again: on fresh seeds to confirm it, on held-out seeds to report it.

Both rules count steps, not seconds, so that a resumed run makes the same choices.
"""

from typing import Literal, NamedTuple

from rsi_engine.core.candidates import Candidate
from rsi_engine.core.randomness import stream
from rsi_engine.core.state import State

FRESH_SEEDS = 100
_PROPOSALS_A_RECORDING = 50
_SHARE = 0.05
"""Of the search's steps, for each kind. The winner, and a claim to the target, do not wait."""


class Measurement(NamedTuple):
    candidate: Candidate
    panel: Literal["fresh", "heldout"]
    seeds: list[int]


def due_measurement(state: State, *, final: bool) -> Measurement | None:
    best, settings = state.best, state.spec.evaluation
    if best is None or best.result is None or not settings.heldout_seeds:
        return None
    steps_a_seed = best.result.steps / len(best.result.scores)

    def is_affordable(panel: str, count: int) -> bool:
        return state.measuring_steps[panel] + count * steps_a_seed <= _SHARE * state.total.steps

    if not final and state.is_noisy and (doubted := _doubted(state, best)):
        count = min(FRESH_SEEDS, len(settings.heldout_seeds))
        if state.meets_target(doubted.fitness) or is_affordable("fresh", count):
            seeds = settings.fresh_seeds(stream(state, "confirm"), count)
            return Measurement(doubted, "fresh", seeds)
    if best.id not in state.heldout and (
        final or is_affordable("heldout", len(settings.heldout_seeds))
    ):
        return Measurement(best, "heldout", list(settings.heldout_seeds))
    return None


def claims_target(state: State) -> bool:
    """Whether the run may be over, once fresh seeds have spoken. Until then nothing is proposed."""
    best = state.best
    return bool(
        best and state.is_noisy and not best.confirmation and state.meets_target(best.fitness)
    )


def due_recording(state: State, *, final: bool) -> int | None:
    """The generation whose leader should be filmed. Without generations, 50 proposals make one."""
    if not state.spec.record:
        return None
    size = state.spec.search_settings.get("population", _PROPOSALS_A_RECORDING)
    done, rest = divmod(state.spent.proposals, size)
    generation, last = done + (final and rest > 0), state.last_recorded
    return generation if generation > (last.generation if last else 0) else None


def _doubted(state: State, best: Candidate) -> Candidate | None:
    """The best; or one level with it, if that is shorter or the best's score looks like luck."""
    if best.confirmation is None:
        return best
    was_lucky = state.confirmed_fitness(best) < best.fitness
    for tie in reversed(state.untested_ties):
        if tie.size < best.size or (was_lucky and tie.order.operator == "tune"):
            return tie
    return None
