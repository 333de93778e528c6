"""Does what is worth its cost only for a candidate that takes the lead: a slow check, a profile."""

from msgspec.structs import replace

from rsi_engine.judging import results
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, TRIM
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.scoring.profiling import profile
from rsi_engine.tasks.repository.profiles import profile_text
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_sandbox.outcomes import Outcome

_MAX_REPEATS = 4
_SHARE_OF_CHECK = 0.25
_CLEAR_DEVIATIONS = 4


def would_lead(state: SearchState, id: str, score: float) -> bool:
    """Says whether a candidate with this first score would be the best."""
    if id == START or state.candidates[id].order.operator == TRIM:
        return True
    return state.task.sign * score > state.leaders.history[-1].fitness


async def with_check(evaluator: Evaluator, id: str, outcome: Outcome) -> Outcome:
    """Runs the check that scoring has left out, if the candidate would lead."""
    state = evaluator.state
    task = evaluator.task
    if not (outcome.is_unchecked and isinstance(task, RepositoryTask)):
        return outcome
    code = str(state.candidates[id].code)
    outcome = await _timed_again(evaluator, id, outcome)
    if outcome.failure or not would_lead(state, id, outcome.mean):
        return outcome
    checked = await evaluator.do(task.check_job(code, state.search_seeds[0]))
    if checked.failure:
        return replace(outcome, observations=checked.observations, output="")
    return replace(outcome, check_seconds_saved=0.0)


async def _timed_again(evaluator: Evaluator, id: str, outcome: Outcome) -> Outcome:
    """Replaces a score that may lead by luck, since a few runs cost less than a slow check."""
    state = evaluator.state
    noise = state.evidence.noise
    start = state.candidates[START].result
    if noise is None or not noise.by_repeat or start is None or not start.score:
        return outcome
    leader = state.leaders.history[-1].fitness
    clear_lead = _CLEAR_DEVIATIONS * noise.deviation * abs(leader / start.score)
    run_seconds = sum(each.seconds or 0.0 for each in outcome.observations)
    affordable = int(_SHARE_OF_CHECK * outcome.check_seconds_saved / run_seconds)
    for repeat in range(min(affordable, _MAX_REPEATS)):
        lead = 0.0 if outcome.failure else state.task.sign * outcome.mean - leader
        if lead <= 0 or (repeat and lead >= clear_lead):
            break
        again = await evaluator.score(str(state.candidates[id].code), state.search_seeds)
        episodes = outcome.episodes + again.episodes
        outcome = replace(again, episodes=episodes, steps=episodes)
    return outcome


async def with_profile(evaluator: Evaluator, scored: events.Scored) -> events.Scored:
    """Adds a leader's profile, if the score is a cost and a model may build on it."""
    state = evaluator.state
    task = evaluator.task
    candidate = state.candidates[scored.candidate]
    if not (isinstance(task, RepositoryTask) and state.spec.models.proposers):
        return scored
    is_parent = candidate.order.operator != TRIM and would_lead(state, candidate.id, scored.score)
    if not (is_parent and results.is_cost(task.spec, scored)):
        return scored
    code = str(candidate.code)
    spots = await profile(evaluator.sandbox, task, code, scored.observations[0])
    feedback = profile_text(spots, task.file_set(code))
    return replace(scored, hot_spots=tuple(spots), feedback=feedback)
