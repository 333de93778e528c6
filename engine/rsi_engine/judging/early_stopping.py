"""Decides how far behind a trial of `tune` may fall before its command is stopped.

A trial is hopeless if, twice in a row, it prints a value that is worse than what each of the best
finished trials had printed by then, and worse than the leader's score.

The first trials and every sixteenth run to their end, so that settings which learn slowly can show
their worth. No trial is stopped if its results must be the start's, or if it has several seeds.
"""

import heapq

from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_sandbox.worker.commands.curves import next_checkpoint

_FEWEST_CHECKPOINTS = 5
_BEST_TRIALS = 3
_EARLIEST_SHARE = 0.04
_EVERY_FULL_TRIAL = 16  # Settings that learn slowly and end well must get a chance to show it.


def bars_for(state: SearchState, candidate: Candidate) -> tuple[float | None, ...]:
    """Returns the value to beat at each checkpoint, or nothing if the trial must run to its end."""
    if not _may_be_stopped(state, candidate):
        return ()
    finished = [each for each in state.candidates.scored if _curve(each) and not each.flaw]
    if len(finished) <= _BEST_TRIALS:
        return ()
    best = [_curve(each) for each in heapq.nlargest(_BEST_TRIALS, finished, lambda c: c.estimate)]
    sign = state.task.sign
    leader = state.leaders.history[-1].fitness
    # Where the number of epochs is tuned too, the longest run says what counts as early.
    first = _first_checkpoint(max(len(_curve(each)) for each in finished))
    bars: list[float | None] = [None] * first
    for place in range(first, max(map(len, best))):
        fitnesses = [sign * curve[min(place, len(curve) - 1)] for curve in best]
        bars.append(sign * min(leader, *fitnesses))
    return tuple(bars)


def _may_be_stopped(state: SearchState, candidate: Candidate) -> bool:
    is_trial = candidate.order.operator == "tune" and candidate.number % _EVERY_FULL_TRIAL != 0
    if not (state.spec.stop_early and is_trial) or len(state.search_seeds) > 1:
        return False
    is_quality = state.required is not None and state.required.results != "same"
    return is_quality and len(_curve(state.candidates[START])) >= _FEWEST_CHECKPOINTS


def _curve(candidate: Candidate) -> tuple[float, ...]:
    """Returns what a candidate printed at each checkpoint, if it ran to its end."""
    result = candidate.result
    if result is None or not result.observations or candidate.stopped_at:
        return ()
    return result.observations[0].curve


def _first_checkpoint(checkpoints: int) -> int:
    """Returns the place of the first one that is far enough into a run to say anything."""
    counts = [1]
    while len(counts) < checkpoints:
        counts.append(next_checkpoint(counts[-1]))
    return sum(count < _EARLIEST_SHARE * counts[-1] for count in counts)
