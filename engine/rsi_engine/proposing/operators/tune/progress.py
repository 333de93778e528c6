"""Describes how a tuning chain is doing, and what is left of the budget, for the controller."""

import math
import statistics

from msgspec.structs import replace

from rsi_engine.config.budget import shares_used
from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.proposing.operators.tune.chain import TuningChain
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.stats import bounded

_MAX_SHARE = 10.0


def progress_of(chain: TuningChain, last: Candidate, state: SearchState) -> ChainProgress:
    """Describes a chain, given its latest proposal."""
    start = bounded(state.candidates[START].fitness)
    best = (state.leader or last).fitness
    lead = bounded(best) - start
    record = bounded(record_of(chain, last, state))
    previous = state.candidates.first_parent(last)
    gain = bounded(last.fitness) - bounded(previous.fitness) if last.result else 0.0
    restart = chain.restart
    return ChainProgress(
        began_with=restart.move,
        may_continue=last.result is not None,
        is_noisy=state.is_noisy,
        rounds=chain.rounds,
        min_rounds=restart.config(is_noisy=state.is_noisy).min_rounds,
        staleness=chain.stale_rounds / chain.patience(is_noisy=state.is_noisy),
        share_of_best=_share(record - start, bounded(chain.best_at_start) - start, otherwise=1.0),
        best_improved=best > chain.best_at_start,
        last_gain=_share(gain, lead),
        noise=_share(_standard_error(last), lead),
        survival_share=_survival_share(chain, last),
        explored=restart.explored,
        polished=restart.polished,
        budget_left=max(1 - _budget_used(state), 0.0),
        affords_planned_restart=_affords_restart(chain, record, state, is_frugal=False),
        affords_cheap_restart=_affords_restart(chain, record, state, is_frugal=True),
    )


def record_of(chain: TuningChain, last: Candidate, state: SearchState) -> float:
    """Returns the best fitness that a chain has reached."""
    if chain.record is None:
        return max(last.fitness, state.candidates[START].fitness)
    return max(last.fitness, chain.record)


def episodes_left(state: SearchState) -> float:
    """Estimates how many more episodes the budget allows, if they cost what they have so far."""
    used = _budget_used(state)
    if not used:
        return math.inf
    return state.usage.total.episodes * (1 - used) / used


def has_gained(state: SearchState) -> bool:
    """Says whether any program has beaten the start."""
    return state.leader is not state.candidates[START]


def _budget_used(state: SearchState) -> float:
    shares = shares_used(state.search_budget(), state.used(state.clock.updated))
    return max(shares.values(), default=0.0)


def _affords_restart(
    chain: TuningChain, record: float, state: SearchState, *, is_frugal: bool
) -> bool:
    if not (state.is_noisy and has_gained(state)):
        return True
    restart = replace(chain.restart.following("restart", record), is_frugal=is_frugal)
    return restart.affords(episodes_left(state), len(chain.places))


def _share(part: float, whole: float, otherwise: float = 0.0) -> float:
    if whole <= 0:
        return otherwise
    return round(min(max(part / whole, -_MAX_SHARE), _MAX_SHARE), 6)


def _standard_error(candidate: Candidate) -> float:
    scores = candidate.result.scores if candidate.result else ()
    if len(scores) < 2:
        return 0.0
    return statistics.stdev(map(bounded, scores)) / math.sqrt(len(scores))


def _survival_share(chain: TuningChain, last: Candidate) -> float:
    if last.result is None:
        return 0.0
    return round(chain.survival.share_of_gain(last.fitness, last.steps_per_run), 6)
