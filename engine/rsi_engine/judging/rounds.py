"""Plays rounds, in which rival candidates are scored again on the same seeds, batch by batch."""

from collections.abc import Iterable

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.evidence import Round
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.base import Purpose
from rsi_engine.util.stats import ONE_SIDED
from rsi_sandbox.outcomes import Outcome

_RIVALS = 4
_STAGES = {
    "noise": "being scored again, to measure the noise",
    "search": "being scored again, beside its rivals",
    "pick": "being scored again, as a finalist",
    "test": "being scored in the final test",
    "rescore": "being scored again, before the verdict",
}
# Rounds during the search may use this share of its steps; more if proposals are paid for.
_MAX_SHARE_OF_STEPS = 0.1
_MAX_SHARE_WITH_A_MODEL = 0.25


def schedule(
    state: SearchState,
    purpose: events.RoundPurpose,
    candidates: Iterable[Candidate],
    seeds: Iterable[int],
    deadline: float | None = None,
) -> events.Scheduled:
    """Plans a round. If the score may be a timing, the rivals take turns on every seed."""
    noise = state.evidence.noise
    slots = state.engine.sandbox.slots if state.engine.sandbox else 1
    takes_turns = purpose == "noise" or noise is None or noise.by_repeat
    return events.Scheduled(
        purpose=purpose,
        candidates=tuple(candidate.id for candidate in candidates),
        seeds=tuple(seeds),
        batch=1 if takes_turns else max(len(state.search_seeds), slots),
        deadline=deadline,
        chance=state.tests.next_chance() if purpose == "test" else ONE_SIDED,
    )


def confirmation_seeds(state: SearchState, count: int) -> list[int]:
    """Draws the seeds of the next round that picks or tests a winner."""
    rng = state.rng("round", len(state.evidence.rounds))
    return state.draw_seeds(rng, count, state.task.validation_seeds)


def due_search_round(state: SearchState) -> events.Scheduled | None:
    """Plans a round for the best few candidates, if one of them rests on its search score alone."""
    evidence = state.evidence
    rivals = evidence.contenders[:_RIVALS]
    if evidence.open_round or state.confirmation:
        return None
    if not state.has_shown_noise or len(rivals) < 2 or all(each.repeats for each in rivals):
        return None
    cost = sum(each.result.steps for each in rivals if each.result)
    share = _MAX_SHARE_WITH_A_MODEL if state.spec.models.proposers else _MAX_SHARE_OF_STEPS
    if evidence.steps_in_search_rounds + cost > share * state.usage.total.steps:
        return None
    rng = state.rng("round", len(evidence.rounds))
    return schedule(state, "search", rivals, state.draw_seeds(rng, len(state.search_seeds)))


async def play_batch(writer: EventWriter[SearchState], evaluator: Evaluator) -> None:
    """Scores one candidate of the open round on the next batch of seeds."""
    state = writer.state
    round_ = state.evidence.open_round
    assert round_
    waiting = [id for id, scores in round_.scores.items() if len(scores) == round_.position]
    # In a random order, so that a machine that slows down or warms up favours nobody.
    id = state.rng("turn", round_.number, round_.position, len(waiting)).choice(waiting)
    purpose = round_.plan.purpose
    is_final = purpose in ("noise", "test", "rescore")
    with writer.live.doing(id, _STAGES[purpose]) as job:
        job.done = round_.position / len(round_.plan.seeds)
        outcome, left_out = await _score(evaluator, round_, id, "final" if is_final else "repeat")
    error = evaluator.describe_failure(outcome)
    if error and id != START:
        writer.warn(f"{id} cannot be the winner, since it failed when scored again: {error}.")
    elif left_out and purpose == "test":
        writer.warn("The starting program failed on some repeats, which the test leaves out.")
    is_charged = purpose != "rescore"  # Like a check of the scorer, it is outside the budget.
    repeated = events.Repeated(
        candidate=id,
        scores=outcome.scores,
        observations=evaluator.observations_to_log(outcome) if is_final else (),
        left_out=left_out,
        error=error,
        episodes=outcome.episodes + len(left_out) if is_charged else 0,
        steps=outcome.steps if is_charged else 0,
    )
    writer.log(repeated)


async def fails_on_start_too(evaluator: Evaluator, seed: int) -> bool:
    """Says whether the start fails on a seed, so that failing there is no fault of a candidate."""
    state = evaluator.state
    if seed in state.search_seeds:
        return False
    outcome = await evaluator.score(str(state.candidates[START].code), [seed])
    return outcome.failure is not None


async def _score(
    evaluator: Evaluator, round_: Round, id: str, purpose: Purpose
) -> tuple[Outcome, tuple[int, ...]]:
    """Scores a candidate on a batch, and returns too the seeds left out as the start fails."""
    code = str(evaluator.state.candidates[id].code)
    seeds = list(round_.next_seeds())
    left_out: tuple[int, ...] = ()
    while seeds:
        outcome = await evaluator.score(code, seeds, purpose)
        seed = outcome.failure.seed if outcome.failure else None
        if seed is None or seed not in seeds:
            return outcome, left_out
        if id != START and not await fails_on_start_too(evaluator, seed):
            return outcome, left_out
        left_out += (seed,)
        seeds = [each for each in seeds if each != seed]
    return Outcome(), left_out
