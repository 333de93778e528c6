"""Says, before a budget is spent, what the test will cost and how small a gain it can show."""

import math

from rsi_engine.judging.testing import MIN_PAIRS, scale_of
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.confirmation import MIN_EVALUATIONS
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util import stats
from rsi_engine.util.amounts import amount

_LARGEST_LIKELY_SHARE = 0.5  # Few changes gain more than this share of a repository's score.
_LARGEST_LIKELY_DEVIATIONS = 5  # Another task's score may be near zero, so a share says nothing.


def describe(state: SearchState, deviation: float, *, is_noisy: bool) -> str:
    """Says how noisy the task is, what confirming a winner will cost, and what that can show."""
    size = "The starting program scores the same each time."
    if deviation:
        spread = amount(deviation, state.unit, 2)
        size = f"Scores are noisy: the starting program's vary by about {spread}."
    if not is_noisy or state.spec.confirm == 0:
        return size
    count, pairs = _evaluations_and_pairs(state)
    power = ""
    if deviation and pairs >= MIN_PAIRS:
        power = f", and can show a gain of about {_smallest_gain(state, deviation, pairs)}"
    if state.task.repository:
        time = _time(2 * pairs * state.candidates[START].seconds_per_run)
        test = f"The test takes up to {pairs:,} pairs of runs (--confirm)"
        return f"{size} {test}. They need about {time}{power}."
    share = f"a fifth of the evaluations, and at least {MIN_EVALUATIONS}"
    if state.spec.confirm:
        share = f"{count:,} evaluations"
    time = _time(count * state.seconds_per_evaluation())
    confirming = f"Confirming a winner takes {share} (--confirm)"
    return f"{size} {confirming}. {count:,} need about {time}{power}."


def warning(state: SearchState, deviation: float) -> str | None:
    """Returns a warning if the budget is too small for the test to show any likely gain."""
    if not deviation or state.spec.confirm == 0:
        return None
    _, pairs = _evaluations_and_pairs(state)
    advice = "Raise --confirm or the budget, or make the score steadier."
    if pairs < MIN_PAIRS:
        return f"The budget leaves too little for a test, so no gain can be shown. {advice}"
    largest = _LARGEST_LIKELY_SHARE * abs(state.candidates[START].fitness)
    if not state.task.repository:
        largest = max(largest, _LARGEST_LIKELY_DEVIATIONS * deviation)
    if stats.detectable_difference(deviation, pairs) <= largest:
        return None
    gain = _smallest_gain(state, deviation, pairs)
    return (
        f"With this much noise, a test of {pairs:,} pairs may miss any gain under {gain}. {advice}"
    )


def _evaluations_and_pairs(state: SearchState) -> tuple[int, int]:
    """Estimates what confirming gets of the budget as it stands, and the test's part of that."""
    usual = state.spec.confirm or MIN_EVALUATIONS
    count = usual + 2 * state.extra_pairs()
    budget = state.budget
    if budget.episodes and not state.spec.confirm:
        count = min(count, max(budget.episodes // 5, usual), budget.episodes // 2)
    if budget.minutes:
        fitting = int(60 * budget.minutes / state.seconds_per_evaluation())
        count = min(count, max(fitting // 5, usual), fitting // 2)
    pairs = state.pairs_for_test(min(count, usual)) + max(count - usual, 0) // 2
    return count, min(pairs, count // 2)


def _smallest_gain(state: SearchState, deviation: float, pairs: int) -> str:
    gain = stats.detectable_difference(deviation, pairs)
    score = abs(state.candidates[START].fitness)
    if score and scale_of(state) != "difference":
        return f"{amount(100 * gain / score, None, 2)}%"
    return amount(gain, None, 2)


def _time(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds > 120 else f"{math.ceil(seconds)} s"
