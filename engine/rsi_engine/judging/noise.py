"""Finds out how noisy a task's scores are, by scoring the starting program a few more times.

If the start fails on fresh seeds, or only repeats known scores on them, the run keeps to `--seeds`.
That check cannot see through a noisy score, or one that takes few values.
"""

import statistics
from collections.abc import Sequence

import msgspec

from rsi_engine.judging import outlook, rounds
from rsi_engine.judging.remeasuring import Measurement
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.evidence import Round, differ
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.tasks.base import Task
from rsi_engine.util.stats import bounded

_MIN_SAMPLES = 5  # So many scores give a rough size of the noise.
_SEEDS_TO_SPOT_REPEATS = 7


class _Samples:
    """Sorts a candidate's scores from probes into repeats of the first seed, and fresh seeds."""

    def __init__(self, state: SearchState, candidate: Candidate, probes: list[Round]) -> None:
        assert candidate.result
        first = state.search_seeds[0]
        pairs = [p for r in probes for p in zip(r.plan.seeds, r.scores[candidate.id], strict=True)]
        repeats = [score for seed, score in pairs if seed == first]
        self.search = candidate.result.scores
        self.fresh = [score for seed, score in pairs if seed != first]
        self.by_repeat = _varies([self.search[0], *repeats])
        self.by_seed = _varies([*self.search, *self.fresh])
        samples = [*self.search, *self.fresh]
        if self.by_repeat:
            samples += repeats
        self.independent = [bounded(score) for score in samples if score is not None]


def next_step(
    writer: EventWriter[SearchState], task: Task
) -> events.Scheduled | Measurement | events.Calibrated:
    """Returns the next round to play or measurement to make, or at last what they have shown."""
    state = writer.state
    start = state.candidates[START]
    probes = state.evidence.rounds
    first = state.search_seeds[0]
    allows_fresh = not (state.task.instances or state.task.holds_out_data)
    if not probes:
        return _probe(state, start, [first, *_fresh_seeds(state, int(allows_fresh)), first])
    found = _Samples(state, start, probes)
    problem = None
    if allows_fresh and not task.is_policy:  # An environment takes any seed; a scorer may not.
        problem = _problem_with_fresh_seeds(state, found)
        if isinstance(problem, events.Scheduled | Measurement):
            return problem
    uses_fresh = allows_fresh and not problem
    is_noisy = found.by_repeat or (uses_fresh and found.by_seed)
    missing = _MIN_SAMPLES - len(found.independent)
    if is_noisy and missing > 0 and len(probes) == 1:
        seeds = _fresh_seeds(state, missing) if uses_fresh else [first] * missing
        return _probe(state, start, seeds)
    if problem:
        writer.warn(
            f"The starting program {problem}, so only --seeds are used. "
            "If the task has a fixed set of cases, list them as instances in task.toml."
        )
    # A starting policy often fails alike on every seed, which says nothing of better ones.
    is_suspected = task.is_policy and uses_fresh
    has_spread = is_noisy and len(found.independent) > 1
    deviation = statistics.stdev(found.independent) if has_spread else 0.0
    warning = outlook.warning(state, deviation)
    if warning:
        writer.warn(warning)
    return events.Calibrated(
        by_seed=found.by_seed,
        by_repeat=found.by_repeat,
        fresh_seeds=uses_fresh,
        is_suspected=is_suspected,
        deviation=deviation,
        text=outlook.describe(state, deviation, is_noisy=is_noisy or is_suspected),
    )


def next_probe(
    state: SearchState, leader: Candidate
) -> events.Scheduled | events.Calibrated | None:
    """Checks, before a confirmation takes scores as exact, that the leader's is exact too.

    Returns the round to play, then the task's noise anew if that round showed any, and then None.
    """
    known = state.evidence.noise
    assert known
    if state.has_shown_noise or leader.id == START:
        return None
    probes = [each for each in state.played("noise") if leader.id in each.scores]
    if not probes:
        seeds = [state.search_seeds[0], *_fresh_seeds(state, int(known.fresh_seeds))]
        return _probe(state, leader, seeds)
    found = _Samples(state, leader, probes[:1])
    if not (found.by_repeat or (known.fresh_seeds and found.by_seed)):
        return None
    text = f"The score of {leader.id} is noisy, though the starting program's was not."
    return msgspec.structs.replace(
        known, by_seed=found.by_seed, by_repeat=found.by_repeat, text=text
    )


def _probe(state: SearchState, candidate: Candidate, seeds: list[int]) -> events.Scheduled:
    return rounds.schedule(state, "noise", [candidate], seeds)


def _fresh_seeds(state: SearchState, count: int) -> list[int]:
    rng = state.rng("noise", len(state.evidence.rounds))
    return state.spec.evaluation.fresh_seeds(rng, count)


def _problem_with_fresh_seeds(
    state: SearchState, found: _Samples
) -> str | events.Scheduled | Measurement | None:
    """Says why fresh seeds give the scorer no new cases, or what must be scored first to tell."""
    if None in found.fresh:
        return "fails on fresh seeds"
    if found.by_repeat or not found.by_seed:
        return None
    start = state.candidates[START]
    heldout = state.spec.evaluation.heldout_seeds
    is_alike = not (state.task.repository or state.task.has_holdout)
    if heldout and is_alike and START not in state.leaders.heldout:
        return Measurement(start, "heldout", list(heldout))
    if not _only_repeats_known_scores(state, found):
        return None
    if len(state.evidence.rounds) == 1:
        return _probe(state, start, _fresh_seeds(state, _SEEDS_TO_SPOT_REPEATS))
    return "only repeats known scores on fresh seeds"


def _varies(scores: Sequence[float | None]) -> bool:
    return None in scores or differ([score for score in scores if score is not None])


def _only_repeats_known_scores(state: SearchState, found: _Samples) -> bool:
    """Spots a scorer that picks one of a few cases by `seed % n`, held-out cases included."""
    heldout = state.leaders.heldout.get(START)
    known = [*found.search, *(heldout.scores if heldout else ())]
    # Scores that take few values, such as small counts, repeat by chance.
    are_fine_grained = len(known) > 5 or not all(score.is_integer() for score in known)
    are_distinct = len(set(known)) >= max(2, 0.75 * len(known))
    return are_fine_grained and are_distinct and set(found.fresh) <= set(known)
