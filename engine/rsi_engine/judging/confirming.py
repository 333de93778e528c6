"""Ends a search: picks its winner, trims it, and has the judge test it against the start.

Successive halving picks among the finalists on new repeats. The test then uses other repeats, since
those that picked the winner would flatter it. Each step is decided from the run's state alone, so
a resume goes on from any point.
"""

from rsi_engine.config.budget import shares_used
from rsi_engine.judging import concluding, noise, picking, testing, trimming
from rsi_engine.judging.steps import Step
from rsi_engine.runs import events
from rsi_engine.runs.state.confirmation import MIN_EVALUATIONS
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task

_LEAST_SHARE_OF_MINUTES = 1 / 20
_LEAST_SCORINGS_OF_A_POLICY = 2


def next_step(state: SearchState, task: Task, reason: str, now: float) -> Step | None:
    """Returns the next step of the confirmation, or None if nothing more can be done."""
    confirmation = state.confirmation
    if state.spec.confirm == 0 or state.verdict:
        return None
    if confirmation is None:
        return _plan(state, reason, now)
    leader = state.leaders.history[-1]
    probe = noise.next_probe(state, leader)
    if probe:  # It would take a failed check for noise.
        return concluding.step_if_unchecked(state, task, leader) or probe
    winner = state.leaders.winner
    if winner is None or winner.flaw:
        return picking.next_step(state, confirmation)
    if testing.latest_test(state, winner) is None:
        step = (
            concluding.step_if_unchecked(state, task, winner)
            or concluding.step_before_trimming(state, task, winner)
            or trimming.next_step(state)
        )
        if step:
            return step
    return concluding.next_step(state, task, winner)


def _plan(state: SearchState, reason: str, now: float) -> events.Confirming:
    """Gives the confirmation its evaluations and its deadline, from what the budget has left."""
    used = state.used(now)
    budget = state.budget
    reserve = state.reserve()
    for_later = state.later_reserve(is_searching=False)
    usual = state.evaluations_wanted()
    evaluations = usual + 2 * state.extra_pairs()
    deadline = None
    # Work in flight can take a search past its share. Confirming then still gets a small part.
    if budget.episodes:
        left = budget.episodes - used.episodes - for_later.episodes
        evaluations = min(evaluations, max(left, min(reserve.episodes, MIN_EVALUATIONS)))
    if budget.minutes:
        unused = budget.minutes - used.minutes
        least = min(reserve.minutes, budget.minutes * _LEAST_SHARE_OF_MINUTES)
        minutes = max(unused - for_later.minutes, least)
        affordable = int(60 * minutes / state.seconds_per_evaluation())
        if state.is_policy:
            # A verdict needs its seeds, and what follows it gives way if time is short.
            affordable = max(affordable, _LEAST_SCORINGS_OF_A_POLICY * len(state.search_seeds))
        else:
            minutes = max(minutes, unused)  # Trimming comes before the test.
        evaluations = min(evaluations, affordable)
        deadline = round(60 * (used.minutes + minutes), 3)
    shares = shares_used(state.search_budget(), used)
    spent = tuple(name for name, share in shares.items() if share >= 1)
    return events.Confirming(
        reason=reason,
        spent=spent,
        evaluations=evaluations,
        extra_pairs=max(evaluations - usual, 0) // 2,
        deadline=deadline,
    )
