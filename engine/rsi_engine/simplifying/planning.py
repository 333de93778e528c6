"""Decides whether to shorten a winning policy, how much it may lose, and what that may cost.

If the winner passes the environment's threshold, no short program may lose more than its margin
over that. Shortening is skipped if few episodes are left, or if the winner is no better than a
constant.
"""

from rsi_engine.runs import events
from rsi_engine.runs.state.policy_costs import MIN_SHORTENING_EPISODES
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tuning.constants import find_constants

# These are shares of the winner's gain over the best constant action.
_NO_LOSS = 0.02
_SMALL_LOSS = 0.05


def plan(state: SearchState, now: float) -> events.Shortening:
    """Gives shortening what the budget has left, which may be too little to begin."""
    winner = state.best
    assert winner
    numbers = len(find_constants(str(winner.code)))
    fitness = _tested_fitness(state)
    gain = fitness - _floor(state)
    if gain <= 0 or not numbers:
        return events.Shortening(candidate=winner.id, numbers=numbers)
    episodes, deadline = _allowance(state, now)
    if episodes < MIN_SHORTENING_EPISODES:
        return events.Shortening(candidate=winner.id, numbers=numbers, lacks_budget=True)
    small_loss = _SMALL_LOSS * gain
    threshold = state.baselines.threshold if state.baselines else None
    if threshold is not None and fitness > threshold:  # What was solved should stay solved.
        small_loss = min(small_loss, fitness - threshold)
    return events.Shortening(
        candidate=winner.id,
        numbers=numbers,
        episodes=episodes,
        deadline=deadline,
        no_loss=min(_NO_LOSS * gain, small_loss),
        small_loss=small_loss,
    )


def _tested_fitness(state: SearchState) -> float:
    """Returns the best program's mean in its test, since held-out scores must guide nothing."""
    assert state.confirmation and state.confirmation.verdict
    test = state.confirmation.verdict
    if test.best is None or test.shows_loss:
        return state.task.sign * test.start
    return state.task.sign * test.best


def _floor(state: SearchState) -> float:
    """Returns what a policy earns without looking at its observations."""
    if state.baselines and state.baselines.fresh_score is not None:
        return state.task.sign * state.baselines.fresh_score
    return min(each.fitness for each in state.candidates.scored)


def _allowance(state: SearchState, now: float) -> tuple[int, float | None]:
    budget = state.budget
    episodes = state.costs.episodes_for_shortening()
    if budget.episodes:
        episodes = min(episodes, budget.episodes - state.usage.total.episodes)
    if not budget.minutes:
        return episodes, None
    deadline = 60 * budget.minutes - state.costs.seconds_for_offers()
    seconds = deadline - state.clock.seconds_at(now)
    return min(episodes, int(seconds / state.costs.seconds_in_round())), round(deadline, 3)
