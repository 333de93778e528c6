"""Plays the test of a winner against the start, and says which pairs its verdict rests on."""

from typing import NamedTuple

import msgspec

from rsi_engine.judging import rounds, stages
from rsi_engine.judging.gains import Gain, Scale, Scores, paired_gain
from rsi_engine.judging.sides import scores_of
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.paired_tests import Pair, PairedTest
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.util.stats import ONE_SIDED

MIN_PAIRS = 2
# The pairs before the first look. Seeds need more than timings, as a rare one may go very badly.
_FIRST_LOOK_AT_TIMINGS = 6
_FIRST_LOOK_AT_A_REPOSITORY = 10
_FIRST_LOOK_WITH_GUARDS = 15
_FIRST_LOOK_AT_A_SCORER = 30


class Sample(NamedTuple):
    """Holds the pairs that a verdict rests on."""

    pairs: list[Pair]
    chance: float  # Their interval's chance of a false gain.
    whole_chance: float  # That of the whole test, over all of its looks.


def scale_of(state: SearchState) -> Scale:
    """Says how a run's scores compare. If results must stay the same, the score is a cost."""
    is_cost = state.required is not None and state.required.results == "same"
    noise = state.evidence.noise
    if not (is_cost or state.unit):
        return "difference"
    return "timing" if noise and noise.by_repeat else "ratio"


def latest_test(state: SearchState, winner: Candidate) -> PairedTest | None:
    """Returns the confirmation's latest test, if the winner took part and has not failed in it."""
    if state.played("test") and state.tests[-1].holds(winner.id):
        return state.tests[-1]
    return None


def first_stage(state: SearchState, task: Task, winner: Candidate) -> events.Scheduled | None:
    """Begins a test, unless too little of the budget is left for one."""
    confirmation = state.confirmation
    assert confirmation
    most = min(state.planned_pairs(), confirmation.evaluations_left // 2)
    if most < MIN_PAIRS or not state.has_shown_noise:
        return None
    count = stages.looks(_first_look(state, task, most), most)[0]
    rivals = [state.candidates[START], winner]
    seeds = rounds.confirmation_seeds(state, count)
    plan = rounds.schedule(state, "test", rivals, seeds, confirmation.plan.deadline)
    return msgspec.structs.replace(plan, most_pairs=most)


def next_stage(state: SearchState, winner: Candidate) -> events.Scheduled | None:
    """Returns the next stage of the winner's test, or None if it has ended or has not begun."""
    test = latest_test(state, winner)
    if test is None or _is_at_last_look(test):
        return None
    sample = sample_of(state, winner)
    assert sample
    if len(sample.pairs) >= MIN_PAIRS:
        scores = scores_of(sample.pairs)
        left = test.most_pairs - test.played
        if stages.is_settled(scores, state.task.sign, sample.chance, scale_of(state), left):
            return None
    looks = stages.looks(len(test.plan.seeds), test.most_pairs)
    seeds = rounds.confirmation_seeds(state, looks[len(test.stages)] - test.played)
    return msgspec.structs.replace(
        test.plan, seq=0, time=0.0, seeds=tuple(seeds), stage=len(test.stages)
    )


def sample_of(state: SearchState, winner: Candidate) -> Sample | None:
    """Returns the pairs of the winner's test, joined with those from before a resume."""
    if latest_test(state, winner) is None:
        return None
    first, *later = (_sample(test, id) for test, id in state.tests.of_program(winner))
    for sample in later:
        first = _joined(state, first, sample)
    return first


def _sample(test: PairedTest, id: str) -> Sample:
    share = stages.share_of_look(len(test.stages) - 1, is_last=_is_at_last_look(test))
    # A winner that is picked among several on these same scores needs a wider interval.
    rivals = len(test.plan.candidates) - 1
    return Sample(test.pairs(id), test.plan.chance * share / rivals, test.plan.chance)


def _joined(state: SearchState, earlier: Sample, later: Sample) -> Sample:
    """Adds a later test of one program to an earlier one, so that no evidence is lost."""

    def gain(pairs: list[Pair], chance: float) -> Gain:
        return paired_gain(scores_of(pairs), state.task.sign, chance, scale_of(state))

    if not state.has_shown_noise:  # The same instances again are no new evidence.
        is_repeat = _by_seed(earlier.pairs) == _by_seed(later.pairs)
        return earlier if is_repeat and earlier.chance > later.chance else later
    pooled = later._replace(pairs=earlier.pairs + later.pairs)
    if min(len(earlier.pairs), len(later.pairs)) < MIN_PAIRS:
        return pooled
    before = gain(earlier.pairs, earlier.chance)
    if gain(later.pairs, ONE_SIDED).high < before.low:  # The data or the machine has changed.
        return later
    if before.low > max(gain(pooled.pairs, pooled.chance).low, 0):
        return earlier
    return pooled


def _by_seed(pairs: list[Pair]) -> Scores:
    return scores_of(sorted(pairs, key=lambda pair: pair[0].seed))


def _is_at_last_look(test: PairedTest) -> bool:
    return test.played >= test.most_pairs or test.stages[-1].is_late


def _first_look(state: SearchState, task: Task, most: int) -> int:
    if task.is_policy or state.task.validation:  # Episodes are cheap, and each instance counts.
        return most
    if not state.task.repository:
        return _FIRST_LOOK_AT_A_SCORER
    if state.task.requirements.guards:
        return _FIRST_LOOK_WITH_GUARDS
    if scale_of(state) == "timing":
        return _FIRST_LOOK_AT_TIMINGS
    return _FIRST_LOOK_AT_A_REPOSITORY
