"""Says how a winning policy stands against the baselines, and whether it was still improving."""

import statistics
from dataclasses import dataclass

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util import stats

_LAST_PART = 0.25
_NOTABLE_RISE = 0.05  # As a share of the search's whole gain.


@dataclass(frozen=True, kw_only=True)
class Baselines:
    """Holds the held-out scores of policies that learn nothing, and how the best compares.

    A field is None if there is nothing to tell it from, such as held-out seeds or a threshold.
    """

    random: float | None
    constant: float | None
    action: str | None  # The best constant action that was found, as Python.
    threshold: float | None  # The score at which the environment counts as solved.
    beats_random: bool | None  # These two need all of the gain's 95% interval to be above zero.
    beats_constant: bool | None
    solved: bool | None


def baselines_of(state: RunState) -> Baselines | None:
    """Compares the best program with the baselines, if the run has measured them."""
    if not isinstance(state, SearchState) or state.baselines is None:
        return None
    measured = state.baselines
    best = state.best_heldout.scores if state.best_heldout else ()
    solved = None
    if best and measured.threshold is not None:
        solved = statistics.fmean(best) >= measured.threshold
    return Baselines(
        random=_mean(measured.random),
        constant=_mean(measured.constant),
        action=measured.action,
        threshold=measured.threshold,
        beats_random=_beats(best, measured.random, state.task.sign),
        beats_constant=_beats(best, measured.constant, state.task.sign),
        solved=solved,
    )


def late_rise(state: RunState) -> float | None:
    """Returns what a policy gained in the last quarter of a search that its budget ended.

    It is None if that is a small part of the whole gain, or within the noise of one search score.
    """
    if not (isinstance(state, SearchState) and state.is_policy and state.confirmation):
        return None
    if not state.confirmation.plan.spent:
        return None
    history = state.leaders.history
    leader = history[-1]
    since = (1 - _LAST_PART) * state.confirmation.began
    earlier = [each for each in history if each.spent.seconds <= since] or history[:1]
    rise = leader.fitness - earlier[-1].fitness
    assert leader.result
    scores = leader.result.scores
    noise = statistics.pstdev(scores) / len(scores) ** 0.5
    gain = leader.fitness - state.candidates[START].fitness
    if rise > max(_NOTABLE_RISE * gain, noise):
        return rise
    return None


def _mean(scores: tuple[float, ...]) -> float | None:
    return statistics.fmean(scores) if scores else None


def _beats(best: tuple[float, ...], other: tuple[float, ...], sign: int) -> bool | None:
    if not best or len(best) != len(other):
        return None
    gains = [sign * (ours - theirs) for ours, theirs in zip(best, other, strict=True)]
    gain = stats.estimate(gains)
    if gain.low is None:
        return gain.mean > 0
    return gain.low > 0
