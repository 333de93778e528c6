"""Picks the winner of a search that has ended, on scores that took no part in the search.

The finalists are scored on new repeats, the worse half is dropped, and so on until one is left.
Between equals, the shorter program wins. Exact validation instances cannot be repeated, so the
finalists share them with the test, whose interval is widened for that choice (Bonferroni).
"""

import math
from collections.abc import Iterable

from rsi_engine.judging import rounds
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.confirmation import Confirmation
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.stats import bounded

_MIN_FINALISTS = 4
_MAX_FINALISTS = 32
_MAX_FINALISTS_ON_VALIDATION = 8
_EVALUATIONS_PER_FINALIST = 2.5  # As a multiple of the search's seeds, over all of the halving.
_PICKING_SHARE_OF_TIME = 0.55

Step = events.Scheduled | events.Picked


def next_step(state: SearchState, confirmation: Confirmation) -> Step:
    """Returns the next round among the finalists, or the pick that the rounds have led to."""
    if state.has_shown_noise:
        return _halve(state, confirmation)
    if state.task.validation:
        return _pick_on_validation(state, confirmation)
    leader = state.leaders.history[-1]
    if leader.flaw:
        finalists = _finalists(state, state.candidates.scored)
        return events.Picked(candidate=finalists[0].id if finalists else START)
    return events.Picked(candidate=leader.id)


def _halve(state: SearchState, confirmation: Confirmation) -> Step:
    """Plans a round for the better half of the last one, until a single finalist is left."""
    kept_for_test = 2 * state.planned_pairs()
    budget = confirmation.evaluations_left - kept_for_test
    rivals = _better_half(state) or _first_finalists(state, budget)
    if len(rivals) < 2 or budget < len(rivals):
        return events.Picked(candidate=rivals[0].id if rivals else START)
    rounds_left = math.ceil(math.log2(len(rivals)))
    deadline = confirmation.plan.deadline
    if deadline is not None:
        now = state.clock.seconds
        picking_ends = confirmation.began + _PICKING_SHARE_OF_TIME * (deadline - confirmation.began)
        deadline = now + (picking_ends - now) / rounds_left
    seeds = rounds.confirmation_seeds(state, max(1, budget // rounds_left // len(rivals)))
    return rounds.schedule(state, "pick", rivals, seeds, deadline)


def _better_half(state: SearchState) -> list[Candidate]:
    """Returns the better half of the latest round in which not every finalist failed."""
    for round_ in reversed(state.played("pick")):
        ids = round_.plan.candidates
        rivals = _finalists(state, [state.candidates[id] for id in ids])
        if rivals:
            return rivals[: math.ceil(len(ids) / 2)]
    return []


def _first_finalists(state: SearchState, budget: int) -> list[Candidate]:
    affordable = int(budget / _EVALUATIONS_PER_FINALIST / len(state.search_seeds))
    count = min(max(affordable, _MIN_FINALISTS), _MAX_FINALISTS, max(budget // 2, 1))
    return _finalists(state, state.candidates.scored)[:count]


def _pick_on_validation(state: SearchState, confirmation: Confirmation) -> Step:
    """Uses each validation instance both to pick and to test. The judge allows for that.

    Exact scores cannot be repeated, and half of a few instances could prove nothing.
    """
    finalists = _finalists(state, state.candidates.scored)
    tests = state.played("test")
    scores = tests[-1].scores if tests else {}
    tested = [each for each in finalists if each.id in scores]
    if tested:
        totals = {each.id: sum(bounded(s or 0) for s in scores[each.id]) for each in tested}
        return events.Picked(candidate=max(totals, key=lambda id: state.task.sign * totals[id]))
    left = confirmation.evaluations_left
    seeds = state.task.validation_seeds[: max(left // 3, min(left // 2, 1))]
    if not (finalists and seeds):
        return events.Picked(candidate=finalists[0].id if finalists else START)
    count = min(left // len(seeds) - 1, _MAX_FINALISTS_ON_VALIDATION)
    rivals = [state.candidates[START], *finalists[:count]]
    return rounds.schedule(state, "test", rivals, seeds, confirmation.plan.deadline)


def _finalists(state: SearchState, candidates: Iterable[Candidate]) -> list[Candidate]:
    """Sorts the candidates that could win, best first. Among equals, the shorter is better."""
    proposed = (each for each in candidates if each.order.operator not in ("start", TRIM))
    sound = [each for each in proposed if not (each.flaw or each.stopped_at)]
    if state.behaviour.refused():  # Only a gain is worth putting in a refused one's place.
        sound = [each for each in sound if each.estimate > state.candidates[START].estimate]
    return sorted(sound, key=lambda each: (-each.estimate, each.size, each.number))
