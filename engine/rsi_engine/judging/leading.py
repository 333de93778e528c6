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

_SHARE_OF_CHECK = 0.25
_CLEAR_DEVIATIONS = 3
_CLEAR_SHARE = 0.2  # A lead of this share of the score is clear, however noisy that is.


def would_lead(state: SearchState, id: str, score: float) -> bool:
    """Says whether a candidate with this first score would be the best."""
    if id == START or state.candidates[id].order.operator == TRIM:
        return True
    return state.task.sign * score > state.leaders.history[-1].fitness


async def with_check(evaluator: Evaluator, id: str, outcome: Outcome) -> Outcome:
    """Runs the check that scoring has left out, if the candidate clearly leads."""
    state = evaluator.state
    task = evaluator.task
    if not (outcome.is_unchecked and isinstance(task, RepositoryTask)):
        return outcome
    code = str(state.candidates[id].code)
    if _leads_clearly(state, outcome) and _is_cheap_to_repeat(state, outcome):
        outcome = await _middle_of_three(evaluator, code, outcome)
    if not _leads_clearly(state, outcome):
        return outcome
    checked = await evaluator.do(task.check_job(code, state.search_seeds[0]))
    if checked.failure:
        return replace(outcome, observations=checked.observations, output="")
    return replace(outcome, check_seconds_saved=0.0)


def _leads_clearly(state: SearchState, outcome: Outcome) -> bool:
    """Leaves a lead within the noise to the end of the search, where any winner is checked."""
    if outcome.failure:
        return False
    noise = state.evidence.noise
    start = state.candidates[START].score
    leader = state.leaders.history[-1].fitness
    share = 0.0
    if noise and noise.by_repeat and start and state.spec.confirm != 0:
        share = min(_CLEAR_DEVIATIONS * noise.deviation / abs(start), _CLEAR_SHARE)
    return state.task.sign * outcome.mean > leader + share * abs(leader)


def _is_cheap_to_repeat(state: SearchState, outcome: Outcome) -> bool:
    noise = state.evidence.noise
    seconds = sum(each.seconds or 0.0 for each in outcome.observations)
    is_cheap = 2 * seconds < _SHARE_OF_CHECK * outcome.check_seconds_saved
    return bool(noise and noise.by_repeat and is_cheap)


async def _middle_of_three(evaluator: Evaluator, code: str, first: Outcome) -> Outcome:
    """Scores twice more, so that neither one lucky run nor one slow run decides."""
    outcomes = [first]
    for _ in range(2):
        outcomes.append(await evaluator.score(code, evaluator.state.search_seeds))
        if outcomes[-1].failure:
            return outcomes[-1]
    episodes = sum(each.episodes for each in outcomes)
    middle = sorted(outcomes, key=lambda each: each.mean)[1]
    return replace(middle, episodes=episodes, steps=episodes)


async def with_profile(evaluator: Evaluator, scored: events.Scored) -> events.Scored:
    """Adds a leader's profile, if the score is a cost and a model may build on it."""
    state = evaluator.state
    task = evaluator.task
    candidate = state.candidates[scored.candidate]
    if not (isinstance(task, RepositoryTask) and state.spec.models.proposers):
        return scored
    is_parent = candidate.order.operator != TRIM and would_lead(state, candidate.id, scored.score)
    if scored.is_unchecked or not (is_parent and results.is_cost(task.spec, scored)):
        return scored
    code = str(candidate.code)
    spots = await profile(evaluator.sandbox, task, code, scored.observations[0])
    feedback = profile_text(spots, task.file_set(code))
    return replace(scored, hot_spots=tuple(spots), feedback=feedback)
